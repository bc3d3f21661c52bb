"""The common representation of all corpus formats: numbered rows of text cells."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Row = tuple[int, Sequence[str]]  # the line on which a row starts (or its number), and its cells

SCHEMA_SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Table:
    format_name: str  # shown to users
    rows: Iterator[Row]
    column_names: list[str] | None = None  # None if a header, if any, is among the rows
    is_directed: bool = False  # the format defines column 1 as source and column 2 as target
    allows_lists: bool = False  # a value may be a list, which `format_cell` writes as JSON


def format_cell(value: Any) -> str:
    """Convert a typed value of a spreadsheet, JSON or Parquet file to text."""
    match value:
        case str():
            return value
        case None | []:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return "" if value != value else f"{value:.15g}"
        case bytes():
            return value.decode()
        case [str(item)]:
            return item
        case list():
            return json.dumps(list(map(format_cell, value)), ensure_ascii=False)
    return str(value)


def get_nonblank_cells(cells: Iterable[str]) -> list[str]:
    return [text for text in map(str.strip, cells) if text]
