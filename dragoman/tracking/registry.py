"""Model versions in MLflow's registry, each identified by the content of its run."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.runtime.errors import DragomanError
from dragoman.tracking.runs import CONTENT_TAG, EXPERIMENT_NAME, MODEL_TAG
from dragoman.tracking.source_tags import COMMIT_TAG, DIRTY_TAG
from dragoman.tracking.store import Experiment, describe_mlflow_error

# MLflow accepts names with `@`, `?` or `#`, but no `models:/` URI can address them.
NAME_PATTERN = re.compile(r"\w[\w. -]{0,254}")
ALIAS_PATTERN = re.compile(r"(?!(?:latest|v\d+)$)[\w-]{1,255}", re.ASCII | re.IGNORECASE)


class RegisteredVersion(NamedTuple):
    number: int
    commit: str
    is_new: bool


def validate_registry_names(name: str, alias: str | None) -> None:
    """MLflow would reject an alias only after it has created the version."""
    if not NAME_PATTERN.fullmatch(name):
        raise DragomanError(
            f"invalid model name {name!r}: use up to 255 letters, digits, spaces, `.`, `_` and `-`"
        )
    if alias is not None and not ALIAS_PATTERN.fullmatch(alias):
        raise DragomanError(
            f"invalid alias {alias!r}: use ASCII letters, digits, `_` and `-`; "
            "MLflow reserves `latest` and `vNUMBER`"
        )


@contextmanager
def open_registry(project_directory: Path) -> Iterator[Experiment]:
    """Yield the experiment of the scored runs. An MLflow error becomes a DragomanError."""
    try:
        experiment = Experiment.open(EXPERIMENT_NAME, project_directory)
        if experiment is None:
            raise DragomanError("registering a model requires MLflow, which is not installed")
        # The registry resolves a logged model through MLflow's process-wide default store.
        os.environ["MLFLOW_TRACKING_URI"] = experiment.client.tracking_uri
        yield experiment
    except DragomanError:
        raise
    except Exception as error:
        raise DragomanError(describe_mlflow_error(error)) from None


def register_run(
    experiment: Experiment, run: Any, name: str, alias: str | None, commit: str
) -> RegisteredVersion:
    """Register the model of `run`, which `commit` holds, unless `name` has that content."""
    import mlflow

    client, run_id = experiment.client, run.info.run_id
    tags = {key: run.data.tags[key] for key in (CONTENT_TAG, MODEL_TAG)}
    query = " AND ".join(f"tags.`{key}` = '{checksum}'" for key, checksum in tags.items())
    versions = [version for version in client.search_model_versions(query) if version.name == name]
    if versions:
        version = versions[0]
    else:
        with redirect_stderr(io.StringIO()):  # MLflow's own progress messages
            version = mlflow.register_model(
                f"runs:/{run_id}/model", name, tags=tags | {COMMIT_TAG: commit}
            )
    if run.data.tags.get(DIRTY_TAG) != "false":
        client.set_tag(run_id, COMMIT_TAG, commit)
        client.set_tag(run_id, DIRTY_TAG, "false")
    if alias:
        client.set_registered_model_alias(name, alias, version.version)
    return RegisteredVersion(int(version.version), version.tags[COMMIT_TAG], not versions)
