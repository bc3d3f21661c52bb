"""HMM word alignment (Vogel et al., 1996), with both directions trained to agree (Liang et al.,
2006) and the translation probabilities smoothed by those of the words' stems.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dragoman.corpus.alignment import compute_diagonal_weights
from dragoman.models.smt.arrays import Array
from dragoman.text.token_arrays import TokenArray

NULL_PROBABILITY = 0.2
MAX_JUMP = 8  # longer jumps share one probability
STEM_PRIOR_COUNT = 5.0  # the weight of a stem's distribution in that of its word
STEM_SMOOTHING_COUNT = 2.0  # keeps a rare stem from aligning to every word of its sentences
COGNATE_COUNT = 1.0  # the pseudo-count of two equal stems
MIN_EMISSION, MIN_POSTERIOR = 1e-12, 0.02
MAX_BATCH_CELLS = 100_000


class CorpusSide(NamedTuple):
    sentences: TokenArray
    stem_ids: Array  # by word id; a stem has the same id on both sides


class Links(NamedTuple):
    """Pairs of indices into the `ids` of both sides, with their posterior probabilities."""

    source_tokens: Array
    target_tokens: Array
    posteriors: Array


class _Batch(NamedTuple):
    """Padded sentence pairs. Each field but `entries` has the source's array and the target's."""

    tokens: tuple[Array, Array]  # [B, I] and [B, J]
    masks: tuple[Array, Array]
    entries: Array  # [B, I, J], the index of each pair of words


def align_words(
    source: CorpusSide, target: CorpusSide, model_1_iterations: int, hmm_iterations: int
) -> Links:
    """Every sentence must have a word. Without `hmm_iterations` the links are model 1's."""
    sides = (source, target)
    batches, entry_words = _build_batches(source.sentences, target.sentences)
    lexicon = _LexiconEstimator(sides, entry_words)
    emissions = [np.ones(len(entry_words[0]))] * 2  # P(target | source) and P(source | target)
    jump_weights = [np.exp(-0.5 * np.abs(np.arange(-MAX_JUMP, MAX_JUMP + 1) - 1))] * 2
    iteration_count, links = model_1_iterations + hmm_iterations, []
    for iteration in range(iteration_count + 1):
        counts, jump_counts = np.zeros(len(emissions[0])), np.ones((2, 2 * MAX_JUMP + 1))
        for batch in batches:
            posteriors = []
            for given, generated in ((0, 1), (1, 0)):
                entries = batch.entries.transpose(0, 2, 1) if given == 0 else batch.entries
                word_ids = sides[generated].sentences.ids[batch.tokens[generated]]
                null = lexicon.frequencies[generated][word_ids] if iteration else 1.0 + 0 * word_ids
                inputs = (
                    emissions[given][entries],
                    null,
                    batch.masks[given],
                    batch.masks[generated],
                )
                if iteration < model_1_iterations or not hmm_iterations:
                    posteriors.append(compute_model_1_posteriors(*inputs))
                else:
                    posterior, jumps = compute_hmm_posteriors(*inputs, jump_weights[given])
                    posteriors.append(posterior)
                    jump_counts[given] += jumps
            forward, backward = posteriors[0].transpose(0, 2, 1), posteriors[1]
            if iteration < iteration_count:
                np.add.at(counts, batch.entries.ravel(), np.sqrt(forward * backward).ravel())
                continue
            mean = ((forward + backward) / 2).round(4)
            rows, i, j = np.nonzero(mean >= MIN_POSTERIOR)
            links.append((batch.tokens[0][rows, i], batch.tokens[1][rows, j], mean[rows, i, j]))
        if iteration < iteration_count:
            emissions = lexicon.estimate_emissions(counts)
        if iteration >= model_1_iterations:
            jump_weights = list(jump_counts)
    return Links(*map(np.concatenate, zip(*links, strict=True)))


def compute_model_1_posteriors(
    emissions: Array, null_emissions: Array, given_mask: Array, generated_mask: Array
) -> Array:
    """IBM model 1 with a diagonal prior. For the shapes see `compute_hmm_posteriors`."""
    _, generated_width, given_width = emissions.shape
    priors = given_mask[:, None] * compute_diagonal_weights(
        np.arange(given_width),
        given_mask.sum(1)[:, None, None],
        np.arange(generated_width)[:, None],
        generated_mask.sum(1)[:, None, None],
    )
    scores = emissions * priors * ((1 - NULL_PROBABILITY) / priors.sum(2, keepdims=True))
    totals = scores.sum(2) + NULL_PROBABILITY * null_emissions
    return scores * (generated_mask / totals)[..., None]


