"""Monotone beam search over phrase translations, vectorized across sentences."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from dragoman.models.smt.arrays import PADDING, Array, expand_ranges, gather_phrases, hash_rows
from dragoman.models.smt.context import CONTEXT_FEATURES, hash_contexts, hash_suffixes
from dragoman.models.smt.language_model import EOS_ID, ROOT, UNKNOWN_ID
from dragoman.models.smt.model import FEATURE_INDICES, FEATURES, TABLE_FEATURES, PhraseModel
from dragoman.models.smt.tokenization import (
    SOURCE_PATTERN,
    capitalize_word,
    count_characters,
    find_first_word,
    get_source_key,
    split_tokens,
)

MIN_OPTIONS_PER_SPAN = 4  # the best ones that the search tries; a wider beam tries more
CHARACTER_WEIGHT = 1 / 3  # of a correct character, relative to a correct word


class Derivations(NamedTuple):
    """The final beams. Row `s * beam_size + k` is the hypothesis of rank k for sentence s."""

    scores: Array  # -inf if the sentence has fewer hypotheses
    options: Array  # [rows, steps], the option indices in reverse order, padded


class Lattice:
    """The translation options of a batch of sentences. An option translates a span of tokens."""

    def __init__(self, model: PhraseModel, sources: Sequence[str], tags: Sequence[str]) -> None:
        self.model = model
        sentences = [split_tokens(source, SOURCE_PATTERN) for source in sources]
        self.tokens = list(chain.from_iterable(sentences))
        self.lengths = np.array(list(map(len, sentences)), int)
        self.offsets = self.lengths.cumsum() - self.lengths
        self.token_sentences = np.repeat(np.arange(len(sentences)), self.lengths)
        is_initial = np.zeros(len(self.tokens), bool)
        self.is_capitalized = []
        for offset, tokens in zip(self.offsets, sentences, strict=True):
            index = find_first_word(tokens)
            word = "".join(tokens[index : index + 1])
            self.is_capitalized.append(word != word.lower())
            is_initial[offset + index : offset + min(index + 1, len(tokens))] = True
        self._build_options([tags[index] for index in self.token_sentences.tolist()], is_initial)

    def _build_options(self, token_tags: list[str], is_initial: Array) -> None:
        model, table, tokens = self.model, self.model.table, self.tokens
        keys = list(map(get_source_key, tokens, token_tags))
        matches = {key: model.find_source_word(key) for key in set(keys)}
        source_ids = np.array([matches[key][0] for key in keys], int)
        unmatched = np.array([matches[key][1] for key in keys])
        copy_ids = np.array([model.target_ids.get(t.lower(), UNKNOWN_ID) for t in tokens], int)
        characters = np.array(list(map(count_characters, tokens)), int)
        is_symbol = np.array([not any(map(str.isalpha, token)) for token in tokens], bool)
        is_name = np.array([token != token.lower() for token in tokens], bool) & ~is_initial
        frequencies = table.source_counts.take(source_ids, mode="clip") * (unmatched == 0)

        max_length = int(table.max_source_length[0])
        remaining = (self.offsets + self.lengths)[self.token_sentences] - np.arange(len(tokens))
        span_lengths, span_starts = expand_ranges(0 * remaining + 1, remaining.clip(0, max_length))
        hashes = hash_rows(gather_phrases(source_ids, span_starts, span_lengths, max_length))
        first_rows = table.source_hashes.searchsorted(hashes)
        rows, spans = expand_ranges(
            first_rows, table.source_hashes.searchsorted(hashes, "right") - first_rows
        )
        starts, lengths, targets = span_starts[spans], span_lengths[spans], table.targets[rows]
        is_copy = (lengths == 1) & (targets[:, 0] == copy_ids[starts]) & (targets[:, 1] == PADDING)

        # Every token can be copied, so every sentence has a translation.
        added = np.setdiff1d(np.arange(len(tokens)), starts[is_copy])
        is_added = np.arange(len(rows) + len(added)) >= len(rows)
        self.starts = starts = np.concatenate([starts, added])
        self.span_lengths = np.concatenate([lengths, np.ones(len(added), int)])
        self.targets = np.vstack([targets, gather_phrases(copy_ids, added, 1, targets.shape[1])])
        is_copy = np.concatenate([is_copy, np.ones(len(added), bool)])

        self.features = np.zeros((len(starts), len(FEATURES)), np.float32)
        self.features[: len(rows), : len(TABLE_FEATURES)] = table.features[rows]
        span_tokens = starts[:, None] + np.minimum(
            np.arange(max_length), self.span_lengths[:, None] - 1
        )
        copied_characters = is_copy * characters[starts]
        expected_ngrams = self.features[:, FEATURE_INDICES["expected_ngrams"]]
        for name, values in {
            "characters": is_added * copied_characters,
            "words": is_added,
            "phrases": is_added,
            "unknown_ngrams": expected_ngrams * unmatched[span_tokens].max(1),
            "copies": is_copy,
            "unseen_copies": is_added,
            "unseen_copy_characters": is_added * copied_characters,
            "rare_copy_characters": copied_characters / (1 + frequencies[starts]),
            "capitalized_copy_characters": copied_characters * is_name[starts],
            "symbol_copies": is_copy & is_symbol[starts],
        }.items():
            self.features[:, FEATURE_INDICES[name]] += values
        self._add_context_features(keys, source_ids)
        roots = np.full(len(starts), ROOT)
        self.context_free_log_probs, _ = model.language_model.score_phrases(roots, self.targets)

        # An output id past the vocabulary is a source token, which keeps its letter case.
        self.outputs = self.targets.copy()
        keeps_case = (copy_ids == UNKNOWN_ID) | ~is_initial
        for column in span_tokens.T:
            is_same = (self.targets == copy_ids[column, None]) & keeps_case[column, None]
            self.outputs = np.where(
                is_same, len(model.target_words) + column[:, None], self.outputs
            )

    def _add_context_features(self, keys: list[str], source_ids: Array) -> None:
        model = self.model
        options, columns = np.nonzero(self.targets != PADDING)
        tokens, words = expand_ranges(self.starts[options], self.span_lengths[options])
        # A token's options share many target words, so each pair is looked up once.
        pair_keys = tokens << 32 | self.targets[options, columns][words]
        pair_keys, pairs = np.unique(pair_keys, return_inverse=True)
        target_ids = pair_keys & 0xFFFFFFFF
        hashes = hash_contexts(source_ids, hash_suffixes(keys), self.lengths)
        changes = model.contexts.compute_probability_changes(
            hashes, source_ids, pair_keys >> 32, target_ids
        )
        changes *= 1 + CHARACTER_WEIGHT * model.target_lengths[target_ids]
        options = options[words]
        for name, values in zip(CONTEXT_FEATURES, changes, strict=True):
            sums = np.bincount(options, values[pairs], len(self.starts))
            self.features[:, FEATURE_INDICES[name]] = sums

    def search(self, weights: Array, beam_size: int, recombines: bool = True) -> Derivations:
        """`weights` is [sentences, features]. Recombination keeps one hypothesis for each state."""
        language_model, sentence_count = self.model.language_model, len(self.lengths)
        option_weights = weights.astype(np.float32)[self.token_sentences[self.starts]]
        option_scores = np.einsum("of,of->o", self.features, option_weights)
        language_weights = option_weights[:, FEATURE_INDICES["language_model"]]
        estimates = option_scores + language_weights * self.context_free_log_probs
        grid = self._select_options(estimates, max(MIN_OPTIONS_PER_SPAN, beam_size))

        # A node is a boundary between tokens. Node `first_nodes[s] + n` follows n tokens of s.
        first_nodes = self.offsets + np.arange(sentence_count)
        shape = (len(self.tokens) + sentence_count, beam_size)
        scores, states = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int32)
        last_options, previous_ranks = np.full(shape, PADDING), np.zeros(shape, int)
        scores[first_nodes, 0], states[first_nodes, 0] = 0, language_model.get_initial_state()
        for position in range(1, self.lengths.max(initial=0) + 1):
            sentences = np.flatnonzero(self.lengths >= position)
            nodes = first_nodes[sentences] + position
            options = grid[self.offsets[sentences] + position - 1]  # [S, K]
            previous_nodes = nodes[:, None] - self.span_lengths[options]
            candidates = scores[previous_nodes] + option_scores[options, None]  # [S, K, beam]
            candidates[options == PADDING] = -np.inf
            rows, columns, ranks = valid = np.nonzero(candidates > -np.inf)
            chosen = options[rows, columns]
            next_states = np.full(candidates.shape, PADDING)
            log_probs, next_states[valid] = language_model.score_phrases(
                states[previous_nodes[rows, columns], ranks], self.targets[chosen]
            )
            candidates[valid] += language_weights[chosen] * log_probs
            candidates, next_states = (a.reshape(len(nodes), -1) for a in (candidates, next_states))
            best = _select_beam(candidates, next_states if recombines else None, beam_size)
            rows = np.arange(len(nodes))[:, None]
            scores[nodes] = np.where(best == PADDING, -np.inf, candidates[rows, best])
            states[nodes] = next_states[rows, best].clip(ROOT)
            last_options[nodes] = options[rows, best // beam_size]
            previous_ranks[nodes] = best % beam_size

        nodes = np.repeat(first_nodes + self.lengths, beam_size)
        ranks = np.tile(np.arange(beam_size), sentence_count)
        log_probs, _ = language_model.score_words(states[nodes, ranks], np.full(len(nodes), EOS_ID))
        end_weights = np.repeat(weights[:, FEATURE_INDICES["language_model"]], beam_size)
        final_scores = scores[nodes, ranks] + end_weights * log_probs
        order = np.lexsort((-final_scores, nodes))
        ranks, final_scores, steps = ranks[order], final_scores[order], []
        while True:
            options = np.where(final_scores > -np.inf, last_options[nodes, ranks], PADDING)
            steps.append(options)
            if (options == PADDING).all():
                return Derivations(final_scores, np.stack(steps, axis=1))
            ranks = previous_ranks[nodes, ranks]
            nodes = nodes - self.span_lengths[options] * (options != PADDING)

    def _select_options(self, estimates: Array, count: int) -> Array:
        """Return the `count` best options of each span, in a padded row for its last token."""
        max_length = int(self.model.table.max_source_length[0])
        spans = (self.starts + self.span_lengths - 1) * max_length + self.span_lengths - 1
        order = np.lexsort((-estimates, spans))
        ranks = np.arange(len(order)) - spans[order].searchsorted(spans[order])
        grid = np.full(
            (len(self.tokens) * max_length, min(count, ranks.max(initial=0) + 1)), PADDING
        )
        grid[spans[order[ranks < count]], ranks[ranks < count]] = order[ranks < count]
        return grid.reshape(len(self.tokens), max_length * grid.shape[1])

    def get_output_tokens(self, options: Array, sentence: int, capitalizes: bool) -> list[str]:
        """Return the target tokens of one row of `Derivations.options`."""
        ids = self.outputs[options[options != PADDING][::-1]]
        words, size = self.model.target_words, len(self.model.target_words)
        tokens = [words[i] if i < size else self.tokens[i - size] for i in ids[ids >= 0].tolist()]
        if capitalizes and self.is_capitalized[sentence]:
            index = find_first_word(tokens)
            tokens[index : index + 1] = map(capitalize_word, tokens[index : index + 1])
        return tokens


def _select_beam(scores: Array, states: Array | None, beam_size: int) -> Array:
    """Return each row's best columns, at most one for each of its `states`, padded."""
    if states is None:
        return np.argsort(-scores, axis=1, kind="stable")[:, :beam_size]
    scores, rows = scores.copy(), np.arange(len(scores))
    columns = np.empty((len(scores), beam_size), int)
    for rank in range(beam_size):
        best = scores.argmax(1)
        columns[:, rank] = np.where(scores[rows, best] > -np.inf, best, PADDING)
        scores[states == states[rows, best, None]] = -np.inf
    return columns
