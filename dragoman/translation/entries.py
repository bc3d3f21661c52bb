"""Reading the entries of a glossary or a translation memory from any corpus format.

The corpus readers are slow to import, so import this module only when a file is given.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dragoman.corpus.alignment import Lexicon
from dragoman.corpus.column_names import classify_column_name
from dragoman.corpus.config import CorpusFileConfig
from dragoman.corpus.reader import ParallelCorpus, read_corpus_file
from dragoman.corpus.repair import REPAIRS
from dragoman.runtime.errors import DragomanError
from dragoman.text.normalization import Normalizer
from dragoman.text.words import split_words

DIRECTION_SAMPLE_ENTRIES = 500
MIN_REVERSED_WORDS, MIN_REVERSED_FRACTION = 4, 0.8
# A target is output as it was approved, but on one line.
TARGET_NORMALIZER = Normalizer(unicode_form=None, lowercase=False, remove_invisible=False, strip=[])


def read_entries(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    normalizer: Normalizer,
    lexicon: Lexicon | None,
    read_options: Mapping[str, Any] | None,
) -> list[tuple[str, str]]:
    """Return the (normalized source, target) pairs that have both sides. No filter applies."""
    paths = list(map(Path, [path] if isinstance(path, str | os.PathLike) else path))
    options = {"path": list(map(str, paths)), **(read_options or {})}
    corpus = _read_with_header_check(paths, options)
    if lexicon and "columns" not in options and _is_reversed(corpus, lexicon):
        corpus = corpus.swap_sides()
    sources, targets = list(corpus.sources), list(corpus.targets)
    for repair_text in REPAIRS.values():
        sources, targets = list(map(repair_text, sources)), list(map(repair_text, targets))
    ragged_lines = set(corpus.malformed_line_numbers)
    pairs = (
        (normalizer(source), TARGET_NORMALIZER(target, is_target=True))
        for line_number, source, target in zip(corpus.line_numbers, sources, targets, strict=True)
        if line_number not in ragged_lines
    )
    if not (entries := list(filter(all, pairs))):
        raise DragomanError(f"{corpus.file_name} has no entry with both a source and a target")
    return entries


def _read_with_header_check(paths: list[Path], options: dict[str, Any]) -> ParallelCorpus:
    """Read the file; an entry such as "comment, note" is not a header, whatever its row."""

    def read_file(**defaults: Any) -> ParallelCorpus:
        return read_corpus_file(CorpusFileConfig.parse(defaults | options, "--read"), paths)

    try:
        corpus = read_file()
    except DragomanError as error:
        try:
            corpus = read_file(header=False)
        except DragomanError:
            raise error from None
        if _has_column_name([corpus.sources[0], corpus.targets[0]]):
            raise
        return corpus
    schema = corpus.schema
    is_entry = (
        schema.header_line_number
        and schema.column_count == 2
        and options.keys().isdisjoint(("header", "columns"))
    )
    return (
        read_file(header=False)
        if is_entry and not _has_column_name(schema.column_names)
        else corpus
    )


def _has_column_name(cells: Sequence[str]) -> bool:
    roles = [role for role in map(classify_column_name, cells) if role and role.kind != "metadata"]
    return len(roles) == len(cells) or any(role.is_unambiguous for role in roles)


def _is_reversed(corpus: ParallelCorpus, lexicon: Lexicon) -> bool:
    """Whether the file's words show that its direction is the opposite of the model's."""
    differences = [
        sign * (lexicon.target.get_count(word) - lexicon.source.get_count(word))
        for sign, texts in ((1, corpus.sources), (-1, corpus.targets))
        for text in texts[:DIRECTION_SAMPLE_ENTRIES]
        for word in split_words(text)
    ]
    is_reversed = [difference > 0 for difference in differences if difference]
    return sum(is_reversed) >= max(MIN_REVERSED_WORDS, MIN_REVERSED_FRACTION * len(is_reversed))
