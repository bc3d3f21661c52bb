"""Ranking pairs by how unlikely they are to be translations.

IBM model 1 on word stems scores each pair without that pair's own counts (leave-one-out), so a
rare word cannot explain itself. A logistic regression, trained to tell the corpus from a shuffled
copy, combines those scores with the lengths and the shared words.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dragoman.corpus.csv_export import write_csv
from dragoman.corpus.frames import iter_chunks
from dragoman.corpus.sentence_keys import SIDES

Array = NDArray[Any]

CHECKED_USES = ("split", "train")  # the other parts are synthetic or of another domain
MIN_PAIRS = 500
MAX_LINKS = 1_500_000  # of the training sample and of a chunk; a link is two tokens of one pair
MAX_SENTENCE_TOKENS, MAX_SENTENCE_CHARACTERS = 48, 500
STEM_LENGTH = 4
# RE2 syntax: characters that are tokens by themselves.
SINGLE_CHARACTER_PATTERN = (
    r"([\pP\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"
)
EM_ITERATION_COUNT, NEWTON_ITERATION_COUNT = 3, 10
DIAGONAL_TENSION = 2.0
NULL_WEIGHT = 0.1
PRIOR_COUNT = 2.0  # smooths P(word | given word) toward the word's frequency
UNEXPLAINED_FRACTION = 0.3  # of a translation's words; it bounds the cost of one word
COUNT_QUANTILE = 0.25  # of the shuffled pairs' scores; hardly any translation scores below it
MIN_LISTED_FRACTION, MAX_LISTED_PAIRS, EXAMPLE_COUNT = 0.1, 100_000, 10


class SuspectPairs(NamedTuple):
    rows: pd.DataFrame  # with the column `score`, ascending
    estimated_count: int  # of the corpus's mispaired rows; it tends to be too low


def write_suspect_pairs(pairs: pd.DataFrame, path: Path) -> dict[str, Any]:
    """Write the result of `find_suspect_pairs` as CSV, and return its summary."""
    rows, estimated_count = find_suspect_pairs(pairs)
    columns = ["file", "line", *SIDES]
    write_csv(rows[["score", *columns]], path)
    examples = rows[columns].head(EXAMPLE_COUNT).to_dict("records")
    return {"estimated_count": estimated_count, "listed_count": len(rows), "examples": examples}


def find_suspect_pairs(pairs: pd.DataFrame) -> SuspectPairs:
    """Return the lowest-scoring of the kept rows in `pairs`, the result of `filter_pairs`."""
    is_checked = (pairs["reason"] == "") & pairs["use"].isin(CHECKED_USES)
    if is_checked.sum() < MIN_PAIRS:
        return SuspectPairs(pairs[:0].assign(score=0.0), 0)
    scores, shuffled_scores = _score_pairs(*_encode_sides(pairs, is_checked))
    # A mispaired row scores like a shuffled one (Storey's estimator).
    threshold = np.quantile(shuffled_scores, COUNT_QUANTILE)
    estimated_count = min(len(scores), round((scores < threshold).sum() / COUNT_QUANTILE))
    listed_count = max(round(MIN_LISTED_FRACTION * len(scores)), 2 * estimated_count)
    indices = np.argsort(scores, kind="stable")[: min(listed_count, MAX_LISTED_PAIRS)]
    rows = pairs.iloc[np.flatnonzero(is_checked)[indices]]
    return SuspectPairs(rows.assign(score=scores[indices]), estimated_count)


def _score_pairs(source: "_Side", target: "_Side") -> tuple[Array, Array]:
    """Return the log-odds that each pair is a translation, and those of some shuffled pairs."""
    order = np.random.RandomState(0).permutation(len(source.lengths))
    chunk_ids = (source.lengths * target.lengths)[order].cumsum() // MAX_LINKS
    sample, *chunks = np.split(order, np.flatnonzero(np.diff(chunk_ids)) + 1)
    model = _PairModel(source, target, sample)

    features = model.compute_features(sample, is_training_sample=True)
    shuffled_features = model.compute_features(sample, is_training_sample=True, is_shuffled=True)
    weights = _fit_logistic_regression(features, shuffled_features)
    scores = np.empty(len(order))
    scores[sample] = features @ weights
    for chunk in chunks:
        scores[chunk] = model.compute_features(chunk) @ weights
    # Rounded, so that the last bits of `exp` and `log` do not affect the order.
    return scores.round(2), (shuffled_features @ weights).round(2)


@dataclass(frozen=True)
class _Side:
    stem_ids: Array  # (tokens,); both sides share the ids
    offsets: Array  # (pairs,), into `stem_ids`
    lengths: Array  # (pairs,), in tokens; at least 1
    log_characters: Array  # (pairs,)


class _Tokens(NamedTuple):
    """One side of some pairs."""

    stem_ids: Array  # (tokens,)
    pair_indices: Array  # (tokens,)
    positions: Array  # (tokens,), from 0 to 1 within the sentence
    linked: Array  # (links,): each link's token


class _ExpectedCounts(NamedTuple):
    by_link: Array
    by_entry: Array  # with a final 0 for an unseen entry
    by_token: Array  # of the given side
    by_stem: Array  # of the given side


def _encode_sides(pairs: pd.DataFrame, mask: "pd.Series[bool]") -> list[_Side]:
    id_by_stem: defaultdict[str, int] = defaultdict(count().__next__)
    return [
        _encode_side(map(getitem, iter_chunks(pairs[side]), iter_chunks(mask)), id_by_stem)
        for side in SIDES
    ]


def _encode_side(chunks: Iterable["pd.Series[str]"], id_by_stem: defaultdict[str, int]) -> _Side:
    stem_ids = bytearray()  # grows without a copy
    token_counts, character_counts = [], []
    for chunk in filter(len, chunks):
        spaced = chunk.str.slice(0, MAX_SENTENCE_CHARACTERS).str.lower()
        spaced = pc.replace_substring_regex(pa.array(spaced), SINGLE_CHARACTER_PATTERN, r" \1 ")
        tokens = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))
        stems = pc.utf8_slice_codeunits(pc.list_flatten(tokens), 0, STEM_LENGTH)
        unique_stems = pc.unique(stems)
        ids = np.array([id_by_stem[stem] for stem in unique_stems.to_pylist()], np.int32)
        stem_ids += ids[pc.index_in(stems, unique_stems).to_numpy()].tobytes()
        token_counts.append(pc.list_value_length(tokens).to_numpy())
        character_counts.append(chunk.str.len().to_numpy())
    lengths = np.concatenate(token_counts, dtype=np.int32)
    return _Side(
        np.frombuffer(stem_ids, np.int32),
        lengths.cumsum(dtype=np.int64) - lengths,
        lengths.clip(max=MAX_SENTENCE_TOKENS),
        np.log(np.concatenate(character_counts) + 5),
    )


def _expand_counts(counts: Array) -> tuple[Array, Array]:
    """[2, 1] -> the groups [0, 0, 1] and the indices within them [0, 1, 0]."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - np.repeat(counts.cumsum() - counts, counts)


