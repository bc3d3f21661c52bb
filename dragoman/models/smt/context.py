"""How the neighbors of a source word change the probabilities of its translations."""

from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from dragoman.models.smt.arrays import PADDING, Array, find_keys, hash_rows
from dragoman.models.smt.tokenization import extract_letters

# A context is a source word with one of these properties of a neighbor.
CONTEXT_FEATURES = {
    "previous_word": 0.1,
    "next_word": 0.1,
    "previous_suffix": 0.4,
    "next_suffix": 0.3,
}
SUFFIX_LENGTH = 2  # approximates the part of speech
MIN_CONTEXT_COUNT, MIN_LINK_COUNT = 2, 0.05
PRIOR_COUNT = 4.0  # the weight of a word's probabilities in those of its context


@dataclass(frozen=True)
class ContextTable:
    """Each array of keys is sorted and ends with a sentinel, so it is never empty."""

    context_hashes: Array
    context_counts: Array
    link_keys: Array  # context index << 32 | target word id
    link_counts: Array
    word_keys: Array  # source word id << 32 | target word id
    word_probabilities: Array  # regardless of the context

    def compute_probability_changes(
        self, hashes: Array, source_ids: Array, tokens: Array, target_ids: Array
    ) -> Array:
        """Return P(target | context) - P(target | source word) as [context features, pairs].

        `hashes` is the result of `hash_contexts`. A pair is an element of `tokens`, which
        indexes `source_ids`, and one of `target_ids`.
        """
        word_keys = source_ids[tokens] << 32 | target_ids
        probabilities = _look_up_values(self.word_keys, self.word_probabilities, word_keys)
        indices, is_found = find_keys(self.context_hashes, hashes)
        counts = (self.context_counts[indices] * is_found)[:, tokens]
        rows, pairs = found = np.nonzero(counts)
        link_keys = indices[rows, tokens[pairs]] << 32 | target_ids[pairs]
        link_counts = np.zeros(counts.shape, np.float32)
        link_counts[found] = _look_up_values(self.link_keys, self.link_counts, link_keys)
        return (link_counts - counts * probabilities) / (counts + PRIOR_COUNT)


def hash_suffixes(words: Sequence[str]) -> Array:
    suffixes = (extract_letters(word)[-SUFFIX_LENGTH:] for word in words)
    return np.array([crc32(suffix.encode()) for suffix in suffixes], np.int64)


def hash_contexts(source_ids: Array, suffix_hashes: Array, lengths: Array) -> Array:
    """Return [context features, tokens] for concatenated sentences of the given `lengths`."""
    sentences = np.repeat(np.arange(len(lengths)), lengths)
    hashes: list[Array] = []
    for values in (source_ids, suffix_hashes):
        for shift in (1, -1):
            indices = np.arange(len(sentences)) - shift
            has_neighbor = np.append(sentences, PADDING)[indices] == sentences
            neighbors = np.where(has_neighbor, values.take(indices, mode="clip"), PADDING)
            feature_indices = np.full(len(sentences), len(hashes))
            hashes.append(hash_rows(np.stack([feature_indices, source_ids, neighbors], axis=1)))
    return np.stack(hashes)


def build_context_table(
    hashes: Array,
    links: tuple[Array, Array, Array],
    word_probabilities: tuple[Array, Array, Array],
) -> ContextTable:
    """`links` has source token indices, target word ids and posteriors.

    `word_probabilities` has source word ids, target word ids and probabilities.
    """
    tokens, target_ids, posteriors = links
    context_hashes, context_counts = _sum_by_key(hashes.ravel(), None, MIN_CONTEXT_COUNT)
    indices, is_found = (array[:, tokens] for array in find_keys(context_hashes, hashes))
    link_keys = (indices << 32 | target_ids)[is_found]
    link_weights = np.broadcast_to(posteriors, is_found.shape)[is_found]
    source_ids, target_ids, probabilities = word_probabilities
    return ContextTable(
        context_hashes,
        context_counts,
        *_sum_by_key(link_keys, link_weights, MIN_LINK_COUNT),
        *_sum_by_key(source_ids.astype(np.int64) << 32 | target_ids, probabilities, 0),
    )


def _sum_by_key(keys: Array, weights: Array | None, min_sum: float) -> tuple[Array, Array]:
    unique_keys, inverse = np.unique(keys, return_inverse=True)
    sums = np.bincount(inverse, weights).astype(np.float32)
    is_kept, sentinel = sums >= min_sum, np.array(np.iinfo(keys.dtype).max, keys.dtype)
    return np.append(unique_keys[is_kept], sentinel), np.append(sums[is_kept], np.float32(0))


def _look_up_values(sorted_keys: Array, values: Array, keys: Array) -> Array:
    indices, is_found = find_keys(sorted_keys, keys)
    return values[indices] * is_found
