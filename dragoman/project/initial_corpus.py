"""The corpus of a new project: reading the files of `init`, and describing them as parts."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from dragoman.corpus.config import HELD_OUT_SETS, CorpusFileConfig, get_set_names
from dragoman.corpus.filters import FilterConfig, filter_pairs, validate_pair_count
from dragoman.corpus.reader import ParallelCorpus, read_corpus
from dragoman.pipeline.normalize import get_languages
from dragoman.project.inspection import format_corpus_summary
from dragoman.project.recipes import Overrides
from dragoman.runtime.errors import DragomanError
from dragoman.text.normalization import Normalizer


@dataclass(frozen=True)
class InitialCorpus:
    parts: list[dict[str, Any]]  # `corpus.parts`
    files: dict[str, Path]  # the files to copy, by their path in `corpus.folder`
    pairs: pd.DataFrame  # those of --corpus that pass the filters
    held_out_pairs: dict[str, pd.DataFrame]  # likewise, for each given `use`
    summary: list[str]
    languages: list[str | None]  # of the source and the target, where the files name them


def read_initial_corpus(
    corpus_files: list[Path],
    validation_files: list[Path],
    test_file_lists: list[list[Path]],
    read_options: Overrides,
    params: Any,
) -> InitialCorpus:
    """Read and filter the files as the `normalise` stage will. `read_options` apply to all."""
    file_lists = list(filter(None, [corpus_files, validation_files, *test_file_lists]))
    _validate_files(file_lists)
    destinations = _assign_destinations(list(chain.from_iterable(file_lists)))
    uses = [
        {"use": "train"} if validation_files and test_file_lists else {},
        *([{"use": "validation"}] if validation_files else []),
        *({"use": "test", "name": name} for name in _name_test_sets(test_file_lists, destinations)),
    ]
    parts = []
    for files, use in zip(file_lists, uses, strict=True):
        names = [destinations[file] for file in files]
        parts.append({"path": names if len(names) > 1 else names[0], **read_options, **use})

    configs = [CorpusFileConfig.parse(part, "--read") for part in parts]
    is_reversed, filter_config = (
        params["corpus"]["reverse"],
        FilterConfig.parse(params["clean"], "clean"),
    )
    corpora = read_corpus(configs, file_lists, is_reversed)
    pairs = filter_pairs(corpora, Normalizer.parse(params["normalise"], "normalise"), filter_config)
    validate_pair_count(pairs, filter_config)
    for part, corpus in zip(parts, corpora, strict=True):
        # Recorded by name, so that reordering the file's columns does not change the direction.
        if "columns" not in part and (names := _get_column_names(corpus)):
            part["columns"] = names[::-1] if is_reversed else names

    kept = pairs[pairs["reason"] == ""]
    summary = format_corpus_summary(corpora[0], pairs[pairs["part"] == 0])
    if len(corpora) > 1:
        summary += ["", "held-out sets"]
        summary += [
            _format_held_out_set(corpus, pairs[pairs["part"] == index])
            for index, corpus in enumerate(corpora[1:], 1)
        ]
    held_out = kept[kept["part"] > 0]
    return InitialCorpus(
        parts,
        {destination: file for file, destination in destinations.items()},
        kept[kept["part"] == 0],
        {use: rows for use in HELD_OUT_SETS if len(rows := held_out[held_out["use"] == use])},
        summary,
        get_languages(configs, corpora),
    )


def _validate_files(file_lists: list[list[Path]]) -> None:
    """`file_lists` starts with the corpus."""
    for file in chain.from_iterable(file_lists):
        if not file.is_file():
            raise DragomanError(f"{file} is not a file")
    corpus_files = file_lists[0]
    if len(corpus_files) > 2:
        raise DragomanError(
            f"--corpus: expected one table or two line-aligned files, got {len(corpus_files)} files"
        )
    corpus_suffixes = [file.suffix for file in corpus_files]
    for files in file_lists[1:]:
        suffixes = [file.suffix for file in files]
        if suffixes != corpus_suffixes and suffixes == corpus_suffixes[::-1]:
            raise DragomanError(
                f"{files[0]} and {files[1]} are in the opposite order to the files of --corpus; "
                "the source file comes first"
            )


def _assign_destinations(files: list[Path]) -> dict[Path, str]:
    """Keep each file's name, below its directory's name if another file has that name too."""
    absolute_paths = {file: file.parent.resolve() / file.name for file in files}
    name_counts = Counter(path.name.casefold() for path in set(absolute_paths.values()))
    destinations: dict[Path, str] = {}
    paths_by_destination: dict[str, Path] = {}
    for file, path in absolute_paths.items():
        is_ambiguous = name_counts[path.name.casefold()] > 1
        destinations[file] = str(PurePosixPath(path.parent.name if is_ambiguous else "", path.name))
        if (other := paths_by_destination.setdefault(destinations[file].casefold(), path)) != path:
            raise DragomanError(f"{other} and {path} both end in {destinations[file]}; rename one")
    return destinations


def _name_test_sets(file_lists: list[list[Path]], destinations: dict[Path, str]) -> list[str]:
    """Name each set after its first file, or after the directory that disambiguates that file."""
    labels = [destinations[files[0]].partition("/")[0] for files in file_lists]
    parts = [CorpusFileConfig.parse({"path": label, "use": "test"}, "--test") for label in labels]
    return get_set_names(parts)


def _get_column_names(corpus: ParallelCorpus) -> list[str]:
    """Return the names of the source and target columns, if they identify those columns."""
    schema, all_names = corpus.schema, corpus.schema.column_names
    if not all_names or len({name.casefold() for name in all_names}) < len(all_names):
        return []
    names = [all_names[index].strip() for index in (schema.source_index, schema.target_index)]
    return names if all(names) else []


def _format_held_out_set(corpus: ParallelCorpus, pairs: pd.DataFrame) -> str:
    kept = pairs[pairs["reason"] == ""]
    if kept.empty:
        raise DragomanError(f"{corpus.file_name}: no row has both a source and a reference")
    reference_counts = kept["row_index"].value_counts()
    references = f", {reference_counts.max()} references" if reference_counts.max() > 1 else ""
    return (
        f"  {corpus.set_name:<20}{len(reference_counts):>9,} of {pairs['row_count'].iloc[0]:,} rows"
        f"{references}: {corpus.file_name}"
    )
