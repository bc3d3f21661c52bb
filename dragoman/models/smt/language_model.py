"""An interpolated Kneser-Ney n-gram language model, stored as an automaton with back-off arcs."""

from dataclasses import dataclass

import numpy as np

from dragoman.models.smt.arrays import Array, expand_ranges, find_keys
from dragoman.text.token_arrays import TokenArray

BOS_ID, EOS_ID, UNKNOWN_ID = range(3)  # the first entries of the target vocabulary
ROOT = 0  # the node of the empty n-gram
UNIGRAM_PSEUDO_COUNT = 0.5


@dataclass(frozen=True)
class LanguageModel:
    """Each array has one element for each node, which is an n-gram. Node 1 + i is the word i."""

    keys: Array  # prefix node * vocabulary size + last word id, in ascending order
    log_probs: Array  # of the last word, given the prefix
    log_backoffs: Array
    suffixes: Array  # the node without the first word
    states: Array  # the longest suffix, possibly the whole n-gram, that is a known context
    constants: Array  # the vocabulary size and the initial state

    def get_initial_state(self) -> int:
        return int(self.constants[1])

    def score_words(self, states: Array, word_ids: Array) -> tuple[Array, Array]:
        """Return each word's log-probability in its state, and the next state."""
        nodes, log_probs = word_ids + 1, np.zeros(len(states), np.float32)
        pending = np.flatnonzero(states != ROOT)
        contexts = states[pending]
        while len(pending):
            keys = contexts.astype(np.int64) * self.constants[0] + word_ids[pending]
            indices, is_found = find_keys(self.keys, keys)
            nodes[pending[is_found]] = indices[is_found]
            pending, contexts = pending[~is_found], contexts[~is_found]
            log_probs[pending] += self.log_backoffs[contexts]
            contexts = self.suffixes[contexts]
            pending, contexts = pending[contexts != ROOT], contexts[contexts != ROOT]
        return log_probs + self.log_probs[nodes], self.states[nodes]

    def score_phrases(self, states: Array, phrases: Array) -> tuple[Array, Array]:
        """Like `score_words`, for the padded rows of `phrases`."""
        states, totals = states.copy(), np.zeros(len(states), np.float32)
        rows = np.arange(len(states))
        for column in phrases.T:
            rows = rows[column[rows] >= 0]
            if not len(rows):
                break
            log_probs, states[rows] = self.score_words(states[rows], column[rows])
            totals[rows] += log_probs
        return totals, states


def train_language_model(
    sentences: TokenArray, vocabulary_size: int, order: int, discount: float | None = None
) -> LanguageModel:
    """By default each order's discount is estimated from its counts (Ney et al., 1994)."""
    # Each sentence gets `order - 1` BOS and one EOS.
    positions, sentence_indices = expand_ranges(0 * sentences.lengths, sentences.lengths + order)
    ids = np.where(positions < order - 1, BOS_ID, EOS_ID)
    is_word = (positions >= order - 1) & (
        positions < sentences.lengths[sentence_indices] + order - 1
    )
    ids[is_word] = sentences.ids

    keys, suffixes = [np.arange(-1, vocabulary_size)], [np.full(vocabulary_size + 1, ROOT)]
    bounds, nodes = [1, vocabulary_size + 1], ids + 1  # the n-gram that ends at each position
    for length in range(2, order + 1):
        if length == order:
            initial_state = nodes[order - 2]
        ends = np.flatnonzero(positions >= length - 1)
        unique_keys, first, inverse = np.unique(
            nodes[ends - 1] * vocabulary_size + ids[ends], return_index=True, return_inverse=True
        )
        keys.append(unique_keys)
        suffixes.append(nodes[ends[first]])
        nodes[ends] = bounds[-1] + inverse
        bounds.append(bounds[-1] + len(unique_keys))
    all_keys, all_suffixes, node_count = np.concatenate(keys), np.concatenate(suffixes), bounds[-1]
    prefixes, last_ids = np.divmod(all_keys, vocabulary_size)

    # The highest order counts occurrences; a lower one counts distinct preceding words.
    counts = np.bincount(nodes[positions >= order - 1], minlength=node_count)
    counts += np.bincount(all_suffixes[last_ids != BOS_ID], minlength=node_count)
    probabilities, backoffs, states = (
        np.ones(node_count),
        np.ones(node_count),
        np.arange(node_count),
    )
    unigram_counts = counts[1 : bounds[1]] + UNIGRAM_PSEUDO_COUNT
    probabilities[1 : bounds[1]] = unigram_counts / unigram_counts.sum()
    is_context = np.bincount(prefixes[1:], minlength=node_count) > 0
    for length in range(1, order + 1):
        level = slice(bounds[length - 1], bounds[length])
        states[level] = np.where(is_context[level], states[level], states[all_suffixes[level]])
        if length == 1:
            continue
        once, twice = ((counts[level] == count).sum() + 1 for count in (1, 2))
        discounts = (discount or once / (once + 2 * twice)) * (counts[level] > 0)
        contexts = prefixes[level]
        totals = np.bincount(contexts, counts[level])[contexts]
        backoffs[contexts] = np.bincount(contexts, discounts)[contexts] / totals
        probabilities[level] = (counts[level] - discounts) / totals
        probabilities[level] += backoffs[contexts] * probabilities[all_suffixes[level]]
    return LanguageModel(
        all_keys,
        np.log(probabilities).astype(np.float32),
        np.log(backoffs).astype(np.float32),
        all_suffixes.astype(np.int32),
        states.astype(np.int32),
        np.array([vocabulary_size, initial_state]),
    )
