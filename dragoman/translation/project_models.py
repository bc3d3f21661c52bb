"""Finding the trained models of a project, which is accepted wherever a model directory is."""

from pathlib import Path

from dragoman.models.model_directory import CONFIG_FILENAME
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_json


def list_project_models(project: Path) -> list[Path]:
    """Return the model directories, by descending validation chrF++; unscored ones are last."""
    config_paths = sorted(project.glob(f"data/models/*/{CONFIG_FILENAME}"))
    # The placeholder of a disabled model is an empty file or an empty object.
    models = [path.parent for path in config_paths if path.read_bytes().strip() not in (b"", b"{}")]
    return sorted(models, key=lambda model: -(_read_validation_score(project, model) or 0))


def resolve_model_path(path: Path) -> Path:
    """Return `path`, or its model with the best validation chrF++ if it is a project."""
    if (path / CONFIG_FILENAME).exists() or not (path / "dvc.yaml").exists():
        return path
    models = list_project_models(path)
    if not models:
        raise DragomanError(f"the project {path} has no trained model; run `dvc repro` in it")
    if len(models) > 1 and _read_validation_score(path, models[0]) is None:
        raise DragomanError(
            f"the models of the project {path} have no validation scores; run `dvc repro` in it, "
            f"or name one of {', '.join(map(str, models))}"
        )
    return models[0]


def _read_validation_score(project: Path, model: Path) -> float | None:
    path = project / "metrics" / f"{model.name}.json"
    try:
        return read_json(path).get("validation", {}).get("chrf_pp") if path.exists() else None
    except (ValueError, AttributeError):
        raise DragomanError(f"{path} is corrupt; run `dvc repro` to rewrite it") from None
