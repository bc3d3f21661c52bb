"""Operations on a DataFrame of pairs that never hold a second copy of all its text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

CHUNK_SIZE = 20_000  # rows

Rows = TypeVar("Rows", pd.DataFrame, "pd.Series[Any]")


def iter_chunks(rows: Rows) -> Iterator[Rows]:
    """Yield consecutive views of `rows`; one, if it is empty."""
    for start in range(0, max(1, len(rows)), CHUNK_SIZE):
        yield rows.iloc[start : start + CHUNK_SIZE]


def hash_texts(texts: "pd.Series[str]") -> NDArray[np.uint64]:
    """The hashes are stored with every trained model, so this function must never change."""
    hashes = (
        pd.util.hash_array(chunk.to_numpy(object), categorize=False) for chunk in iter_chunks(texts)
    )
    return np.concatenate(list(hashes), dtype=np.uint64)


def release_memory() -> None:
    """Return Arrow's freed memory to the system: NumPy, with another allocator, cannot reuse it."""
    pa.default_memory_pool().release_unused()


def combine_chunks(frame: pd.DataFrame) -> pd.DataFrame:
    """Make each text column contiguous, in place. Otherwise Arrow copies it for every `take`."""
    for name in frame.select_dtypes("str").columns:
        if isinstance(array := pa.array(frame[name]), pa.ChunkedArray):
            frame[name] = pd.array(array.combine_chunks(), dtype="str")
        del array
        release_memory()
    return frame


def pop_rows(frame: pd.DataFrame, mask: Any, columns: list[str]) -> pd.DataFrame:
    """Return `frame.loc[mask, columns]`, deleting each of `columns` from `frame` once copied."""
    selected = pd.DataFrame(index=frame.index[mask])
    for name in columns:
        selected[name] = frame.pop(name).array[np.asarray(mask)]
        release_memory()
    return selected


def read_pairs(path: Path) -> pd.DataFrame:
    """Read a Parquet file one column at a time, to limit the size of Arrow's buffers."""
    columns = (
        combine_chunks(pd.read_parquet(path, columns=[name])) for name in pq.read_schema(path).names
    )
    return pd.concat(columns, axis=1)
