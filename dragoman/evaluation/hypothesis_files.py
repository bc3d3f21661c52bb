"""Reading an external system's output: plain text with one line for each row of a held-out set."""

from pathlib import Path

from dragoman.corpus.archives import ENCODING_HINT, CorpusFile
from dragoman.corpus.formats.aligned import open_lines_table
from dragoman.runtime.errors import DragomanError


def read_hypothesis_lines(path: Path) -> list[str]:
    """Read `path` exactly as a line-aligned reference file is read."""
    if not path.is_file():
        raise DragomanError(f"{path} is not a file")
    try:
        table = open_lines_table([CorpusFile(path)] * 2, is_quoted=None)
        return [cells[0] for _, cells in table.rows]
    except DragomanError as error:
        raise DragomanError(
            str(error).replace(ENCODING_HINT, "save the file as plain text in UTF-8")
        ) from None


def validate_line_count(lines: list[str], path: Path | str, row_count: int, set_name: str) -> None:
    """Raise unless `lines` has `row_count` lines, followed only by blank ones."""
    if len(lines) < row_count or any(map(str.strip, lines[row_count:])):
        raise DragomanError(
            f"{path} has {len(lines):,} lines but the set {set_name!r} has {row_count:,} rows; "
            "a hypothesis file needs one line for each row, in the same order"
        )
