"""`dragoman register`: the workspace's model as a version in MLflow's model registry."""

from contextlib import chdir, suppress
from pathlib import Path

from dragoman.pipeline.code_record import FINGERPRINTS_DIRECTORY
from dragoman.pipeline.fingerprints import PACKAGE_DIRECTORY, get_stage_fingerprint
from dragoman.pipeline.run_metadata import read_run_metadata
from dragoman.pipeline.runner import MODELS_DIRECTORY, SCORES_DIRECTORY
from dragoman.project.revisions import WORKSPACE, Run, load_runs, select_best_model
from dragoman.project.subprocesses import find_project_root, run_git
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_lines
from dragoman.tracking.registry import open_registry, register_run, validate_registry_names
from dragoman.tracking.runs import create_run, find_run


def register_workspace_model(name: str, alias: str | None, model: str | None) -> None:
    """Register `model`, by default the best on validation, and point `alias` at its version."""
    validate_registry_names(name, alias)
    project = find_project_root()
    spec = f"{WORKSPACE}:{model}" if model else WORKSPACE
    runs = load_runs(project, spec, check_model_files=True)
    for run in runs.values():  # a stale score could change the selection
        run.validate_freshness()
    if not (model := select_best_model(runs)):
        raise DragomanError(
            f"the workspace has no validation scores; select one of {', '.join(runs)} with --model"
        )
    commit = _get_holding_commit(project, model, runs[model])

    paths = project / SCORES_DIRECTORY / model, project / MODELS_DIRECTORY / model
    with open_registry(project) as experiment:
        if not (mlflow_run := find_run(experiment, *paths)):
            metadata = read_run_metadata(paths[1])
            timings = {key: value for key, value in metadata.items() if key.endswith("seconds")}
            package_directory = _find_scoring_code(project, model)
            mlflow_run = create_run(experiment, project, *paths, timings, package_directory)
        version = register_run(experiment, mlflow_run, name, alias, commit)
    status = "registered" if version.is_new else "already registered"
    print(f"{model} of commit {version.commit[:12]} is {status} as models:/{name}/{version.number}")
    if alias:
        print(f"models:/{name}@{alias} is version {version.number}")


def _get_holding_commit(project: Path, model: str, run: Run) -> str:
    """Return HEAD, if a checkout of it has the results and the model files of `run`."""
    with suppress(DragomanError):
        committed = load_runs(project, f"HEAD:{model}")[model]
        committed.validate_freshness()
        has_same_results = committed.results_checksum == run.results_checksum
        if has_same_results and committed.input_hashes == run.input_hashes:
            return run_git("rev-parse", "HEAD", cwd=project).strip()
    raise DragomanError(
        f"the last commit does not hold the workspace's {model} model; commit dvc.lock and the "
        "changes that produced it (`git add --all && git commit`), and register again"
    )


def _find_scoring_code(project: Path, model: str) -> Path:
    """Return the library that scored the model, since the logged model runs a copy of it."""
    if (project / "dragoman" / "__init__.py").exists():
        return project / "dragoman"  # dvc.lock covers it
    path = project / FINGERPRINTS_DIRECTORY / f"decode-{model}"
    with chdir(project):
        if not path.exists() or read_lines(path) != [get_stage_fingerprint(f"decode-{model}")]:
            raise DragomanError(
                f"MLflow has no run of the {model} model, and the installed Dragoman is not the "
                "code that scored it; run `pip install -r requirements.txt` and `dvc pull`"
            )
    return PACKAGE_DIRECTORY
