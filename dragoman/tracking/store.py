"""The MLflow tracking store: the project's SQLite database, or MLFLOW_TRACKING_URI."""

import logging
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE_FILENAME = "mlflow.db"
ARTIFACT_DIRECTORY = "mlartifacts"
DEFAULT_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # MLflow's default retries and timeout block a stage for minutes if the server is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # Otherwise a project's uv.lock and pyproject.toml are logged with each model.
    "MLFLOW_UV_AUTO_DETECT": "false",
}
_CREATE_DATABASE_SCRIPT = (
    "import gc, sys; gc.disable(); import mlflow; "
    "mlflow.MlflowClient(sys.argv[1]).search_experiments(); gc.freeze()"
)
# The (table, column) pairs in which MLflow stores absolute artifact locations.
_LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


@dataclass(frozen=True)
class Experiment:
    client: "MlflowClient"
    id: str

    @classmethod
    def open(cls, name: str, project_directory: Path) -> Self | None:
        """Get or create the experiment `name`. Return None if MLflow is not installed.

        `project_directory` is the workspace, not the temporary directory of `dvc exp run --temp`.
        """
        if not (mlflow := _import_mlflow()):
            return None
        cache_directory = project_directory / ".dragoman"
        cache_directory.mkdir(exist_ok=True)
        with FileLock(cache_directory / "mlflow.lock"):
            tracking_uri = _resolve_tracking_uri(project_directory)
            database_path = project_directory / DATABASE_FILENAME
            is_project_store = tracking_uri == format_sqlite_uri(database_path)
            if is_project_store and not database_path.exists():
                _create_database(database_path, cache_directory / "new-store")
            client = mlflow.MlflowClient(tracking_uri)
            if is_project_store:
                relocate_artifacts(project_directory)
            experiment = client.get_experiment_by_name(name)
            if experiment is None:
                is_remote = tracking_uri.startswith(("http", "databricks"))
                local_uri = (project_directory / ARTIFACT_DIRECTORY / name).as_uri()
                return cls(client, client.create_experiment(name, None if is_remote else local_uri))
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return cls(client, experiment.experiment_id)

    def find_runs(self, tag: str, checksum: str) -> list[Any]:
        """Return the runs whose tag `tag` equals the hexadecimal `checksum`."""
        return list(self.client.search_runs([self.id], f"tags.{tag} = '{checksum}'"))


def _import_mlflow() -> Any:
    """Return the module `mlflow`, or None if it is not installed."""
    for variable, value in DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    try:
        import mlflow  # takes seconds, and reads the environment variables
    except ModuleNotFoundError:
        return None
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    return mlflow


def preload_mlflow() -> None:
    """Do the initialization that MLflow defers to the first run, without opening a store."""
    if not _import_mlflow():
        return
    with suppress(ImportError):  # MLflow's internal names may change
        import mlflow.pyfunc
        import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
        from mlflow.utils.requirements_utils import _init_packages_to_modules_map
        from sqlalchemy.orm import configure_mappers

        configure_mappers()
        _init_packages_to_modules_map()  # reads the metadata of every installed distribution


def format_sqlite_uri(database_path: Path) -> str:
    """Return the tracking URI of `database_path`, with `%` and `?` percent-encoded."""
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database_path)).render_as_string()


def _resolve_tracking_uri(project_directory: Path) -> str:
    from sqlalchemy import make_url

    tracking_uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{DATABASE_FILENAME}"
    if not tracking_uri.startswith("sqlite:///"):
        return tracking_uri
    # Under `--temp`, a path relative to the working directory would be deleted with it.
    url = make_url(tracking_uri)
    return url.set(database=str(project_directory / str(url.database))).render_as_string()


def _create_database(database_path: Path, temporary_directory: Path) -> None:
    """Create the database atomically: MLflow cannot open one whose creation was interrupted."""
    shutil.rmtree(temporary_directory, ignore_errors=True)
    temporary_directory.mkdir()
    temporary_path = temporary_directory / f"{os.getpid()}.db"
    # A subprocess, so that every connection is closed before the rename.
    command = [sys.executable, "-c", _CREATE_DATABASE_SCRIPT, format_sqlite_uri(temporary_path)]
    subprocess.run(command, check=True, capture_output=True, cwd=database_path.parent)
    temporary_path.replace(database_path)


def relocate_artifacts(project_directory: Path) -> None:
    """Update the artifact locations in the database of a project that was moved or copied.

    MLflow has no API for this. Does nothing if there is no database or the project has not moved.
    """
    database_path = project_directory / DATABASE_FILENAME
    if not database_path.exists():
        return
    with closing(sqlite3.connect(database_path, timeout=20)) as connection, connection:
        locations = connection.execute(
            "SELECT artifact_location FROM experiments WHERE name LIKE 'dragoman%'"
            " AND artifact_location LIKE 'file:%/' || ? || '/' || name",
            [ARTIFACT_DIRECTORY],
        )
        previous_directories = {_parse_location(uri).parents[1] for (uri,) in locations}
        for previous_directory in previous_directories - {project_directory}:
            _replace_locations(connection, previous_directory, project_directory)


def _replace_locations(
    connection: sqlite3.Connection, previous_directory: Path, project_directory: Path
) -> None:
    artifact_roots = [previous_directory / name for name in (ARTIFACT_DIRECTORY, "mlruns")]
    for table, column in _LOCATION_COLUMNS:
        query = f"SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL"
        for row_id, location in connection.execute(query).fetchall():
            old_path = _parse_location(location)
            if not any(map(old_path.is_relative_to, artifact_roots)):
                continue
            new_path = project_directory / old_path.relative_to(previous_directory)
            # Artifacts that exist only at the old path remain readable there.
            if table == "experiments" or new_path.exists() or not old_path.exists():
                statement = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                connection.execute(statement, [new_path.as_uri(), row_id])


def _parse_location(location: str) -> Path:
    return Path(url2pathname(urlsplit(location).path) if location.startswith("file:") else location)


def redact_url_credentials(text: str) -> str:
    """Remove the user info, query and fragment from each URL in `text`."""
    return re.sub(r"(?<=\w://)(?:[^/\s]*@)?([^?#\s]*)\S*", r"\1", text)


def describe_mlflow_error(error: Exception) -> str:
    message = redact_url_credentials(" ".join(str(error).split()))
    return f"MLflow failed ({message[:200]})"
