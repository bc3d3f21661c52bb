"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, BinaryIO

from python_calamine import CalamineWorkbook

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.table import SCHEMA_SAMPLE_ROWS, Row, Table, format_cell
from dragoman.runtime.errors import DragomanError

SheetValues = Iterable[Sequence[Any]]  # one sequence of values for each row, from cell A1

# calamine is fast, but allocates 32 bytes for every cell of a sheet's bounding range, which one
# stray cell can make huge. Above this cell count, an XLSX workbook is streamed with openpyxl.
MAX_DENSE_CELL_COUNT = 4_000_000
DIMENSION_PATTERN = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,7})"')


def open_spreadsheet_table(file: CorpusFile, sheet_name: str | None) -> Table:
    return Table("spreadsheet", _iter_workbook_rows(file, sheet_name))


def _iter_workbook_rows(file: CorpusFile, sheet_name: str | None) -> Iterator[Row]:
    with file.open_seekable() as stream:
        cell_count = 0
        if zipfile.is_zipfile(stream):
            with zipfile.ZipFile(stream) as archive:
                file.validate_size(sum(entry.file_size for entry in archive.infolist()))
                cell_count = sum(_read_range_size(archive, name) for name in archive.namelist())
        stream.seek(0)
        is_dense = cell_count <= MAX_DENSE_CELL_COUNT
        sheets = _open_dense_sheets(stream) if is_dense else _open_streamed_sheets(stream)
        candidates = [
            rows
            for name, values in sheets.items()
            if sheet_name is None or name.casefold() == sheet_name.casefold()
            if (rows := _convert_to_rows(values))
        ]
        if len(candidates) != 1:
            raise DragomanError(
                f"{file.name}: set `sheet` to the one with source and target columns, "
                f"one of: {', '.join(sheets)}"
            )
        yield from candidates[0]


def _read_range_size(archive: zipfile.ZipFile, member: str) -> int:
    """The cell count of the range that an XLSX worksheet declares; 0 for other members."""
    if not member.startswith("xl/worksheets/"):
        return 0
    with archive.open(member) as stream:
        dimension = DIMENSION_PATTERN.search(stream.read(4096))
    if not dimension:
        return 0
    column_count = sum(
        (letter - ord("@")) * 26**power for power, letter in enumerate(reversed(dimension[1]))
    )
    return column_count * int(dimension[2])


def _open_dense_sheets(stream: BinaryIO) -> dict[str, SheetValues]:
    workbook = CalamineWorkbook.from_filelike(stream)

    def iter_values(name: str) -> Iterator[Sequence[Any]]:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.start:
            leading_cells: list[Any] = [""] * sheet.start[1]  # `iter_rows` omits these
            yield from (leading_cells + values for values in sheet.iter_rows())

    return {name: iter_values(name) for name in workbook.sheet_names}


def _open_streamed_sheets(stream: BinaryIO) -> dict[str, SheetValues]:
    from openpyxl import load_workbook  # slow to import, and seldom needed
    from openpyxl.utils.escape import unescape

    def iter_values(sheet: Any) -> Iterator[Sequence[Any]]:
        sheet.reset_dimensions()  # otherwise each row is padded to the bounding range
        for values in sheet.iter_rows(values_only=True):
            yield [unescape(value) if isinstance(value, str) else value for value in values]

    workbook = load_workbook(stream, read_only=True, data_only=True)
    return {sheet.title: iter_values(sheet) for sheet in workbook.worksheets}


def _convert_to_rows(sheet: SheetValues) -> Iterator[Row] | None:
    """The non-empty rows, all of one length. None if no row has two cells with text."""
    rows = (
        (row_number, list(map(format_cell, values)))
        for row_number, values in enumerate(sheet, 1)
        if values and values.count("") + values.count(None) < len(values)
    )
    sample = list(islice(rows, SCHEMA_SAMPLE_ROWS))
    positions = ([i for i, cell in enumerate(cells, 1) if cell.strip()] for _, cells in sample)
    column_count = max((nonblank[-1] for nonblank in positions if len(nonblank) > 1), default=0)
    if not column_count:
        return None
    return (
        (row_number, cells[:column_count] + [""] * (column_count - len(cells)))
        for row_number, cells in chain(sample, rows)
    )