class _PairModel:
    """The expected alignment counts of both directions, from the pairs at `sample`."""

    def __init__(self, source: _Side, target: _Side, sample: Array) -> None:
        self.sides, self.pair_count = (source, target), len(sample)
        self.vocabulary_size = int(max(source.stem_ids.max(), target.stem_ids.max())) + 1
        self.length_offset = np.median(source.log_characters - target.log_characters)
        tokens, keys, weights = self._build_links(sample, sample)
        entries, entry_keys = pd.factorize(keys)  # an entry is a source and a target stem
        self.entry_index = pd.Index(entry_keys)
        self.frequencies = [np.bincount(t.stem_ids, minlength=self.vocabulary_size) for t in tokens]
        self.counts: list[_ExpectedCounts] = []  # source to target, and target to source
        for given, generated, frequencies in zip(
            tokens, tokens[::-1], self.frequencies[::-1], strict=True
        ):
            given_ids = given.stem_ids[given.linked]
            priors = weights / np.bincount(generated.linked, weights)[generated.linked]
            null_scores = NULL_WEIGHT * frequencies[generated.stem_ids] / frequencies.sum()
            scores = priors
            for _ in range(EM_ITERATION_COUNT):
                totals = np.bincount(generated.linked, scores) + null_scores
                posteriors = scores / totals[generated.linked]
                entry_counts = np.bincount(entries, posteriors, len(entry_keys) + 1)
                given_counts = np.bincount(given_ids, posteriors, self.vocabulary_size)
                scores = priors * entry_counts[entries] / (given_counts[given_ids] + 1)
            token_counts = np.bincount(given.linked, posteriors)
            self.counts.append(
                _ExpectedCounts(posteriors, entry_counts, token_counts, given_counts)
            )

    def compute_features(
        self, source_rows: Array, is_training_sample: bool = False, is_shuffled: bool = False
    ) -> Array:
        """Return (pairs, features). If `is_shuffled`, a source gets the previous row's target."""
        target_rows = np.roll(source_rows, int(is_shuffled))
        token_shifts = (0, is_shuffled * self.sides[1].lengths[source_rows[-1]])
        tokens, keys, weights = self._build_links(source_rows, target_rows)
        entries, features = self.entry_index.get_indexer(keys), []
        for given, generated, frequencies, expected, shift in zip(
            tokens, tokens[::-1], self.frequencies[::-1], self.counts, token_shifts, strict=True
        ):
            counts, totals = expected.by_entry[entries], expected.by_stem[given.stem_ids]
            stem_counts = frequencies[generated.stem_ids] + 0.5
            if is_training_sample:
                token_counts = np.roll(expected.by_token, shift)
                totals -= _sum_within_pairs(token_counts, given.pair_indices, given.stem_ids)
                stem_counts -= _sum_within_pairs(None, generated.pair_indices, generated.stem_ids)
                if not is_shuffled:
                    link_pairs = given.pair_indices[given.linked]
                    counts -= _sum_within_pairs(expected.by_link, link_pairs, entries)
            # P(stem | given stem) / P(stem), by link and then by generated token.
            ratios = counts * (frequencies.sum() / stem_counts)[generated.linked] + PRIOR_COUNT
            ratios *= weights / (totals + PRIOR_COUNT)[given.linked]
            ratios = np.bincount(generated.linked, ratios) / np.bincount(generated.linked, weights)
            log_ratios = np.log(UNEXPLAINED_FRACTION + (1 - UNEXPLAINED_FRACTION) * ratios)
            rows = generated.pair_indices
            features.append(np.bincount(rows, log_ratios) / np.sqrt(np.bincount(rows)))

        source = tokens[0]
        # A key is a multiple of `vocabulary_size + 1` if its two ids are equal.
        shared = source.linked[keys % (self.vocabulary_size + 1) == 0]
        rarities = np.log1p(self.pair_count / (np.maximum(*self.frequencies) + 1))
        shared_sums = np.bincount(
            source.pair_indices[shared], rarities[source.stem_ids[shared]], len(source_rows)
        )
        source_lengths = self.sides[0].log_characters[source_rows]
        target_lengths = self.sides[1].log_characters[target_rows]
        errors = np.abs(source_lengths - target_lengths - self.length_offset)
        sizes = source_lengths + target_lengths
        features += [np.log1p(shared_sums), errors, errors**2, sizes, errors * sizes]
        return np.column_stack([*features, np.ones(len(source_rows))])

    def _build_links(self, *rows: Array) -> tuple[list[_Tokens], Array, Array]:
        """Return both sides' tokens, and each link's entry key and diagonal weight."""
        lengths = [
            side.lengths[side_rows] for side, side_rows in zip(self.sides, rows, strict=True)
        ]
        link_counts = np.repeat(lengths[1], lengths[0])  # of each source token
        source_linked, target_indices = _expand_counts(link_counts)
        target_offsets = np.repeat(lengths[1].cumsum() - lengths[1], lengths[0] * lengths[1])
        tokens = []
        for side, side_rows, counts, linked in zip(
            self.sides, rows, lengths, (source_linked, target_offsets + target_indices), strict=True
        ):
            pair_indices, indices = _expand_counts(counts)
            stem_ids = side.stem_ids[side.offsets[side_rows][pair_indices] + indices]
            positions = ((indices + 0.5) / counts[pair_indices]).astype(np.float32)
            tokens.append(_Tokens(stem_ids.astype(np.int64), pair_indices, positions, linked))
        source, target = tokens
        keys = (source.stem_ids * self.vocabulary_size)[source.linked] + target.stem_ids[
            target.linked
        ]
        distances = np.abs(source.positions[source.linked] - target.positions[target.linked])
        return tokens, keys, np.exp(-DIAGONAL_TENSION * distances, dtype=np.float64)


def _sum_within_pairs(values: Array | None, pair_indices: Array, ids: Array) -> Array:
    """Return, for each element, the sum of `values` (or the count) with its pair and its id."""
    groups = pd.factorize(pair_indices * (ids.max() + 1) + ids)[0]
    return np.bincount(groups, values)[groups]


def _fit_logistic_regression(positives: Array, negatives: Array) -> Array:
    """Newton's method with an L2 penalty."""
    features = np.vstack([positives, negatives])
    labels, weights = np.arange(len(features)) < len(positives), np.zeros(features.shape[1])
    for _ in range(NEWTON_ITERATION_COUNT):
        probabilities = (1 + np.tanh(features @ weights / 2)) / 2
        hessian = (features.T * probabilities * (1 - probabilities)) @ features
        gradient = features.T @ (labels - probabilities) - weights
        weights += np.linalg.solve(hessian + np.eye(len(weights)), gradient)
    return weights
