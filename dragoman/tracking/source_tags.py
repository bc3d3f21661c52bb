"""The tags from which MLflow's run table fills its User, Source and Version columns."""

import getpass
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

COMMIT_TAG, DIRTY_TAG = "mlflow.source.git.commit", "mlflow.source.git.dirty"


def get_source_tags(project_directory: Path) -> dict[str, str]:
    """Describe the working directory, which under `dvc exp run --temp` is a temporary copy."""
    tags = {"mlflow.source.name": project_directory.name, "mlflow.source.type": "LOCAL"}
    with suppress(KeyError, OSError):  # a container's user id may have no name
        tags["mlflow.user"] = getpass.getuser()
    if experiment_name := os.environ.get("DVC_EXP_NAME"):
        tags["dvc.experiment"] = experiment_name
    if head := _read_git_output("rev-parse", "--verify", "HEAD"):
        commit = os.environ.get("DVC_EXP_BASELINE_REV") or head
        is_dirty = commit != head or bool(_read_git_output("status", "--porcelain"))
        tags |= {COMMIT_TAG: commit, DIRTY_TAG: str(is_dirty).lower()}
    return tags


def _read_git_output(*arguments: str) -> str:
    if not shutil.which("git"):
        return ""
    # Without the option, `git status` would take the index lock, which DVC may need.
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.strip()
