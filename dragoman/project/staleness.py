"""Check `dvc.lock` of the workspace or of a git revision, without a checkout or the large data."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

import dpath
from dvc.dependency import Dependency, ParamsDependency
from dvc.dependency.param import read_param_file
from dvc.fs import GitFileSystem
from dvc.repo import Repo
from dvc.repo.graph import collect_pipeline
from dvc.stage import Stage
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.tree import Tree

from dragoman.runtime.files import flatten_dict

# By reader, path and git blob id. Stages and revisions share most files, and pygit2 can block for
# a tenth of a second on each one that it opens.
_blob_cache: dict[tuple[Callable[..., Any], str, str], Any] = {}


def find_stale_inputs(repo: Repo, stage: Stage) -> list[str]:
    """Return the commands, params and files behind `stage` that differ from `dvc.lock`."""
    stale_inputs = []
    # `repo.stage.collect` would parse dvc.yaml and dvc.lock again.
    for ancestor in collect_pipeline(stage, repo.index.graph):
        if ancestor.is_data_source or ancestor.frozen:
            continue
        if ancestor.changed_stage():
            stale_inputs.append(f"the command of stage {ancestor.name}")
        for dependency in ancestor.deps:
            if isinstance(dependency, ParamsDependency):
                stale_inputs += _iter_changed_params(repo, dependency)
            elif _is_file_changed(repo, dependency):
                stale_inputs.append(dependency.def_path)
    return sorted(set(stale_inputs))


def find_modified_outputs(repo: Repo, directories: list[str], must_exist: bool) -> list[str]:
    """Return the workspace's outputs under `directories` that differ from `dvc.lock`.

    A `git checkout` without `dvc checkout` leaves another run's files.
    """
    return [
        output.def_path
        for output in repo.index.outs
        if any(map(PurePath(output.def_path).is_relative_to, directories))
        and (output.changed_checksum() if output.exists else must_exist)
    ]


def _read_with_cache(read: Callable[[Any, str], Any], repo: Repo, path: str) -> Any:
    """Return `read(repo.fs, path)`. The caller must not modify the result."""
    if not isinstance(repo.fs, GitFileSystem):
        return read(repo.fs, path)
    key = read, path, repo.fs.info(path)["sha"]
    if key not in _blob_cache:
        _blob_cache[key] = read(repo.fs, path)
    return _blob_cache[key]


def _iter_changed_params(repo: Repo, dependency: ParamsDependency) -> Iterator[str]:
    # `dependency.read_params` would parse the file again for each stage.
    path = dependency.fs_path
    params = _read_with_cache(read_param_file, repo, path) if repo.fs.isfile(path) else {}
    if keys := dependency.params:
        params = {key: dpath.get(params, key, separator=".", default=None) for key in keys}
    locked, actual = map(flatten_dict, (dependency.hash_info.value or {}, params))
    return (key for key in locked | actual if locked.get(key) != actual.get(key))


def _is_file_changed(repo: Repo, dependency: Dependency) -> bool:
    is_revision = isinstance(repo.fs, GitFileSystem)
    for output in repo.index.outs:
        is_recorded = is_revision or not output.stage.is_data_source
        if is_recorded and PurePath(dependency.fs_path).is_relative_to(output.fs_path):
            if dependency.fs_path == output.fs_path:
                return bool(dependency.hash_info != output.hash_info)
            # Only the cached listing of a directory has its files' hashes; it may not be fetched.
            entry = output.get_obj(dependency.fs_path)
            return entry is not None and entry.hash_info.value != dependency.hash_info.value
    is_corpus = dependency.def_path == dependency.stage.tracked_vars.get("params.yaml", {}).get(
        "corpus.folder"
    )
    if not is_revision:
        # A clone has none of the corpus files; its stages read the copies in data/snapshot.
        is_absent = is_corpus and all(
            PurePath(path).name == ".gitignore" for path in repo.fs.find(dependency.fs_path)
        )
        return not is_absent and bool(dependency.workspace_status())
    if repo.fs.isfile(dependency.fs_path):
        return bool(_read_with_cache(_hash_file, repo, dependency.fs_path) != dependency.hash_info)

    tree = _build_tree(repo, dependency.fs_path)
    # A revision does not record corpus files that neither git nor DVC tracks.
    if is_corpus and len(tree) < (dependency.meta.nfiles or 0):
        return False
    return bool(tree.hash_info.value != dependency.hash_info.value)


def _hash_file(file_system: Any, path: str) -> HashInfo:
    with file_system.open(path, "rb") as file:
        return HashInfo("md5", hashlib.md5(file.read(), usedforsecurity=False).hexdigest())


def _build_tree(repo: Repo, directory: str) -> Tree:
    """List `directory` as a checkout would have it: git's files and those of `dvc add`."""
    tree = Tree()
    for path in repo.fs.find(directory) if repo.fs.isdir(directory) else ():
        if not repo.dvcignore.is_ignored_file(path):
            hash_info = _read_with_cache(_hash_file, repo, path)
            tree.add(repo.fs.relparts(path, directory), None, hash_info)
    for output in repo.index.outs:
        if PurePath(output.fs_path).is_relative_to(directory):
            prefix = repo.fs.relparts(output.fs_path, directory)
            entries = output.get_obj() if output.is_dir_checksum else [((), None, output.hash_info)]
            for key, _, hash_info in entries or ():
                tree.add((*prefix, *key), None, hash_info)
    tree.digest()
    return tree
