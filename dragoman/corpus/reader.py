"""Reading the parts of a corpus into sentence pairs, before any normalization."""

import csv
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from pathlib import Path

from python_calamine import CalamineError

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.compressed_list import CompressedList
from dragoman.corpus.config import HELD_OUT_SETS, CorpusFileConfig, Use, get_set_names
from dragoman.corpus.formats import open_table
from dragoman.corpus.formats.aligned import LINES_FORMAT_NAME
from dragoman.corpus.table import SCHEMA_SAMPLE_ROWS, Row
from dragoman.corpus.table_schema import TableSchema, infer_schema
from dragoman.runtime.errors import DragomanError

PARSE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, NotImplementedError),  # zip archives
    *(CalamineError, SyntaxError, csv.Error, ValueError),  # SyntaxError: lxml, ValueError: pyarrow
)
LIST_PATTERN = re.compile(r"""\[["'].*["']\]""", re.DOTALL)  # of strings, in JSON or Python syntax
RANGE_MARKER = "<range>"  # in the eBible corpus: this verse's text is on the previous line


@dataclass(frozen=True)
class ParallelCorpus:
    """The rows of one part, as parallel lists."""

    file_name: str  # all names for line-aligned files
    use: Use
    format_name: str
    schema: TableSchema
    line_numbers: CompressedList[int] = field(default_factory=CompressedList)
    sources: CompressedList[str] = field(default_factory=CompressedList)
    targets: CompressedList[str] = field(default_factory=CompressedList)
    tags: CompressedList[str] = field(default_factory=CompressedList)
    malformed_line_numbers: list[int] = field(default_factory=list)
    is_truncated: bool = False  # whether `max_rows` left rows unread
    set_name: str = ""  # see `get_set_names`
    is_frozen: bool = False

    @property
    def keeps_all_lines(self) -> bool:
        """Whether blank lines count, as they do for sacreBLEU and in a system's output file."""
        return self.use in HELD_OUT_SETS and self.format_name == LINES_FORMAT_NAME

    def compute_row_indices(self) -> list[int]:
        """Return each pair's row index. The pairs of a row are the references of one source."""
        rows = groupby(zip(self.line_numbers, self.sources, strict=True))
        return [row_index for row_index, (_, pairs) in enumerate(rows) for _ in pairs]

    def swap_sides(self) -> "ParallelCorpus":
        """Return the corpus with source and target swapped."""
        schema = replace(
            self.schema,
            source_index=self.schema.target_index,
            target_index=self.schema.source_index,
        )
        return replace(self, schema=schema, sources=self.targets, targets=self.sources)


def read_corpus(
    parts: list[CorpusFileConfig], paths: list[list[Path]], reverse: bool
) -> list[ParallelCorpus]:
    """Read every part. Those that name both languages take the direction of the first that does."""
    corpora = [
        replace(read_corpus_file(part, files), set_name=set_name)
        for part, files, set_name in zip(parts, paths, get_set_names(parts), strict=True)
    ]
    directions = (corpus.schema.languages for corpus in corpora)
    direction = next((codes for codes in directions if len({*codes} - {None}) == 2), ())
    for index, (part, corpus) in enumerate(zip(parts, corpora, strict=True)):
        is_reversed = not part.columns and corpus.schema.languages == direction[::-1]
        if is_reversed != reverse:
            corpora[index] = corpus.swap_sides()
    return corpora


def read_corpus_file(
    config: CorpusFileConfig, paths: list[Path], max_rows: int | None = None
) -> ParallelCorpus:
    """Read one part. With `max_rows`, streamed formats are read only as far as needed."""
    try:
        files = _resolve_files(config, paths)
        if max_rows is None:
            for file in files:
                file.validate_limits()
        file_name = " and ".join(file.name for file in files)
        table = open_table(files, config, max_rows)
        rows: Iterator[Row] = filter(_has_text, table.rows)
        if config.use in HELD_OUT_SETS and table.format_name == LINES_FORMAT_NAME:
            rows = table.rows  # see `keeps_all_lines`
            if config.header is None and not config.columns:
                config = config.model_copy(update={"header": False})
        first_rows = list(islice(rows, SCHEMA_SAMPLE_ROWS))
        if not (sample := list(filter(_has_text, first_rows))):
            raise DragomanError(f"{file_name} contains no pairs")
        schema = infer_schema(file_name, table, sample, config)
        corpus = ParallelCorpus(file_name, config.use, table.format_name, schema)
        corpus = replace(corpus, set_name=get_set_names([config])[0], is_frozen=config.frozen)
        rows = chain(first_rows, rows)
        _append_rows(corpus, islice(rows, max_rows), config)
        if not config.frozen and (table.allows_lists or _has_list_column(corpus)):
            _reject_lists(corpus, config)
        if config.use in HELD_OUT_SETS:
            _validate_both_sides(corpus)
        return replace(_merge_verse_ranges(corpus), is_truncated=any(rows))
    except PARSE_ERRORS as error:
        raise DragomanError(
            f"{paths[0].name} is corrupt, or needs `format` because its suffix is wrong: {error}"
        ) from None


