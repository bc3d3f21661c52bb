"""Token ids as flat arrays, which are written once and memory-mapped by training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

IndexArray = NDArray[np.int64]
# Subdirectory of the token directory that holds the model to fine-tune, if any.
INITIAL_MODEL_DIRECTORY = "initial_model"


@dataclass(frozen=True)
class TokenArray:
    """Concatenated sentences: sentence i is `ids[offsets[i]:offsets[i + 1]]`."""

    ids: NDArray[np.int32]
    offsets: IndexArray

    @classmethod
    def from_chunks(cls, chunks: Iterable[Sequence[Sequence[int]]]) -> Self:
        """Concatenate chunks of sentences, holding only one chunk as Python lists at a time."""
        ids, lengths = bytearray(), [np.zeros(1, np.int64)]  # a bytearray grows without a copy
        for sentences in chunks:
            ids += np.fromiter(chain.from_iterable(sentences), np.int32).tobytes()
            lengths.append(np.fromiter(map(len, sentences), np.int64))
        return cls(np.frombuffer(ids, np.int32), np.concatenate(lengths).cumsum())

    @classmethod
    def load(cls, prefix: Path) -> Self:
        return cls(np.load(f"{prefix}.ids.npy", mmap_mode="r"), np.load(f"{prefix}.offsets.npy"))

    def save(self, prefix: Path) -> None:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        np.save(f"{prefix}.ids.npy", self.ids)
        np.save(f"{prefix}.offsets.npy", self.offsets)

    @property
    def lengths(self) -> IndexArray:
        return np.diff(self.offsets)

    def get_token_indices(self, example_indices: IndexArray) -> tuple[IndexArray, IndexArray]:
        """Return the indices in `ids` of the selected sentences' tokens, and their lengths."""
        starts = self.offsets[example_indices]
        lengths = self.offsets[example_indices + 1] - starts
        shifts = starts - (lengths.cumsum() - lengths)
        return np.arange(lengths.sum()) + shifts.repeat(lengths), lengths

    def take(self, example_indices: IndexArray) -> "TokenArray":
        token_indices, lengths = self.get_token_indices(example_indices)
        return TokenArray(np.asarray(self.ids[token_indices]), np.append(0, lengths.cumsum()))


@dataclass(frozen=True)
class TokenPairs:
    source: TokenArray
    target: TokenArray

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(TokenArray.load(directory / "source"), TokenArray.load(directory / "target"))

    def save(self, directory: Path) -> None:
        self.source.save(directory / "source")
        self.target.save(directory / "target")

    def take(self, example_indices: IndexArray) -> "TokenPairs":
        return TokenPairs(self.source.take(example_indices), self.target.take(example_indices))

    def __len__(self) -> int:
        return len(self.source.offsets) - 1
