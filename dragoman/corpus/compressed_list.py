"""A list for the rows of a corpus, in about a fifth of the memory of Python objects."""

import marshal
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import eq
from typing import Any, TypeVar

import pyarrow as pa

BLOCK_SIZE = 2**15

Item = TypeVar("Item", str, int)


class CompressedList(Sequence[Item]):
    """An append-only list that compresses each full block. Iteration is fast, indexing is slow."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._blocks: list[tuple[bytes, int]] = []  # each with its uncompressed size
        self._tail: list[Item] = []
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        self._tail.append(item)
        if len(self._tail) == BLOCK_SIZE:
            serialized = marshal.dumps(self._tail)  # unlike Arrow, it accepts lone surrogates
            self._blocks.append((pa.compress(serialized, "zstd", asbytes=True), len(serialized)))
            self._tail = []

    def __iter__(self) -> Iterator[Item]:
        blocks = (marshal.loads(pa.decompress(*block, "zstd")) for block in self._blocks)
        return chain(chain.from_iterable(blocks), self._tail)

    def __len__(self) -> int:
        return len(self._blocks) * BLOCK_SIZE + len(self._tail)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(islice(self, *index.indices(len(self))))
        return next(islice(self, range(len(self))[index], None))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, self, other))
