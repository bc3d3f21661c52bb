"""`dragoman init`: create a git and DVC project from the template."""

import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dragoman.models.model_directory import ModelDirectory
from dragoman.models.pretrained.base_model import EXTRA_REQUIREMENTS
from dragoman.pipeline.config import validate_params
from dragoman.pipeline.parent_models import find_hashes_file
from dragoman.project.base_model import find_base_model
from dragoman.project.corpus_directory import CORPUS_DIRECTORY_NAME, add_corpus_files
from dragoman.project.initial_corpus import read_initial_corpus
from dragoman.project.params_file import override_params_text
from dragoman.project.planning import plan_run
from dragoman.project.recipes import (
    DEFAULT_PARAMS_PATH,
    TEMPLATE_DIRECTORY,
    apply_overrides,
    load_default_params,
    load_recipe_overrides,
    parse_assignments,
)
from dragoman.project.sizing import get_inherited_overrides
from dragoman.project.subprocesses import ensure_git_identity, run_git
from dragoman.project.template import (
    MANIFEST_FILENAME,
    build_template_files,
    format_manifest,
    write_files,
)
from dragoman.runtime.errors import DragomanError


def create_project(
    directory: Path,
    recipe: str | None,
    corpus_files: list[Path],
    read_options: list[str],
    assignments: list[str],
    start_from: Path | None,
    with_code: bool = False,
    validation_files: list[Path] | None = None,
    test_file_lists: list[list[Path]] | None = None,
    time_budget_minutes: float | None = None,
) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise DragomanError(f"{directory} exists and is not empty; choose a new directory")
    corpus_options = {
        "--start-from": start_from,
        "--read": read_options,
        "--validation": validation_files,
        "--test": test_file_lists,
        "--time-budget": time_budget_minutes is not None,
    }
    for option, value in corpus_options.items():
        if value and not corpus_files:
            raise DragomanError(f"{option} requires --corpus")
    if validation_files and validation_files in (test_file_lists or []):
        raise DragomanError(
            f"{validation_files[0]} is both the validation set and a test set; "
            "omit --validation to sample a validation set from the corpus"
        )
    files = build_template_files(with_code)

    base = find_base_model(start_from) if start_from else None
    parent = ModelDirectory.open(start_from.resolve()) if start_from and not base else None
    recipe_overrides = load_recipe_overrides(recipe, TEMPLATE_DIRECTORY) if recipe else {}
    fixed_overrides = get_inherited_overrides(parent) if parent else {}
    fixed_overrides |= parse_assignments(assignments)
    overrides = recipe_overrides | fixed_overrides
    inputs: dict[str, Path] = {}  # by path in the corpus directory
    if corpus_files:
        corpus = read_initial_corpus(
            *(corpus_files, validation_files or [], test_file_lists or []),
            parse_assignments(read_options),
            apply_overrides(load_default_params(), overrides),
        )
        print("\n".join(corpus.summary), end="\n\n")
        inputs |= corpus.files
        model_name = parent.path.name if parent else base.name if base else None
        if model_name in {name.partition("/")[0] for name in inputs}:
            raise DragomanError(
                "the paths of --corpus and --start-from must end in different names"
            )
        if base:
            inputs |= base.list_local_files()
            overrides |= base.get_overrides(corpus.languages)
        overrides |= {"corpus.parts": corpus.parts, "corpus.folder": CORPUS_DIRECTORY_NAME}
        overrides = plan_run(
            overrides | fixed_overrides,
            fixed_overrides,
            corpus.pairs,
            corpus.held_out_pairs,
            parent,
            time_budget_minutes,
            base,
        )
    validate_params(apply_overrides(load_default_params(), overrides))

    params_text = override_params_text(DEFAULT_PARAMS_PATH.read_text(encoding="utf-8"), overrides)
    files |= {MANIFEST_FILENAME: format_manifest(files), "params.yaml": params_text.encode()}
    if base:
        files["requirements.txt"] += "".join(f"{line}\n" for line in EXTRA_REQUIREMENTS).encode()
    with _populate_on_success(directory) as project:
        write_files(project, files)
        run_git("init", "--quiet", "--initial-branch=main", cwd=project)
        if parent:
            inputs |= {path.name: path for path in (parent.path, *_find_parent_hashes(parent))}
        add_corpus_files(project, inputs)
        ensure_git_identity(project)
        run_git("add", "--all", cwd=project)
        run_git("commit", "--quiet", "--message", "Create the project", cwd=project)
    print(f"Created the project. Next: cd {shlex.quote(str(directory))} && dvc repro")


def _find_parent_hashes(parent: ModelDirectory) -> list[Path]:
    """Return the parent's sentence hashes file, if it has one outside its model directory."""
    path = find_hashes_file(parent)
    if path is None:
        print(
            f"warning: {parent.path} has no sentence hashes ({parent.weights_checksum}.hashes), "
            "so its training sentences cannot be excluded from the held-out sets and scores may "
            "be too high. Copy that file from data/hashes/ of its project to corpora/.",
            file=sys.stderr,
        )
    return [path] if path and path.parent != parent.path else []


@contextmanager
def _populate_on_success(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose content moves to `directory` unless the block raises.

    Unlike `shutil.rmtree`, `TemporaryDirectory` also deletes git's read-only files on Windows.
    """
    existed = directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=directory.resolve()) as temporary_directory:
            yield Path(temporary_directory)
            for path in list(Path(temporary_directory).iterdir()):
                path.rename(directory / path.name)
    finally:
        if not existed and not any(directory.iterdir()):
            directory.rmdir()
