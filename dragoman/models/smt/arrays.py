"""Operations on flat arrays that the modules of this package share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

PADDING = -1  # after the last word id of a phrase
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def expand_ranges(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the concatenated ranges, and the index of the range that each element is from."""
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    shifts = starts - (lengths.cumsum() - lengths)
    return np.arange(len(range_indices)) + shifts[range_indices], range_indices


def gather_phrases(ids: Array, starts: Array, lengths: Array | int, width: int) -> Array:
    """Return the slices of `ids` as the padded rows of a matrix [len(starts), width]."""
    columns = np.arange(width)
    rows = ids.take(starts[:, None] + columns, mode="clip")
    return np.where(columns < np.reshape(lengths, (-1, 1)), rows, PADDING)


def hash_rows(rows: Array) -> Array:
    """Return a 64-bit hash of each row of word ids."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        hashes = (hashes + (column + 2).astype(np.uint64)) * HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def find_keys(sorted_keys: Array, keys: Array) -> tuple[Array, Array]:
    """Return the index of each key in the non-empty `sorted_keys`, and whether it is there."""
    indices = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    return indices, sorted_keys[indices] == keys


def select_top(groups: Array, scores: Array, count: int) -> Array:
    """Return the indices of each group's `count` highest scores, by group and then by rank."""
    order = np.lexsort((-scores, groups))
    sorted_groups = groups[order]
    return order[np.arange(len(order)) - sorted_groups.searchsorted(sorted_groups) < count]
