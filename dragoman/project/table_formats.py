"""Tables of text and scores as Markdown, LaTeX or CSV. Text is escaped for each format."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dragoman.corpus.csv_export import FORMULA_PREFIX_PATTERN

# An underscore between two letters or digits is literal in Markdown.
MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    # After the `\\` of the previous row, these two would be parsed as its argument.
    | {"[": "{[}", "*": "{*}"}
)


class Score(NamedTuple):
    mean: float
    standard_deviation: float | None  # None for a single run
    decimal_count: int

    def __str__(self) -> str:
        values = [value for value in self[:2] if value is not None]
        return " ± ".join(f"{value:.{self.decimal_count}f}" for value in values)


class Table(NamedTuple):
    text_columns: list[str]
    score_columns: list[str]
    rows: list[dict[str, str | Score]]  # by column; an absent cell is empty

    def list_text_rows(self) -> list[list[str]]:
        """Return the header and the rows."""
        columns = self.text_columns + self.score_columns
        return [columns, *([str(row.get(column, "")) for column in columns] for row in self.rows)]


def escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))


def format_markdown(table: Table) -> str:
    header, *rows = _align_cells(table, escape_markdown)
    rule = [
        "-" * (len(cell) - 1) + ("-" if index < len(table.text_columns) else ":")
        for index, cell in enumerate(header)
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))


def format_latex(table: Table) -> str:
    aligned = _align_cells(table, lambda text: " ".join(text.split()).translate(LATEX_ESCAPES))
    header, *rows = (" & ".join(cells) + r" \\" for cells in aligned)
    alignment = "l" * len(table.text_columns) + "r" * len(table.score_columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, "\\end{tabular}\n"])


def format_csv(table: Table) -> str:
    """Each score is two numeric columns: its mean, and its standard deviation (`sd`)."""

    def escape_cells(cells: Sequence[object]) -> list[str]:
        return [re.sub(FORMULA_PREFIX_PATTERN, r"'\1", str(cell)) for cell in cells]

    writer = csv.writer(output := io.StringIO(), lineterminator="\n")
    score_header = [name for column in table.score_columns for name in (column, f"{column} sd")]
    writer.writerow(escape_cells(table.text_columns + score_header))
    for row in table.rows:
        cells = escape_cells([row.get(column, "") for column in table.text_columns])
        for column in table.score_columns:
            values = score[:2] if isinstance(score := row.get(column), Score) else (None, None)
            cells += ["" if value is None else str(round(value, 4)) for value in values]
        writer.writerow(cells)
    return output.getvalue()


def _align_cells(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [list(map(escape, cells)) for cells in table.list_text_rows()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            cell.ljust(width) if index < len(table.text_columns) else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        for cells in rows
    ]


FORMATTERS = {"markdown": format_markdown, "latex": format_latex, "csv": format_csv}
