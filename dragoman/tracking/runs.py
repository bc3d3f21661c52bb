"""One MLflow run for each scored model.

A tracking server has more readers than the corpus, so only allow-listed artifacts are logged.
None of them holds sentences or sentence hashes.
"""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from dragoman.corpus.config import get_file_name
from dragoman.evaluation.results import RESULTS_FILENAME, EvaluationResult
from dragoman.runtime.files import compute_json_hash, compute_sha256, flatten_dict
from dragoman.tracking.logged_model import PACKAGE_DIRECTORY, compute_model_checksum, log_model
from dragoman.tracking.source_tags import get_source_tags
from dragoman.tracking.store import Experiment, describe_mlflow_error, redact_url_credentials

EXPERIMENT_NAME = "dragoman"
CONTENT_TAG, MODEL_TAG = "content", "sha256.model"  # checksums of results.json and of the model
PLOT_FILENAMES = ("curves.png", "histogram.png")
REPORT_SUMMARY_FILENAME = "summary.html"
PATH_PARAM_KEYS = ("folder", "made_by", "path", "start_from")
MAX_KEY_LENGTH = 250  # MLflow's limit for metric and param keys
MAX_DATASET_NAME_LENGTH = 500


@contextmanager
def suppress_mlflow_errors() -> Iterator[None]:
    """Print an exception as a warning, so that an MLflow failure does not fail the stage."""
    try:
        yield
    except Exception as error:
        retry_command = "dvc repro --force --single-item score report"
        warning = f"{describe_mlflow_error(error)}; to log these results later: {retry_command}"
        print(f"warning: {warning}", file=sys.stderr)


def log_run(
    project_directory: Path, scores_directory: Path, model_path: Path, timings: dict[str, float]
) -> None:
    """Log the result in `scores_directory` and its model, unless a finished run has that result."""
    experiment = Experiment.open(EXPERIMENT_NAME, project_directory)
    if experiment and not find_run(experiment, scores_directory, model_path):
        create_run(experiment, project_directory, scores_directory, model_path, timings)


def find_run(experiment: Experiment, scores_directory: Path, model_path: Path) -> Any:
    """Return the finished run that has exactly this result and this model, or None."""
    content_hash = compute_sha256(scores_directory / RESULTS_FILENAME)
    for run in experiment.find_runs(CONTENT_TAG, content_hash):
        if run.info.status != "FINISHED":  # left incomplete by a failed or killed stage
            experiment.client.delete_run(run.info.run_id)
        elif run.data.tags.get(MODEL_TAG) == compute_model_checksum(model_path):
            return run
    return None


def create_run(
    experiment: Experiment,
    project_directory: Path,
    scores_directory: Path,
    model_path: Path,
    timings: dict[str, float],
    package_directory: Path = PACKAGE_DIRECTORY,
) -> Any:
    """Log a result, its model and the source code in `package_directory`, and return the run."""
    from mlflow.entities import Metric, Param

    client, result = experiment.client, EvaluationResult.load(scores_directory)
    tags = {
        CONTENT_TAG: compute_sha256(scores_directory / RESULTS_FILENAME),
        MODEL_TAG: compute_model_checksum(model_path),
        "signatures": " ".join(result.metrics["signatures"]),
    }
    tags |= flatten_dict(result.hashes, "sha256.") | get_source_tags(project_directory)
    run_name = f"{result.model} {tags.get('dvc.experiment', '')}".strip()
    # MLflow's Duration is the end time minus the start time.
    timestamp = round(time.time() * 1000)
    start_time = timestamp - round(timings.get("train_seconds", 0) * 1000)
    run_id = client.create_run(experiment.id, start_time, tags, run_name).info.run_id
    client.log_inputs(run_id, [_build_dataset_input(result)])

    redacted_params = flatten_dict({"model": result.model, **redact_params(result.params)})
    params = {escape_key(key): str(value) for key, value in redacted_params.items()}
    model_id = log_model(experiment, run_id, model_path, params, package_directory)

    metrics = [
        Metric(escape_key(key), value, timestamp, 0, model_id=model_id)
        for key, value in (flatten_dict(result.metrics) | timings).items()
        if isinstance(value, int | float)
    ]
    metrics += [
        Metric(key, value, timestamp, int(epoch_metrics["epoch"]))
        for epoch_metrics in result.curve
        for key, value in epoch_metrics.items()
        if key not in ("epoch", "step")
    ]
    client.log_batch(run_id, metrics, [Param(key, value) for key, value in params.items()])
    for filename in PLOT_FILENAMES:
        if (scores_directory / filename).exists():
            client.log_artifact(run_id, str(scores_directory / filename))
    client.set_terminated(run_id, end_time=timestamp)
    return client.get_run(run_id)


def _build_dataset_input(result: EvaluationResult) -> Any:
    """Describe the corpus by the names of its files and a digest of its three sets."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    file_names: list[str] = []
    for part in result.params["corpus"]["parts"]:
        if part.get("frozen"):  # a copy of rows of the other parts
            continue
        paths = part.get("member") or part["path"]
        file_names += map(get_file_name, [paths] if isinstance(paths, str) else paths)
    name = ", ".join(dict.fromkeys(file_names))[:MAX_DATASET_NAME_LENGTH]
    set_hashes = {key: value for key, value in result.hashes.items() if key != "weights"}
    # "code" is MLflow's source type for data that it cannot load from a location.
    dataset = Dataset(name, compute_json_hash(set_hashes)[:16], "code", '{"tags": {}}')
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])


def log_report(
    project_directory: Path, scores_directories: list[Path], report_directory: Path
) -> None:
    """Attach the report's summary page, which quotes no sentences, to the run of each model."""
    experiment = Experiment.open(EXPERIMENT_NAME, project_directory)
    if experiment is None:
        # Printed only by this stage, which runs once for any number of models.
        print("MLflow is not installed, so no runs were logged", file=sys.stderr)
        return
    summary_path = report_directory / REPORT_SUMMARY_FILENAME
    for directory in scores_directories:
        for run in experiment.find_runs(CONTENT_TAG, compute_sha256(directory / RESULTS_FILENAME)):
            experiment.client.log_artifact(run.info.run_id, str(summary_path), "report")


def escape_key(key: str) -> str:
    """Map `key` to a valid MLflow key. Distinct keys, such as those of two tags, stay distinct.

    A character that MLflow rejects, such as a combining mark, becomes `_uXXXX_`.
    """
    escaped = re.sub(r"[^\w. -]|_(?=u[0-9a-f]{4})", lambda match: f"_u{ord(match[0]):04x}_", key)
    if len(escaped) <= MAX_KEY_LENGTH:
        return escaped
    return f"{escaped[:200]}_{compute_json_hash(key)[:16]}_{escaped[-30:]}"


def redact_params(value: Any, key: str = "") -> Any:
    """Recursively remove credentials from URLs, and the directories of absolute paths."""
    if isinstance(value, dict):
        return {name: redact_params(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [redact_params(item, key) for item in value]
    if not isinstance(value, str):
        return value
    path = PureWindowsPath(value)  # parses POSIX paths too
    if key in PATH_PARAM_KEYS and path.anchor:
        return f".../{path.name}"
    return redact_url_credentials(value)
