"""Clipped n-gram matches of many sentence pairs at once, in NumPy."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

IntArray = NDArray[np.int64]


def count_character_matches(
    hypotheses: Sequence[str], references: Sequence[str], max_order: int
) -> IntArray:
    """Return `count_ngram_matches` of the characters other than whitespace."""
    texts = ["".join(text.split()) for text in chain(hypotheses, references)]
    code_points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    return count_ngram_matches(code_points.astype(np.int64), list(map(len, texts)), max_order)


def count_word_matches(
    hypotheses: Sequence[Sequence[str]], references: Sequence[Sequence[str]], max_order: int
) -> IntArray:
    """Return `count_ngram_matches` of tokenized sentences."""
    sentences, vocabulary = [*hypotheses, *references], dict[str, int]()
    word_ids = [vocabulary.setdefault(word, len(vocabulary)) for word in chain(*sentences)]
    return count_ngram_matches(np.array(word_ids, np.int64), list(map(len, sentences)), max_order)


def count_ngram_matches(token_ids: IntArray, lengths: list[int], max_order: int) -> IntArray:
    """Return [pair, order, 3]: the hypothesis's n-grams, the reference's, and the clipped matches.

    `token_ids` concatenates all hypotheses and then all references, whose `lengths` are given.
    """
    pair_count, vocabulary_size = len(lengths) // 2, token_ids.max(initial=0) + 1
    is_reference, pair_indices = np.divmod(np.repeat(np.arange(len(lengths)), lengths), pair_count)
    ends, starts = np.repeat(np.cumsum(lengths), lengths), np.arange(len(token_ids))
    counts = np.zeros((pair_count, max_order, 3), np.int64)
    ngram_ids = pair_indices  # equal only for equal n-grams of the same pair
    for offset in range(max_order):
        fits = starts + offset < ends[starts]
        starts = starts[fits]
        ngram_ids, keys = pd.factorize(
            ngram_ids[fits] * vocabulary_size + token_ids[starts + offset]
        )
        side_counts = np.bincount(2 * ngram_ids + is_reference[starts], minlength=2 * len(keys))
        ngram_pairs = np.zeros(len(keys), np.int64)
        ngram_pairs[ngram_ids] = pair_indices[starts]
        matches = np.minimum(side_counts[::2], side_counts[1::2])
        counts[:, offset, :2] = np.maximum(np.reshape(lengths, (2, -1)).T - offset, 0)
        counts[:, offset, 2] = np.bincount(ngram_pairs, matches, pair_count)
    return counts
