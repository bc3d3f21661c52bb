"""CSV, TSV and similar text: detecting the separator and the quoting, and splitting rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import indexOf
from typing import Any

from dragoman.corpus.archives import MAX_LINE_LENGTH, CorpusFile
from dragoman.corpus.compressed_list import CompressedList
from dragoman.corpus.table import SCHEMA_SAMPLE_ROWS, Row, Table
from dragoman.runtime.errors import DragomanError

# Sentences contain commas and semicolons, so files separated by them must quote their cells.
PUNCTUATION_SEPARATORS = (";", ",")
UNQUOTED_SEPARATORS = ("\t", "|||", "|")
QUOTED_CELL_PATTERN = re.compile(r'"(?:[^"]|"")*+"')
SEPARATOR_DECLARATION_PATTERN = re.compile(r'"?sep=(.)"?', re.IGNORECASE)  # Excel's first line


def open_delimited_table(
    file: CorpusFile, separator: str | None, is_quoted: bool | None, max_rows: int | None
) -> Table:
    """Open the table, detecting `separator` and `is_quoted` if they are None."""
    remaining_lines = file.iter_lines()
    lines = _read_lookahead(remaining_lines, max_rows)
    if lines and (declaration := SEPARATOR_DECLARATION_PATTERN.fullmatch(lines[0])):
        separator = separator or declaration[1]
        lines = CompressedList(chain([""], islice(lines, 1, None)))
    separator = separator or _detect_separator(file.name, lines)
    if is_quoted is None:
        is_quoted = separator in PUNCTUATION_SEPARATORS or _detect_quoting(lines, separator)
    all_lines = chain(lines, remaining_lines)
    rows: Iterator[Row]
    if is_quoted and len(separator) == 1:
        rows = _iter_quoted_rows(file.name, all_lines, separator)
    else:
        rows = enumerate((line.split(separator) for line in all_lines), 1)
    return Table(f"text separated by {separator!r}", rows)


def _read_lookahead(lines: Iterator[str], max_rows: int | None) -> Sequence[str]:
    """The lines used for detection. The only quoted cell of a TSV may be in the last row."""
    if max_rows is None:
        return CompressedList(lines)
    lookahead = list(islice(lines, max_rows + SCHEMA_SAMPLE_ROWS))
    if sum(line.count('"') for line in lookahead) % 2:  # complete a multi-line cell
        for line in islice(lines, SCHEMA_SAMPLE_ROWS):
            lookahead.append(line)
            if line.count('"') % 2:
                break
    return lookahead


def _create_csv_reader(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    csv.field_size_limit(MAX_LINE_LENGTH)
    terminated_lines = (f"{line}\n" for line in lines)
    return csv.reader(terminated_lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _iter_quoted_rows(file_name: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader, line_number = _create_csv_reader(lines, separator), 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error:
        raise DragomanError(
            f"{file_name}, line {line_number}: unterminated quoted cell; "
            "double the quotes inside cells, or set `quotes: false` if all quotes are literal"
        ) from None


def _detect_separator(file_name: str, lines: Sequence[str]) -> str:
    sample = list(islice(filter(str.strip, lines), SCHEMA_SAMPLE_ROWS))
    unquoted_sample = [QUOTED_CELL_PATTERN.sub("", line) for line in sample]
    for separator in UNQUOTED_SEPARATORS:
        if 2 * sum(separator in line for line in unquoted_sample) > len(sample):
            return separator

    scores = {
        separator: _score_separator(sample, separator)
        for separator in ("\t", *PUNCTUATION_SEPARATORS)
    }
    best_separator = max(scores, key=scores.__getitem__)
    consistency, unspaced_count = scores[best_separator]
    if sample and consistency < (0.25 if 4 * unspaced_count > len(sample) else 0.9):
        raise DragomanError(
            f"{file_name}, line {indexOf(lines, sample[0]) + 1}: only one column found; "
            "add the line-aligned file of its translations (the references), or set `separator`"
        )
    return best_separator


def _score_separator(lines: list[str], separator: str) -> tuple[float, int]:
    """Return the fraction of rows with the most common cell count above 1, and the number of
    separators that no space follows, as one would in prose."""
    if separator in UNQUOTED_SEPARATORS:
        cell_counts = [line.count(separator) + 1 for line in lines]
    else:
        cell_counts = list(map(len, _create_csv_reader(lines, separator, strict=False)))
    frequencies = Counter(cell_count for cell_count in cell_counts if cell_count > 1)
    unspaced_count = sum(line.count(separator) - line.count(f"{separator} ") for line in lines)
    return max(frequencies.values(), default=0) / max(1, len(cell_counts)), unspaced_count


def _detect_quoting(lines: Sequence[str], separator: str) -> bool:
    """Whether the quotes of a TSV are CSV syntax, as a spreadsheet writes it, or literal text."""
    lines_with_quotes = CompressedList(line for line in lines if '"' in line)
    if len(separator) > 1 or not lines_with_quotes:
        return False
    has_multiline_cell = False
    try:
        for cell in chain.from_iterable(_create_csv_reader(lines, separator)):
            if "\n" in cell:
                if separator in cell:
                    return False  # an unmatched quote has merged rows
                has_multiline_cell = True
    except csv.Error:
        return False
    if has_multiline_cell:
        return True
    masked_cells = chain.from_iterable(
        QUOTED_CELL_PATTERN.sub("\0", line).split(separator) for line in lines_with_quotes
    )
    if any(cell != "\0" and ("\0" in cell or '"' in cell) for cell in masked_cells):
        return False  # a spreadsheet leaves no quote in an unquoted cell
    # Spreadsheets quote either all text cells, or only those with special characters.
    quoted_cells = CompressedList(
        cell[1:-1] for line in lines_with_quotes for cell in QUOTED_CELL_PATTERN.findall(line)
    )
    if any('"' in cell or separator in cell for cell in quoted_cells):
        return True
    unquoted_texts = CompressedList(QUOTED_CELL_PATTERN.sub("", line) for line in lines)
    return not any(map(str.isalpha, chain.from_iterable(unquoted_texts))) or (
        all("," in cell for cell in quoted_cells)
        and not any("," in text for text in unquoted_texts)
    )
