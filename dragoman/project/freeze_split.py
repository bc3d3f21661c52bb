"""`dragoman freeze-split`: save the sampled held-out sets as parts of the corpus."""

import hashlib
import json
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from dvc.exceptions import DvcException
from dvc.repo import Repo

from dragoman.corpus.config import HELD_OUT_SETS, CorpusConfig, get_download_paths
from dragoman.corpus.filters import FilterConfig, filter_pairs
from dragoman.corpus.reader import read_corpus
from dragoman.migrations.chain import FORMAT_VERSION
from dragoman.pipeline.local_corpus import write_gitignore
from dragoman.pipeline.runner import RAW_DIRECTORY, SPLIT_DIRECTORY
from dragoman.project.params_file import append_corpus_parts
from dragoman.project.recipes import flatten_params
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import open_atomic
from dragoman.runtime.yaml_files import read_yaml
from dragoman.text.normalization import Normalizer

FROZEN_DIRECTORY_NAME = "frozen"  # in corpus.folder
PAIR_COLUMNS = ["source", "target", "tag"]
STALE_SPLIT_MESSAGE = (
    f"{SPLIT_DIRECTORY} does not hold the held-out sets of dvc.lock; restore them with "
    "`dvc checkout` or `dvc pull`, or create them with `dvc repro split`"
)


def freeze_split(project: Path) -> None:
    """Freeze the sets of the last run, even if the corpus or the params have changed since."""
    params_path = project / "params.yaml"
    params = read_yaml(params_path)
    if flatten_params(params).get("format_version") != FORMAT_VERSION:
        raise DragomanError("params.yaml is from another version; run `dragoman upgrade` first")
    corpus = CorpusConfig.parse(params.get("corpus"), "corpus")
    given_uses = {part.use for part in corpus.parts}
    sets = _load_sets(project, [name for name in HELD_OUT_SETS if name not in given_uses])
    if not sets:
        print("Nothing to freeze: corpus.parts already gives the held-out sets.")
        return

    original_pairs = _load_original_pairs(project)
    records_by_set = {name: _get_records(pairs, original_pairs) for name, pairs in sets.items()}
    corpus_directory = project / corpus.folder
    write_gitignore(corpus_directory / FROZEN_DIRECTORY_NAME)
    parts = [_write_part(name, rows, corpus_directory) for name, rows in records_by_set.items()]
    params_text = append_corpus_parts(params_path.read_text(encoding="utf-8"), parts)
    with open_atomic(params_path) as file:
        file.write(params_text.encode())

    for part, (name, pairs) in zip(parts, sets.items(), strict=True):
        path = Path(corpus.folder, part["path"])
        print(f"Froze the {name} set: {pairs['sentence'].nunique():,} sentences in {path}")
    print(
        "Git ignores these files; `dvc push` stores them with the corpus. "
        "Next: dvc repro, then commit."
    )


def _load_sets(project: Path, set_names: list[str]) -> dict[str, pd.DataFrame]:
    """Return the pairs of each of the sets that is not empty."""
    if not set_names:
        return {}
    try:
        with Repo(str(project)) as repo, repo.lock:
            is_stale = repo.stage.load_one(str(project / "dvc.yaml"), "split").changed_outs()
    except DvcException as error:
        raise DragomanError(" ".join(str(error).split())) from None
    if is_stale:
        raise DragomanError(STALE_SPLIT_MESSAGE)
    directory = project / SPLIT_DIRECTORY
    sets = {name: pd.read_parquet(directory / f"{name}.parquet") for name in set_names}
    return {name: pairs for name, pairs in sets.items() if len(pairs)}


def _load_original_pairs(project: Path) -> pd.DataFrame:
    """Return the last run's normalized pairs with their `original_source` and `original_target`.

    A frozen set stores the original text in the files' direction, so that `normalise` and
    `corpus.reverse` apply to it once, as they do to the corpus.
    """
    params = read_yaml(project / "dvc.lock")["stages"]["normalise"]["params"]["params.yaml"]
    config = CorpusConfig.parse(params["corpus"], "dvc.lock: corpus")
    paths = [
        [project / RAW_DIRECTORY / name for name in names]
        for names in get_download_paths(config.parts)
    ]
    if not all(map(Path.is_file, chain.from_iterable(paths))):
        raise DragomanError(STALE_SPLIT_MESSAGE)
    corpora = read_corpus(config.parts, paths, config.reverse)
    normalizer = Normalizer.parse(params["normalise"], "dvc.lock: normalise")
    pairs = filter_pairs(
        corpora, normalizer, FilterConfig.parse(params["clean"], "dvc.lock: clean")
    )
    if config.reverse:
        corpora = [corpus.swap_sides() for corpus in corpora]
    originals = {
        "original_source": [text for corpus in corpora for text in corpus.sources],
        "original_target": [text for corpus in corpora for text in corpus.targets],
    }
    pairs = pairs.join(pd.DataFrame(originals, dtype=object))
    return pairs[pairs["use"] == "split"].drop_duplicates(PAIR_COLUMNS)


def _get_records(pairs: pd.DataFrame, original_pairs: pd.DataFrame) -> list[dict[str, str]]:
    matches = pairs[PAIR_COLUMNS].merge(original_pairs, how="left", on=PAIR_COLUMNS)
    if matches["original_source"].isna().any():
        raise DragomanError(STALE_SPLIT_MESSAGE)
    rows = matches[["original_source", "original_target", "tag"]].values
    columns = PAIR_COLUMNS if (pairs["tag"] != "").any() else PAIR_COLUMNS[:2]
    return [dict(zip(columns, row, strict=False)) for row in rows]


def _write_part(name: str, records: list[dict[str, str]], corpus_directory: Path) -> dict[str, Any]:
    """Write a set as JSON Lines and return its entry of `corpus.parts`."""
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    content = text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
    checksum = hashlib.sha256(content).hexdigest()
    # Git branches share the directory, so different sets need different file names.
    path = f"{FROZEN_DIRECTORY_NAME}/{name}-{checksum[:8]}.jsonl"
    with open_atomic(corpus_directory / path) as file:
        file.write(content)
    return {
        "path": path,
        "sha256": checksum,
        "use": name,
        **({"name": name} if name == "test" else {}),
        "frozen": True,
        "columns": PAIR_COLUMNS[:2],
        **({"tag": "tag"} if "tag" in records[0] else {}),
        "credit": "held out from the corpus",
    }
