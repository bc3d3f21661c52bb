"""Tuning of the feature weights for chrF++ on the validation set.

Each round decodes every sentence with several random perturbations of the weights. The new weights
are the ridge regression of the differences in chrF++ between a sentence's translations on the
differences in their features, as in pairwise ranking optimization (Hopkins and May, 2011).
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from zlib import crc32

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit

from dragoman.models.architecture import TextPair
from dragoman.models.smt.arrays import HASH_MULTIPLIER, PADDING, Array, find_keys
from dragoman.models.smt.decoder import Lattice
from dragoman.models.smt.model import FEATURE_INDICES, FEATURES, PhraseModel, TunedParameters
from dragoman.models.smt.tokenization import JOINER, TARGET_PATTERN, split_tokens

ROUND_COUNT, SAMPLES_PER_ROUND, BEAM_SIZE = 5, 8, 2
MAX_TUNING_CHARACTERS = 150_000  # of the sources
NOISE_SCALE = 0.1  # the score's standard deviation that each feature's perturbation causes
RIDGE_PENALTY = 300.0
HISTORY_DECAY = 0.6  # the weight of a round's samples in the next round
# Output characters per reference character. chrF favors recall, so its optimum is far longer.
LENGTH_RATIO = 1.04
LENGTH_STEP, MAX_LENGTH_OFFSET = 0.3, 0.5
CHARACTER_ORDER, WORD_ORDER = 6, 2
PRECISION_WEIGHT = 0.2  # in the F-score with beta = 2
MIN_CONFIDENCE_SLOPE = 0.1

INITIAL_PARAMETERS = TunedParameters(
    np.array(list(FEATURES.values())), np.array([True]), np.array([1.0, 0.0])
)


class NgramMatcher:
    """Counts the n-grams of chrF++ for all sentences at once, far faster than sacreBLEU."""

    def __init__(self, references: Sequence[list[str]]) -> None:
        self._references = _count_ngrams(references)
        self.reference_totals = self.count_matches(references)[1]

    def count_matches(self, hypotheses: Sequence[list[str]]) -> tuple[Array, Array]:
        """Return the matched and the total n-gram counts, each [sentences, orders]."""
        matches, totals = [], []
        for (keys, counts, sentences), (reference_keys, reference_counts, _) in zip(
            _count_ngrams(hypotheses), self._references, strict=True
        ):
            clipped = 0 * counts
            if len(reference_keys):
                indices, is_found = find_keys(reference_keys, keys)
                clipped = np.minimum(counts, reference_counts[indices]) * is_found
            matches.append(np.bincount(sentences, clipped, len(hypotheses)))
            totals.append(np.bincount(sentences, counts, len(hypotheses)))
        return np.stack(matches, axis=1), np.stack(totals, axis=1)


def _count_ngrams(sentences: Sequence[list[str]]) -> list[tuple[Array, Array, Array]]:
    """Return for each order the sorted keys, their counts and their sentence indices."""
    texts = ["".join(tokens).replace(JOINER, "") for tokens in sentences]
    characters = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
    words = np.array(list(map(_hash_word, chain.from_iterable(sentences))), np.uint32)
    results, shift = [], np.uint64(40)  # a key is a sentence index and a 40-bit hash
    for ids, units, order in ((characters, texts, CHARACTER_ORDER), (words, sentences, WORD_ORDER)):
        owners = np.repeat(np.arange(len(units), dtype=np.uint64), list(map(len, units)))
        hashes = np.zeros(len(ids), np.uint64)
        for offset in range(order):
            hashes = (hashes[: len(ids[offset:])] + ids[offset:]) * HASH_MULTIPLIER
            keys = owners[offset:] << shift | hashes >> np.uint64(24)
            is_inside = owners[: len(hashes)] == owners[offset:]
            keys, counts = np.unique(keys[is_inside], return_counts=True)
            results.append((keys, counts, (keys >> shift).astype(int)))
    return results


def _hash_word(token: str) -> int:
    return crc32(token.strip(JOINER).encode())


def tune_parameters(model: PhraseModel, validation: Sequence[TextPair]) -> TunedParameters:
    rng = np.random.RandomState(0)  # stable across NumPy versions
    order = rng.permutation(len(validation))
    sizes = np.cumsum([len(validation[index].source) for index in order])
    pairs = [validation[index] for index in order[sizes <= MAX_TUNING_CHARACTERS]]
    if not any(pair.source for pair in pairs):
        return INITIAL_PARAMETERS
    sources, targets, tags = zip(*pairs, strict=True)
    lattice = Lattice(model, sources, tags)
    matcher = NgramMatcher([split_tokens(target, TARGET_PATTERN) for target in targets])
    reference_totals = matcher.reference_totals.sum(0) + 1
    length_direction = np.eye(len(FEATURES))[FEATURE_INDICES["characters"]]
    language_index = FEATURE_INDICES["language_model"]

    def decode(weights: Array, capitalizes: bool) -> tuple[Array, Array, Array, Array]:
        """Return the best translations' scores, features, matched and total n-gram counts."""
        weights = np.broadcast_to(weights, (len(pairs), len(FEATURES)))
        scores, options = (array[::BEAM_SIZE] for array in lattice.search(weights, BEAM_SIZE))
        outputs = [lattice.get_output_tokens(row, i, capitalizes) for i, row in enumerate(options)]
        features = np.zeros(weights.shape)
        np.add.at(
            features, np.nonzero(options != PADDING)[0], lattice.features[options[options >= 0]]
        )
        residuals = scores - (features * weights).sum(1)
        features[:, language_index] = residuals / weights[:, language_index]
        return scores, features, *matcher.count_matches(outputs)

    def compute_length_error(totals: Array) -> float:
        return math.log((totals[..., 0].sum(-1).mean() + 1) / reference_totals[0] / LENGTH_RATIO)

    prior = weights = INITIAL_PARAMETERS.weights
    capitalizes = max((True, False), key=lambda option: decode(weights, option)[2].sum())
    deviations = np.maximum(lattice.features.std(0, dtype=float), 0.3)
    deviations[language_index] = 3.0
    ridge = np.diag(RIDGE_PENALTY * deviations**2)
    covariance, moments, length_offset = 0 * ridge, 0 * prior, 0.0
    for _ in range(ROUND_COUNT):
        noise = rng.standard_normal((SAMPLES_PER_ROUND // 2, len(pairs), len(FEATURES)))
        samples = weights + length_offset * length_direction
        samples = samples + np.concatenate([noise, -noise]) * NOISE_SCALE / deviations
        samples[..., language_index] = samples[..., language_index].clip(0.01)
        _, features, matches, totals = map(
            np.stack, zip(*(decode(sample, capitalizes) for sample in samples), strict=True)
        )
        # The first-order change of the corpus's chrF++, in units of characters.
        precisions = matches.sum((0, 1)) / (totals.sum((0, 1)) + 1)
        gains = matches - PRECISION_WEIGHT * precisions * totals
        rewards = (gains * reference_totals[0] / reference_totals).mean(2)
        features = (features - features.mean(0)).reshape(-1, len(FEATURES))
        covariance = HISTORY_DECAY * covariance + np.einsum("nf,ng->fg", features, features)
        moments = HISTORY_DECAY * moments + np.einsum("nf,n->f", features, rewards.ravel())
        weights = np.linalg.solve(covariance + ridge, moments + ridge @ prior).round(4)
        weights[language_index] = max(weights[language_index], 0.01)
        length_offset -= round(LENGTH_STEP * compute_length_error(totals), 4)

    @cache
    def decode_with_offset(offset: float) -> tuple[Array, Array, Array, Array]:
        return decode(weights + offset * length_direction, capitalizes)

    with suppress(ValueError):  # no offset in the interval reaches LENGTH_RATIO
        length_offset = brentq(
            lambda offset: compute_length_error(decode_with_offset(offset)[3]),
            *(length_offset - MAX_LENGTH_OFFSET, length_offset + MAX_LENGTH_OFFSET),
            xtol=0.002,
        )
    scores, _, matches, totals = decode_with_offset(length_offset)
    f_scores = matches.sum(1) / (
        PRECISION_WEIGHT * totals + (1 - PRECISION_WEIGHT) * matcher.reference_totals + 1e-3
    ).sum(1)
    confidence = _fit_confidence(scores / [len(source) + 1 for source in sources], f_scores)
    weights = (weights + length_offset * length_direction).round(4)
    return TunedParameters(weights, np.array([capitalizes]), confidence)


def _fit_confidence(scores: Array, f_scores: Array) -> Array:
    """Regress the logit of a sentence's F-score on its score; the slope must be positive."""
    logits, centered = logit(f_scores.clip(0.05, 0.95)), scores - scores.mean()
    slope = max(MIN_CONFIDENCE_SLOPE, (centered * logits).sum() / ((centered**2).sum() + 0.01))
    return np.array([slope, logits.mean() - slope * scores.mean()]).round(4)
