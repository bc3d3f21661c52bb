"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

FORMULA_PREFIX_PATTERN = r"^([=+\-@\t\r])"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table`, prefixing an apostrophe to cells that a spreadsheet would run as formulas."""
    text_columns = table.select_dtypes(exclude=["number", "bool"]).astype("str")
    escaped_columns = {
        str(name): column.str.replace(FORMULA_PREFIX_PATTERN, r"'\1", regex=True)
        for name, column in text_columns.items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    # Without a byte order mark, Excel decodes UTF-8 as a legacy encoding.
    table.assign(**escaped_columns).to_csv(
        path, index=False, encoding="utf-8-sig", lineterminator="\n"
    )


def write_dropped_pairs(pairs: pd.DataFrame, path: Path) -> None:
    write_csv(pairs[["reason", "file", "line", "source", "target"]], path)
