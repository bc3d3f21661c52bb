"""`dragoman upgrade`: a three-way merge of a project, its recorded template and the current one."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo

from dragoman import __version__
from dragoman.models.model_directory import WEIGHTS_FILENAME
from dragoman.pipeline.parent_models import FORMAT_1_HASHES_FILENAME
from dragoman.project.corpus_directory import CORPUS_DIRECTORY_NAME, migrate_corpus_directory
from dragoman.project.dvc_file import merge_dvc_file
from dragoman.project.params_file import migrate_params_text
from dragoman.project.requirements import merge_requirements
from dragoman.project.subprocesses import ensure_git_identity, find_project_root, run_git
from dragoman.project.template import (
    LIBRARY_DIRECTORY,
    MANIFEST_FILENAME,
    PATTERN_FILES,
    build_template_files,
    compute_content_checksum,
    format_manifest,
    list_library_files,
    load_manifest,
    write_files,
)
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_sha256
from dragoman.runtime.yaml_files import read_yaml

# The user's version of these files works with any version of Dragoman.
USER_OWNED_FILES = ("README.md", ".dvc/config")
# Until these are committed, no revision refers to the trained models and their scores.
RESULT_PATHS = ("dvc.lock", "metrics")
DATA_STAGES = ("download", "normalise", "split", "bpe")

Changes = dict[str, bytes | None]  # the new content of each path; None deletes the file


def upgrade_project(with_code: bool) -> None:
    project = find_project_root()
    if changes := plan_changes(project, with_code):
        _apply_changes(project, changes)
    else:
        print(f"The project is up to date with Dragoman {__version__}.")
    # These two change untracked files, so a clone that has pulled an upgrade needs them too.
    _remove_library_remnants(project)
    _move_sentence_hashes(project)


def plan_changes(project: Path, with_code: bool) -> Changes:
    """Return the files to write or delete. Raise if that would overwrite an edit."""
    if b'name = "dragoman"' in (_read_file(project, "pyproject.toml") or b""):
        raise DragomanError("this is Dragoman's source repository; update it with `git pull`")
    manifest, prefix = load_manifest(project), f"{LIBRARY_DIRECTORY}/"
    library_files = [prefix + name for name in list_library_files(project / LIBRARY_DIRECTORY)]
    base_checksums = {
        name: checksum
        for name, checksum in manifest.file_checksums.items()
        if library_files or not name.startswith(prefix)  # the user may have deleted the copy
    }
    # Every project of format 1 has a copy; a later one only if the user asked for it.
    with_code |= not _has_format_1(project) and f"{prefix}__init__.py" in base_checksums
    template = build_template_files(with_code)

    files: Changes = {MANIFEST_FILENAME: format_manifest(template)}
    conflicts = [] if with_code else [name for name in library_files if name not in base_checksums]
    for name in [*base_checksums, *sorted(template.keys() - base_checksums)]:
        current, new, base = _read_file(project, name), template.get(name), base_checksums.get(name)
        if base == compute_content_checksum(new):
            continue
        if current in (None, new) or base == compute_content_checksum(current):
            files[name] = new
        elif new and name == "dvc.yaml":
            text, block_names = merge_dvc_file(
                _read_text(project, name), new.decode(), manifest.dvc_checksums
            )
            files[name] = text.encode()
            conflicts += [f"dvc.yaml ({block_name})" for block_name in block_names]
        elif new and name == "requirements.txt":
            files[name] = merge_requirements(_read_text(project, name), new.decode()).encode()
        elif new and name in PATTERN_FILES:
            files[name] = _merge_patterns(_read_text(project, name), new.decode()).encode()
        elif name not in USER_OWNED_FILES:
            conflicts.append(name)
    if conflicts:
        raise DragomanError(
            "nothing was changed, because the upgrade would overwrite your edits of "
            f"{', '.join(conflicts)}. Move each such file or stage out of the project and commit, "
            "then upgrade (use --with-code to edit the library) and reapply your edits"
        )

    params_text = _read_text(project, "params.yaml")
    if (migrated_text := migrate_params_text(params_text)) != params_text:
        files["params.yaml"] = migrated_text.encode()
    return {name: new for name, new in files.items() if new != _read_file(project, name)}


def _apply_changes(project: Path, changes: Changes) -> None:
    names, has_format_1 = list(changes), _has_format_1(project)
    if has_format_1:  # the files that `migrate_corpus_directory` may change
        pointers = (project / CORPUS_DIRECTORY_NAME).rglob("*.dvc")
        names += [path.relative_to(project).as_posix() for path in pointers]
        names.append(f"{CORPUS_DIRECTORY_NAME}/.gitignore")
    _validate_committed(project, [*names, *RESULT_PATHS])
    commit = run_git("rev-parse", "--short", "HEAD", cwd=project).strip()
    try:
        with _commit_or_restore(project, names):
            write_files(project, changes)
            if has_format_1:
                migrate_corpus_directory(project)
            retraining = _format_retraining(project)
    except DvcException as error:
        raise DragomanError(
            f"nothing was changed, because DVC rejects the upgraded pipeline: {error}"
        ) from None
    print(f"Upgraded the project to Dragoman {__version__} in one commit.\n{retraining}")
    print(f"To get a previous model afterwards: dvc get . data/models/MODEL --rev {commit}")
    dvc_text = _read_text(project, "dvc.yaml")
    for name, content in changes.items():
        if content is None and name in dvc_text:
            print(f"warning: dvc.yaml refers to {name}, which no longer exists", file=sys.stderr)


def _format_retraining(project: Path) -> str:
    models = read_yaml(project / "params.yaml")["models"]
    # In a subprocess, so that a project's copy of the library fingerprints itself.
    script = "import sys, dragoman.pipeline.code_record as record; record.record_code(sys.argv[1:])"
    command = [sys.executable, "-c", script, *models]
    result = subprocess.run(command, cwd=project, capture_output=True, text=True)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise DragomanError(f"nothing was changed, because the upgraded code fails: {cause}")
    with Repo(str(project)) as repo:
        outdated_stages = repo.status()
    enabled = [name for name in models if models[name]]
    retrained = [name for name in enabled if f"train-{name}" in outdated_stages]
    text = f"`dvc repro` will retrain: {', '.join(retrained) or 'no model'}."
    data_stages = [name for name in DATA_STAGES if name in outdated_stages]
    if data_stages and retrained != enabled:
        text += f" It will rerun {', '.join(data_stages)}, and retrain all if data/tokens changes."
    return text


def _has_format_1(project: Path) -> bool:
    return not (project / MANIFEST_FILENAME).exists()


def _read_file(project: Path, name: str) -> bytes | None:
    return (project / name).read_bytes() if (project / name).exists() else None


def _read_text(project: Path, name: str) -> str:
    return (project / name).read_text(encoding="utf-8-sig")


def _merge_patterns(current_text: str, new_text: str) -> str:
    """Prepend the template's new patterns, so that the user's keep their precedence."""
    current_lines = current_text.splitlines()
    patterns = [line for line in new_text.splitlines() if line and not line.startswith("#")]
    return "".join(f"{line}\n" for line in patterns if line not in current_lines) + current_text


def _validate_committed(project: Path, names: list[str]) -> None:
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files")
    entries = run_git("status", *options, "--", *_format_pathspecs(names), cwd=project).split("\0")
    if uncommitted := [entry[3:] for entry in entries if entry]:
        raise DragomanError(
            "nothing was changed, because uncommitted work could be lost; commit it first: "
            f"git add {shlex.join(uncommitted)} && git commit"
        )


@contextmanager
def _commit_or_restore(project: Path, names: list[str]) -> Iterator[None]:
    """Commit the block's changes of the files `names` and no others; on failure, undo them."""
    originals = {name: _read_file(project, name) for name in names}
    try:
        yield
        changed = [name for name in names if _read_file(project, name) != originals[name]]
        pathspecs, message = _format_pathspecs(changed), f"Upgrade to Dragoman {__version__}"
        ensure_git_identity(project)
        run_git("add", "--force", "--", *pathspecs, cwd=project)
        run_git("commit", "--quiet", "--message", message, "--only", "--", *pathspecs, cwd=project)
    except BaseException:
        write_files(project, originals)
        run_git("reset", "--quiet", "--", *_format_pathspecs(names), cwd=project)
        raise


def _format_pathspecs(names: list[str]) -> list[str]:
    return [f":(literal){name}" for name in names]


def _remove_library_remnants(project: Path) -> None:
    """Delete `dragoman/` if it has only bytecode, which Python imports as a namespace package."""
    library = project / LIBRARY_DIRECTORY
    if library.is_dir() and not list_library_files(library):
        shutil.rmtree(library)


def _move_sentence_hashes(project: Path) -> None:
    """Move each format-1 model's hashes out of its directory, which people share."""
    for path in sorted(project.glob(f"data/models/*/{FORMAT_1_HASHES_FILENAME}")):
        weights_checksum = compute_sha256(path.with_name(WEIGHTS_FILENAME))
        destination = project / "data" / "hashes" / path.parent.name
        destination.mkdir(parents=True, exist_ok=True)
        path.replace(destination / f"{weights_checksum}.hashes")
