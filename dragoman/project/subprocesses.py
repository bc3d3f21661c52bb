"""Running git and DVC as subprocesses."""

import os
import subprocess
import sys
from pathlib import Path

from dragoman.runtime.errors import DragomanError

FALLBACK_GIT_IDENTITY = {"user.name": "Dragoman", "user.email": "dragoman@localhost"}


def run_git(*arguments: str, cwd: Path = Path()) -> str:
    """Run git and return its standard output."""
    result = subprocess.run(["git", *arguments], cwd=cwd, capture_output=True, encoding="utf-8")
    if result.returncode:
        raise DragomanError(f"git {arguments[0]} failed: {' '.join(result.stderr.split())}")
    return result.stdout


def ensure_git_identity(project: Path) -> None:
    """Store a fallback identity in the repository, where DVC's experiment commits also find it."""
    for key, fallback in FALLBACK_GIT_IDENTITY.items():
        if not run_git("config", "--default=", key, cwd=project).strip():
            run_git("config", key, fallback, cwd=project)


def run_dvc(*arguments: str, cwd: Path = Path()) -> int:
    """Run DVC and return its exit status. The stages' `python` is this interpreter."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "dvc", *arguments]
    with subprocess.Popen(command, cwd=cwd, env=os.environ | {"PATH": search_path}) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:  # DVC received the signal too; wait until it has cleaned up
            return process.wait()


def find_project_root() -> Path:
    for directory in (Path.cwd(), *Path.cwd().parents):
        if (directory / "dvc.yaml").exists() and (directory / "params.yaml").exists():
            return directory
    raise DragomanError(
        "not a Dragoman project: no dvc.yaml and params.yaml here or in a parent directory; "
        "create one with `dragoman init`"
    )
