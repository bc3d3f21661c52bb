"""Setting up a project's `corpora/`. See `pipeline/local_corpus.py` for why it is untracked."""

import shutil
from pathlib import Path

from dvc.repo import Repo

from dragoman.pipeline.local_corpus import write_gitignore
from dragoman.project.subprocesses import run_dvc
from dragoman.runtime.files import open_atomic

CORPUS_DIRECTORY_NAME = "corpora"


def add_corpus_files(project: Path, files: dict[str, Path]) -> None:
    """Create the git-ignored `corpora/` and copy each file or directory to its key below it."""
    directory = project / CORPUS_DIRECTORY_NAME
    write_gitignore(directory)
    for name, path in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        if path.is_dir():
            shutil.copytree(path, directory / name, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(path, directory / name)


def migrate_corpus_directory(project: Path) -> None:
    """Make git ignore `corpora/`, and turn the files that `dvc add` tracks there into plain files.

    A `.dvc` file stays if its data is unavailable, or if a stage names that data as a dependency:
    the user's own stages run before `check` copies the corpus for --temp. The caller commits.
    """
    directory = (project / CORPUS_DIRECTORY_NAME).resolve()
    write_gitignore(directory)
    if not any(directory.rglob("*.dvc")):
        return
    with Repo(str(project.resolve())) as repo:
        stages = repo.index.stages
        dependencies = {Path(entry.fs_path) for stage in stages for entry in stage.deps}
        pointers = {
            Path(stage.path): [Path(output.fs_path) for output in stage.outs]
            for stage in stages
            if stage.is_data_source and not stage.deps and directory in Path(stage.path).parents
        }
    for pointer, outputs in pointers.items():
        if any(entry.is_relative_to(output) for entry in dependencies for output in outputs):
            continue
        if not any(output.exists() for output in outputs):
            run_dvc("checkout", "--quiet", "--allow-missing", str(pointer), cwd=project)
        if all(output.exists() for output in outputs):
            for output in outputs:
                _detach_from_dvc_cache(output)
            pointer.unlink()


def _detach_from_dvc_cache(output: Path) -> None:
    """Replace each file with a copy. `dvc checkout` deletes a former output with its old mtime."""
    for path in filter(Path.is_file, [output, *output.rglob("*")]):
        with open_atomic(path) as copy, path.open("rb") as original:
            shutil.copyfileobj(original, copy)
