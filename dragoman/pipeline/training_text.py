"""Streaming one side of the training set, in memory that does not grow with the corpus."""

from collections.abc import Iterator
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from dragoman.pipeline.runner import SPLIT_DIRECTORY

BATCH_SIZE = 20_000


def iter_training_batches(side: Literal["source", "target"]) -> Iterator[pa.Array]:
    with pq.ParquetFile(SPLIT_DIRECTORY / "train.parquet") as file:
        for batch in file.iter_batches(BATCH_SIZE, columns=[side]):
            yield batch[side]
