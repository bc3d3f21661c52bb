"""Packaging of a model directory and this package's source code as an MLflow pyfunc model."""

import shutil
import warnings
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from dragoman.models.model_directory import (
    CARD_FILENAME,
    CONFIG_FILENAME,
    INFERENCE_DIRECTORY,
    ModelDirectory,
)
from dragoman.runtime.files import compute_json_hash, compute_sha256
from dragoman.tracking.store import Experiment
from dragoman.translation.manifest import MANIFEST_FILENAME, load_manifest

PACKAGE_DIRECTORY = Path(__file__).parent.parent
# The distributions that `pyfunc.py`, `pyfunc_worker.py` and the architectures import.
SERVING_REQUIREMENTS = (
    "ahocorasick_rs",
    "ctranslate2",
    "filelock",
    "mlflow",
    "numpy",
    "pandas",
    "psutil",
    "pydantic",
    "regex",
    "safetensors",
    "scipy",
    "sentencex",
    "tokenizers",
    "torch",
)


def compute_model_checksum(model_path: Path) -> str:
    """Hash the two files that hold the checksums of all other files that determine translations."""
    paths = [model_path / CONFIG_FILENAME, model_path / INFERENCE_DIRECTORY / MANIFEST_FILENAME]
    return compute_json_hash([compute_sha256(path) for path in paths if path.exists()])


def log_model(
    experiment: Experiment,
    run_id: str,
    model_path: Path,
    params: dict[str, str],
    package_directory: Path,
) -> str:
    """Log the model as `runs:/RUN_ID/model`, and return its model id.

    `mlflow.pyfunc.log_model` would also record the user name, git remote and local paths.
    """
    from mlflow.entities import LoggedModelOutput

    client = experiment.client
    with TemporaryDirectory() as temporary_directory:
        output_directory = Path(temporary_directory) / "model"
        save_pyfunc_model(ModelDirectory.open(model_path), output_directory, package_directory)
        model_id = client.create_logged_model(
            experiment.id, name="model", source_run_id=run_id, params=params
        ).model_id
        client.log_model_artifacts(model_id, str(output_directory))
    client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
    client.finalize_logged_model(model_id, "READY")
    return model_id


def save_pyfunc_model(
    model_directory: ModelDirectory,
    output_directory: Path,
    package_directory: Path = PACKAGE_DIRECTORY,
) -> None:
    import mlflow
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    manifest = load_manifest(model_directory)
    param_specs = [
        ParamSpec("beam", "long", manifest.search.beam),
        ParamSpec("length_penalty", "double", manifest.search.length_penalty),
        ParamSpec("tag", "string", model_directory.config.text.tags[0]),
        ParamSpec("n_best", "long", 0),
    ]
    model_files = [CONFIG_FILENAME, CARD_FILENAME, *model_directory.config.checksums]
    model_files += [
        f"{INFERENCE_DIRECTORY}/{name}"
        for name in (MANIFEST_FILENAME, *manifest.checksums, *manifest.profile_checksums)
    ]
    source_files = [
        path.relative_to(package_directory).as_posix()
        for path in package_directory.rglob("*.py")
        if not path.is_relative_to(package_directory / "template")
    ]
    metadata = Model()
    # The suppressed warnings ask for type hints and an input example to infer a signature from.
    with TemporaryDirectory() as temporary_directory, warnings.catch_warnings(record=True):
        artifacts = {name: Path(temporary_directory) / name for name in ("model", "source")}
        _copy_files(model_directory.path, model_files, artifacts["model"])
        # MLflow takes 2 ms for each file that it copies, so the other modules are added below.
        _copy_files(package_directory, ["__init__.py"], artifacts["source"] / "dragoman")
        mlflow.pyfunc.save_model(
            str(output_directory),
            mlflow_model=metadata,
            python_model=str(package_directory / "tracking" / "pyfunc.py"),
            # Not `code_paths`: MLflow prepends those to the `sys.path` of the loading process.
            artifacts={name: str(path) for name, path in artifacts.items()},
            # With an input schema, MLflow would select the first column, whatever its name.
            signature=ModelSignature(params=ParamSchema(param_specs)),
            pip_requirements=[
                f"{name}=={version(name).split('+')[0]}" for name in SERVING_REQUIREMENTS
            ],
        )
    # Replace the absolute paths of the originals; loading uses only the copies.
    flavor = metadata.flavors["python_function"]
    flavor["model_code_path"] = "pyfunc.py"
    for artifact in flavor["artifacts"].values():
        artifact["uri"] = artifact["path"]
    source_directory = output_directory / flavor["artifacts"]["source"]["path"]
    _copy_files(package_directory, source_files, source_directory / "dragoman")
    saved_files = filter(Path.is_file, output_directory.rglob("*"))
    metadata.model_size_bytes = sum(path.stat().st_size for path in saved_files)
    metadata.save(str(output_directory / "MLmodel"))


def _copy_files(directory: Path, relative_paths: Iterable[str], output_directory: Path) -> None:
    """Copy those of `relative_paths` that exist: the card and the manifest are optional."""
    for relative_path in relative_paths:
        if (directory / relative_path).exists():
            (output_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(directory / relative_path, output_directory / relative_path)
