"""Corpora with one file for each side: line-aligned text, and the SGML of WMT's test sets."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest
from xml.sax.saxutils import unescape

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.formats.delimited import QUOTED_CELL_PATTERN
from dragoman.corpus.table import Row, Table
from dragoman.runtime.errors import DragomanError

SegmentKey = tuple[str, str]  # docid, and the id of the segment

LINES_FORMAT_NAME = "line-aligned text"
QUOTING_SAMPLE_LINES = 2000

# SGM files are not well-formed XML: they hold bare `&` and `<`, and unquoted attributes.
SGM_PATTERN = re.compile(
    r"""<doc\b[^<>]*?\bdocid\s*=\s*["']?(?P<docid>[^"'\s>]*)"""
    r"""|<seg\b(?:[^<>]*?\bid\s*=\s*["']?(?P<id>[^"'\s>]*))?[^<>]*>"""
    r"(?P<text>.*?)(?:(?P<end></seg>)|(?=<seg\b)|\Z)",
    re.IGNORECASE | re.DOTALL,
)
SGM_ENTITIES = {"&quot;": '"', "&apos;": "'"}


def open_lines_table(files: list[CorpusFile], is_quoted: bool | None) -> Table:
    return Table(LINES_FORMAT_NAME, _iter_line_pairs(files, is_quoted))


def _iter_texts(file: CorpusFile, is_quoted: bool | None) -> Iterator[str]:
    """The lines, without the CSV quoting that a spreadsheet adds when it saves one column."""
    if is_quoted is None:
        is_quoted = _detect_quoting(list(islice(file.iter_lines(), QUOTING_SAMPLE_LINES)))
    if not is_quoted:
        return file.iter_lines()
    return (
        line[1:-1].replace('""', '"') if QUOTED_CELL_PATTERN.fullmatch(line) else line
        for line in file.iter_lines()
    )


def _detect_quoting(lines: list[str]) -> bool:
    """A spreadsheet quotes exactly the lines with a quote, which it doubles, or with a comma."""
    quoted_lines = [line for line in lines if '"' in line]
    if not all(map(QUOTED_CELL_PATTERN.fullmatch, quoted_lines)):
        return False
    return any('"' in line[1:-1] for line in quoted_lines) or (
        len(quoted_lines) > 1 and quoted_lines == [line for line in lines if "," in line]
    )


def _iter_line_pairs(files: list[CorpusFile], is_quoted: bool | None) -> Iterator[Row]:
    """Pair each line of the first file with that line of each other file."""
    aligned_lines = zip_longest(*(_iter_texts(file, is_quoted) for file in files))
    for line_number, lines in enumerate(aligned_lines, 1):
        if None not in lines:
            for target in lines[1:]:
                yield line_number, (lines[0], target)
        elif "".join(filter(None, lines)).strip():  # extra blank lines at the end are harmless
            has_ended = [line is None for line in lines]
            source_file, target_file = files[0], files[has_ended.index(not has_ended[0])]
            source_count, target_count = (
                sum(1 for _ in file.iter_lines()) for file in (source_file, target_file)
            )
            raise DragomanError(
                f"{source_file.name} has {source_count:,} lines but {target_file.name} has "
                f"{target_count:,}; line-aligned files must have equal line counts"
            )


def open_sgm_table(source_file: CorpusFile, target_files: list[CorpusFile]) -> Table:
    """Pair the segments by docid and id. Each reference of a segment gives one pair."""
    sources, targets_by_file = _parse_sgm(source_file), list(map(_parse_sgm, target_files))
    for target_file, targets in zip(target_files, targets_by_file, strict=True):
        if unmatched_keys := sources.keys() ^ targets.keys():
            docid, segment_id = min(unmatched_keys)
            raise DragomanError(
                f"segment {segment_id} of document {docid!r} is in only one of the SGM files "
                f"{source_file.name} and {target_file.name}"
            )
    rows = (
        (line_number, (source, target))
        for key, segments in sources.items()
        for line_number, source in segments
        for targets in targets_by_file
        for _, target in targets[key]
    )
    return Table("SGM", rows, column_names=[])


def _parse_sgm(file: CorpusFile) -> dict[SegmentKey, list[tuple[int, str]]]:
    """The line number and text of each segment."""
    content = "\n".join(file.iter_lines())
    segments = defaultdict(list)
    docid, line_number, offset = "", 1, 0
    document_ids: set[str] = set()
    for match in SGM_PATTERN.finditer(content):
        line_number += content.count("\n", offset, match.start())
        offset = match.start()
        if match["docid"] is not None:
            docid, document_ids = match["docid"], set()
            continue
        if not match["end"] or not match["id"] or match["id"] in document_ids:
            raise DragomanError(
                f"{file.name}, line {line_number}: an SGM <seg> needs a closing tag "
                "and an id that is unique in its document"
            )
        document_ids.add(match["id"])
        segments[docid, match["id"]].append((line_number, unescape(match["text"], SGM_ENTITIES)))
    return segments