def compute_hmm_posteriors(
    emissions: Array,
    null_emissions: Array,
    given_mask: Array,
    generated_mask: Array,
    jump_weights: Array,
) -> tuple[Array, Array]:
    """Return the link posteriors [B, J, I] and the expected count of each jump distance.

    `emissions` is [B, J, I] for J generated and I given words, and `null_emissions` is [B, J].
    The first jump starts before the sentence, and a null link keeps the position.
    """
    batch_size, step_count, width = emissions.shape
    distances = np.arange(width) - np.arange(-1, width)[:, None]
    buckets = distances.clip(-MAX_JUMP, MAX_JUMP) + MAX_JUMP  # [I + 1, I]
    # The distances beyond MAX_JUMP share their bucket's weight.
    bucket_sizes = np.maximum(1, np.stack([(buckets == b).sum(1) for b in (0, 2 * MAX_JUMP)]))
    transitions = jump_weights[buckets]
    transitions /= np.where(buckets == 0, bucket_sizes[0][:, None], 1)
    transitions /= np.where(buckets == 2 * MAX_JUMP, bucket_sizes[1][:, None], 1)
    normalizers = (1 - NULL_PROBABILITY) / (given_mask @ transitions.T)  # [B, I + 1]
    emissions = emissions * given_mask[:, None] * generated_mask[..., None]
    null_scores = np.where(generated_mask, NULL_PROBABILITY * null_emissions, 1.0)

    departures = np.empty((batch_size, step_count, width + 1))
    forward, scales = np.empty(emissions.shape), np.empty((batch_size, step_count, 1))
    state = np.zeros((batch_size, width + 1))
    state[:, 0] = 1
    for step in range(step_count):
        departures[:, step] = state * normalizers
        forward[:, step] = departures[:, step] @ transitions * emissions[:, step]
        state *= null_scores[:, step, None]
        state[:, 1:] += forward[:, step]
        scales[:, step] = state.sum(1, keepdims=True)
        state /= scales[:, step]
    backward, state = np.empty(emissions.shape), np.ones((batch_size, width + 1))
    for step in reversed(range(step_count)):
        state /= scales[:, step]
        backward[:, step] = state[:, 1:]
        state *= null_scores[:, step, None]
        state += (emissions[:, step] * backward[:, step]) @ transitions.T * normalizers
    arrivals = (emissions * backward).reshape(-1, width)
    transition_counts = transitions * (departures.reshape(-1, width + 1).T @ arrivals)
    jump_counts = np.bincount(buckets.ravel(), transition_counts.ravel(), len(jump_weights))
    return forward * backward, jump_counts


class _LexiconEstimator:
    """The M step. An entry is a source word and a target word that occur in one pair."""

    def __init__(self, sides: tuple[CorpusSide, CorpusSide], entry_words: list[Array]) -> None:
        self.entry_words = entry_words
        self.frequencies, self.stem_fractions, entry_stems = [], [], []
        for (sentences, stem_ids), words in zip(sides, entry_words, strict=True):
            frequencies = np.bincount(sentences.ids, minlength=len(stem_ids)) / len(sentences.ids)
            stem_frequencies = np.bincount(stem_ids, frequencies)[stem_ids]
            self.frequencies.append(frequencies)
            self.stem_fractions.append(frequencies / np.maximum(stem_frequencies, MIN_EMISSION))
            entry_stems.append(stem_ids[words].astype(np.int64))
        keys, self.stem_entries = np.unique(
            entry_stems[0] << 32 | entry_stems[1], return_inverse=True
        )
        self.stems = [keys >> 32, keys & 0xFFFFFFFF]

    def estimate_emissions(self, counts: Array) -> list[Array]:
        stem_counts = np.bincount(self.stem_entries, counts)
        stem_counts += COGNATE_COUNT * (self.stems[0] == self.stems[1])
        emissions = []
        for given, generated in ((0, 1), (1, 0)):
            words, stems = self.entry_words[given], self.stems[given]
            stem_totals = np.bincount(stems, stem_counts) + STEM_SMOOTHING_COUNT
            priors = (stem_counts / stem_totals[stems])[self.stem_entries]
            priors *= self.stem_fractions[generated][self.entry_words[generated]]
            totals = np.bincount(words, counts) + STEM_PRIOR_COUNT
            emissions.append((counts + STEM_PRIOR_COUNT * priors) / totals[words] + MIN_EMISSION)
        return emissions


def _build_batches(source: TokenArray, target: TokenArray) -> tuple[list[_Batch], list[Array]]:
    """Return the batches, and the source and target word ids of each entry."""
    batches, batch_keys = [], []
    for pairs in _iter_similar_pairs(source.lengths, target.lengths):
        tokens, masks = [], []
        for side in (source, target):
            starts, ends = side.offsets[pairs, None], side.offsets[pairs + 1, None]
            indices = starts + np.arange((ends - starts).max())
            tokens.append(np.minimum(indices, ends - 1))
            masks.append(indices < ends)
        keys = source.ids[tokens[0], None].astype(np.int64) << 32 | target.ids[tokens[1][:, None]]
        unique_keys, entries = np.unique(keys, return_inverse=True)
        batch_keys.append(unique_keys)
        entries = entries.reshape(keys.shape).astype(np.int32)
        batches.append(_Batch((tokens[0], tokens[1]), (masks[0], masks[1]), entries))
    keys = np.sort(np.concatenate(batch_keys))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    for batch, unique_keys in zip(batches, batch_keys, strict=True):
        batch.entries[:] = keys.searchsorted(unique_keys)[batch.entries]
    return batches, [(keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)]


def _iter_similar_pairs(source_lengths: Array, target_lengths: Array) -> Iterator[Array]:
    """Yield the pair indices of each batch. Its lengths differ by at most 40% on each side."""
    buckets = [(2 * np.log2(lengths)).astype(int) for lengths in (source_lengths, target_lengths)]
    keys = buckets[0] * 100 + buckets[1]
    for key in np.unique(keys):
        pairs = np.flatnonzero(keys == key)
        cell_count = source_lengths[pairs].max() * target_lengths[pairs].max() * len(pairs)
        yield from np.array_split(pairs, min(len(pairs), 1 + cell_count // MAX_BATCH_CELLS))
