"""Given held-out sets: reading one outside the pipeline, and warnings about those inside it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dragoman.corpus.config import HELD_OUT_SETS, CorpusFileConfig
from dragoman.corpus.diagnostics import format_lines
from dragoman.corpus.filters import find_missing_values
from dragoman.corpus.reader import ParallelCorpus, read_corpus_file
from dragoman.runtime.errors import DragomanError


@dataclass(frozen=True)
class GivenSet:
    """The sentences in file order, as parallel lists, without repairs or normalization."""

    name: str
    sources: list[str]
    references: list[list[str]]
    tags: list[str]
    row_indices: list[int]  # each sentence's line in a system's output file, from 0
    row_count: int  # that file's line count; it includes a table's rows that lack a side
    languages: tuple[str | None, ...]


def read_test_set(paths: list[Path], read_options: Mapping[str, Any] | None = None) -> GivenSet:
    """Read one table, or a source file and its reference files. `read_options`: a part's keys."""
    for path in paths:
        if not path.is_file():
            raise DragomanError(f"{path} is not a file")
    part = {**(read_options or {}), "path": list(map(str, paths)), "use": "test"}
    corpus = read_corpus_file(CorpusFileConfig.parse(part, "--read"), paths)
    pairs = pd.DataFrame(
        {"source": list(corpus.sources), "target": list(corpus.targets), "tag": list(corpus.tags)},
        dtype="str",
    ).assign(line=list(corpus.line_numbers), row_index=corpus.compute_row_indices())
    if corpus.is_frozen:
        pairs["row_index"] = pairs.groupby(["source", "tag"], sort=False).ngroup()
    is_dropped = pairs["line"].isin(corpus.malformed_line_numbers)
    if not corpus.keeps_all_lines:
        sources, targets = pairs["source"].str.strip(), pairs["target"].str.strip()
        is_dropped |= (sources == "") | (targets == "") | find_missing_values(sources, targets)
    if is_dropped.all():
        raise DragomanError(f"{corpus.file_name}: no row has both a source and a reference")
    rows = pairs[~is_dropped].groupby("row_index")
    return GivenSet(
        name=corpus.set_name,
        sources=rows["source"].first().tolist(),
        references=rows["target"].agg(list).tolist(),
        tags=rows["tag"].first().tolist(),
        row_indices=rows.size().index.tolist(),
        row_count=int(pairs["row_index"].max()) + 1,
        languages=corpus.schema.languages,
    )


def iter_given_set_warnings(corpora: list[ParallelCorpus], pairs: pd.DataFrame) -> Iterator[str]:
    """Name the lines that affect a given set's scores. `pairs` is from `filter_pairs`."""
    for index, corpus in enumerate(corpora):
        if corpus.use not in HELD_OUT_SETS or corpus.is_frozen:
            continue
        part = pairs[pairs["part"] == index]
        sources, targets = part["source"], part["target"]
        is_kept = part["reason"] == ""
        lacks_text = (sources == "") | (targets == "") | find_missing_values(sources, targets)
        if (is_kept & lacks_text).any():
            yield (
                f"{corpus.file_name}: the source or a reference is missing in "
                f"{format_lines(part, is_kept & lacks_text)}; sacreBLEU scores such lines, so they "
                f"stay in the {corpus.use} set"
            )
        is_modified = np.array(
            [
                original.lower().split() != target.lower().split()
                for original, target in zip(corpus.targets, targets, strict=True)
            ],
            bool,
        )
        if (is_kept & is_modified).any():
            yield (
                f"{corpus.file_name}: repairs or `normalise` changed the references of "
                f"{format_lines(part, is_kept & is_modified)}, so the scores differ from those on "
                "the original file, which `dragoman score` computes"
            )