def _has_text(row: Row) -> bool:
    return any(map(str.strip, row[1]))


def _validate_both_sides(corpus: ParallelCorpus) -> None:
    pairs = zip(corpus.sources, corpus.targets, strict=True)
    if not any(source.strip() and target.strip() for source, target in pairs):
        raise DragomanError(f"{corpus.file_name}: no row has both a source and a reference")


def _resolve_files(config: CorpusFileConfig, paths: list[Path]) -> list[CorpusFile]:
    members: list[str | None] = [*config.member] if config.member else [None]
    file_count = max(len(paths), len(members))  # one zip archive may hold both sides
    return [
        CorpusFile.resolve(paths[i % len(paths)], members[i % len(members)], config.encoding)
        for i in range(file_count)
    ]


def _append_rows(corpus: ParallelCorpus, rows: Iterator[Row], config: CorpusFileConfig) -> None:
    schema, column_count = corpus.schema, corpus.schema.column_count
    header = list(schema.column_names) if schema.header_line_number else None
    tag_by_value = {str(value).lower(): tag for tag, value in (config.tag_names or {}).items()}
    for line_number, cells in rows:
        # Concatenated files repeat their header, possibly after a byte order mark.
        if line_number <= schema.header_line_number or (
            header and [cells[0].lstrip("\ufeff"), *cells[1:]] == header
        ):
            continue
        if len(cells) < column_count:
            cells = [*cells, *[""] * (column_count - len(cells))]
        elif len(cells) > column_count and any(map(str.strip, cells[column_count:])):
            problem = f"{len(cells)} cells, expected {column_count}"
            _reject_row(corpus, line_number, problem, config)
        tag = "" if schema.tag_index is None else " ".join(cells[schema.tag_index].lower().split())
        if tag and tag_by_value and tag not in tag_by_value:
            raise DragomanError(
                f"{corpus.file_name}, line {line_number}: {tag!r} is not in `tag_names`"
            )
        corpus.line_numbers.append(line_number)
        corpus.sources.append(cells[schema.source_index])
        corpus.targets.append(cells[schema.target_index])
        corpus.tags.append(tag_by_value.get(tag, tag).lower())


def _reject_row(
    corpus: ParallelCorpus, line_number: int, problem: str, config: CorpusFileConfig
) -> None:
    if config.ragged_rows == "stop":
        raise DragomanError(
            f"{corpus.file_name}, line {line_number}: {problem}; "
            "fix the row, or set `ragged_rows: drop`"
        )
    corpus.malformed_line_numbers.append(line_number)


def _has_list_column(corpus: ParallelCorpus) -> bool:
    """Whether one side consists of serialized lists, as pandas writes them to CSV."""
    samples = (corpus.sources[:SCHEMA_SAMPLE_ROWS], corpus.targets[:SCHEMA_SAMPLE_ROWS])
    return any(
        2 * sum(bool(LIST_PATTERN.fullmatch(text)) for text in texts) > len(texts)
        for texts in samples
    )


def _reject_lists(corpus: ParallelCorpus, config: CorpusFileConfig) -> None:
    """A list may hold tokens, sentences or alternative translations, so none is guessed."""
    for line_number, source, target in zip(
        corpus.line_numbers, corpus.sources, corpus.targets, strict=True
    ):
        if match := LIST_PATTERN.fullmatch(source) or LIST_PATTERN.fullmatch(target):
            _reject_row(corpus, line_number, f"a list, expected a text: {match[0][:40]}", config)


def _merge_verse_ranges(corpus: ParallelCorpus) -> ParallelCorpus:
    """Merge each row that has `RANGE_MARKER` on a side into the previous row."""
    if not any(RANGE_MARKER in text for text in chain(corpus.sources, corpus.targets)):
        return corpus
    start_indices = [
        index
        for index, (source, target) in enumerate(zip(corpus.sources, corpus.targets, strict=True))
        if index == 0 or RANGE_MARKER not in (source.strip(), target.strip())
    ]
    spans = list(zip(start_indices, [*start_indices[1:], len(corpus.line_numbers)], strict=True))

    line_numbers, tags = list(corpus.line_numbers), list(corpus.tags)
    sources, targets = list(corpus.sources), list(corpus.targets)

    def join_verses(texts: list[str]) -> str:
        if not all(map(str.strip, texts)):
            return ""  # a verse is missing, so the rest does not translate the other side
        return " ".join(text for text in texts if text.strip() != RANGE_MARKER)

    return replace(
        corpus,
        line_numbers=CompressedList(line_numbers[index] for index in start_indices),
        tags=CompressedList(tags[index] for index in start_indices),
        sources=CompressedList(join_verses(sources[start:end]) for start, end in spans),
        targets=CompressedList(join_verses(targets[start:end]) for start, end in spans),
    )
