"""The stage `download`: fetch the corpus files, unmodified, and the parent models' data."""

import os
import shutil
from pathlib import Path

from dragoman.corpus.config import CorpusConfig, is_url
from dragoman.corpus.download import download_corpus, resolve_local_path
from dragoman.models.model_directory import CONFIG_FILENAME, ModelDirectory
from dragoman.pipeline.base_files import (
    BASE_DIRECTORY,
    copy_base_files,
    is_base_directory,
    list_base_files,
)
from dragoman.pipeline.baselines import parse_baselines, write_baselines
from dragoman.pipeline.local_corpus import SNAPSHOT_DIRECTORY
from dragoman.pipeline.parent_models import find_hashes_file, write_parent_data
from dragoman.pipeline.runner import (
    BASELINES_PATH,
    CACHE_DIRECTORY,
    MONOLINGUAL_DIRECTORY,
    PARENT_DIRECTORY,
    RAW_DIRECTORY,
    get_param,
    run_stage,
)
from dragoman.runtime.files import write_text

SNAPSHOT_MARKER_FILENAME = ".snapshot"  # DVC warns about an empty output


def run_download_stage() -> None:
    # The snapshot may be the only copy, so a failure does not delete it.
    outputs = [RAW_DIRECTORY, PARENT_DIRECTORY, MONOLINGUAL_DIRECTORY, BASELINES_PATH.parent]
    run_stage(_download_inputs, [*outputs, BASE_DIRECTORY])


def _download_inputs() -> None:
    corpus, start_from = CorpusConfig.parse(get_param("corpus"), "corpus"), get_param("start_from")
    baselines = parse_baselines(get_param("score.baselines"))
    monolingual_names = get_param("smt.monolingual")
    other_names = [start_from, *monolingual_names, *(baseline.path for baseline in baselines)]
    base, revision = get_param("pretrained.base"), get_param("pretrained.revision")
    needs_base = get_param("models.pretrained") and not start_from
    other_names += [base] if needs_base and not revision else []
    if missing_names := _update_snapshot(corpus, other_names):
        print(
            f"{corpus.folder} has no {', '.join(missing_names)}; "
            f"using the copy in {SNAPSHOT_DIRECTORY}"
        )
        corpus = corpus.model_copy(update={"folder": str(SNAPSHOT_DIRECTORY)})
    download_corpus(corpus, RAW_DIRECTORY, CACHE_DIRECTORY / "downloads")
    write_parent_data(corpus, start_from, PARENT_DIRECTORY)
    write_baselines(baselines, corpus)
    write_text(BASE_DIRECTORY / SNAPSHOT_MARKER_FILENAME, "A copy of pretrained.base.\n")
    if needs_base:
        copy_base_files(base, revision, Path(corpus.folder))
    _copy_monolingual_files(monolingual_names, Path(corpus.folder))


def _copy_monolingual_files(names: list[str], corpus_directory: Path) -> None:
    """The copies keep `train-smt` independent of the other files in `corpus.folder`."""
    write_text(MONOLINGUAL_DIRECTORY / SNAPSHOT_MARKER_FILENAME, "A copy of smt.monolingual.\n")
    for index, name in enumerate(names):
        path = resolve_local_path(name, corpus_directory)
        (MONOLINGUAL_DIRECTORY / str(index)).mkdir(exist_ok=True)
        shutil.copyfile(path, MONOLINGUAL_DIRECTORY / str(index) / path.name)


def _update_snapshot(corpus: CorpusConfig, other_names: list[str | None]) -> list[str]:
    """Copy the local inputs to `SNAPSHOT`. Return the names of those that exist only there."""
    directory = Path(os.path.normpath(Path(corpus.folder).absolute()))
    names = [path for part in corpus.parts for path in part.path if not is_url(path)]
    names += filter(None, [*(part.made_by for part in corpus.parts), *other_names])
    sources: dict[Path, Path] = {}  # by path in the snapshot
    missing_names = []
    for name in dict.fromkeys(names):
        path = Path(os.path.normpath(directory / name))
        # The caller's next step reports a path that is outside the directory or does not exist.
        if not path.is_relative_to(directory):
            return []
        destination = SNAPSHOT_DIRECTORY / path.relative_to(directory)
        if not path.exists() and not destination.exists():
            return []
        if not path.exists():
            missing_names.append(name)
        sources |= _list_input_files(path if path.exists() else destination, destination)

    for path in sorted(SNAPSHOT_DIRECTORY.rglob("*"), reverse=True):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
        elif not path.is_dir() and sources.get(path) != path:
            path.unlink()
    write_text(
        SNAPSHOT_DIRECTORY / SNAPSHOT_MARKER_FILENAME, "A copy of the inputs in corpus.folder.\n"
    )
    for destination, source in sources.items():
        if source != destination:
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)
    return missing_names


def _list_input_files(path: Path, destination: Path) -> dict[Path, Path]:
    """Map snapshot paths to the files of a corpus file or a parent model at `path`."""
    if path.is_file():
        return {destination: path}
    if not (path / CONFIG_FILENAME).is_file():
        return {}
    if is_base_directory(path):
        return {destination / file.name: file for file in list_base_files(path)}
    model = ModelDirectory.open(path)
    files = {destination / name: path / name for name in (CONFIG_FILENAME, *model.config.checksums)}
    if hashes_path := find_hashes_file(model):
        directory = destination if hashes_path.parent == model.path else destination.parent
        files[directory / hashes_path.name] = hashes_path
    return files
