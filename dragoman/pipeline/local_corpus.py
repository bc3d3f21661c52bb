"""The directory `corpus.folder`, whose files neither git nor DVC tracks.

Git would publish them, and `dvc checkout` and `dvc exp apply` would overwrite the user's edits.
"""

import os
import shutil
import subprocess
from pathlib import Path

from dragoman.runtime.files import write_text

# The files of `corpus.folder` that the run uses. `dvc push` uploads this copy, and a clone that
# lacks the originals reads it.
SNAPSHOT_DIRECTORY = Path("data/snapshot")
GITIGNORE = """\
# Corpora stay out of git. To commit one anyway: git add --force FILE
*
!*/
!*.dvc
!/.gitignore
"""


def is_subdirectory(directory: Path, project: Path) -> bool:
    return project in Path(os.path.normpath(directory.absolute())).parents


def write_gitignore(directory: Path) -> None:
    """Make git ignore `directory`. Existing rules go last, so that they take precedence."""
    path = directory / ".gitignore"
    existing_rules = path.read_text("utf-8") if path.exists() else ""
    if GITIGNORE not in existing_rules:
        write_text(path, GITIGNORE + existing_rules)


def ignore_untracked_files(directory: Path) -> None:
    """`dvc exp run` commits every file of a dependency that git does not ignore."""
    command = ["git", "ls-files", "--others", "--exclude-standard"]
    if shutil.which("git") and subprocess.run(command, cwd=directory, capture_output=True).stdout:
        write_gitignore(directory)


def copy_missing_files(source: Path, destination: Path) -> None:
    """Copy each file below `source` that `destination` lacks."""

    def copy_if_missing(source_file: str, destination_file: str) -> None:
        if not Path(destination_file).exists():
            shutil.copyfile(source_file, destination_file)

    shutil.copytree(
        source,
        destination,
        copy_function=copy_if_missing,
        ignore_dangling_symlinks=True,
        dirs_exist_ok=True,
    )
