"""Quality estimation without a reference: a confidence, and flags for the likely errors."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dragoman.corpus.alignment import Lexicon, TranslationTable
from dragoman.text.unicode_scripts import measure_length
from dragoman.text.words import split_words
from dragoman.translation.coverage import Coverage

# A flag multiplies the confidence by its factor: a model is often certain of a loop or an omission.
CONFIDENCE_FACTORS = {
    "unknown_words": 0.8,
    "omission": 0.8,
    "repaired": 0.5,
    "repetition": 0.5,
    "abnormal_length": 0.5,
    "out_of_domain": 0.5,
}
FLAGS = tuple(CONFIDENCE_FACTORS)

MAX_LENGTH_RATIO = 1.8  # of the actual and the expected letter count, in either direction
LENGTH_SMOOTHING = 10  # added to both, because the ratio of short sentences has a high variance
LETTER_SAMPLE_SIZE = 1000
MAX_LOOP_WORDS = 10
SUBWORD_LOOP_PATTERN = re.compile(r"([^\W\d]{2,10})\1\1")
UNSEEN_WORD_COUNT = 0.1  # the pseudo-count of a word that is not in the corpus
MIN_UNKNOWN_DEVIATIONS = 2.0
# Out-of-domain text exceeds the corpus's mean word surprisal by both of these.
MIN_STANDARD_ERRORS, MIN_STANDARD_DEVIATIONS = 3.0, 0.6


class Quality(NamedTuple):
    confidence: float  # from 0 to 1
    flags: list[str]  # in the order of `FLAGS`


class QualityEstimator:
    """Without a `lexicon`, `unknown_words`, `omission` and `out_of_domain` are never set."""

    def __init__(self, lexicon: Lexicon | None) -> None:
        self._lexicon = lexicon if lexicon and lexicon.source.words else None
        self._coverage = Coverage(lexicon.source, lexicon.target) if lexicon else None

    def estimate_segment(
        self, source: str, translation: str, mean_log_probability: float, is_repaired: bool = False
    ) -> Quality:
        """Assess one segment, as the engine read and wrote it: with stand-ins for its spans.

        `mean_log_probability` is per target token, which is the score at length penalty 1.
        """
        source_words, target_words = split_words(source), split_words(translation)
        counts = []
        if self._lexicon:
            get_count = self._lexicon.source.get_count
            counts = [get_count(word) for word in source_words if not word.isnumeric()]
        conditions = {
            "unknown_words": 0 in counts and self._has_excess_unknown_words(counts),
            "omission": self._coverage and self._coverage.has_omission(source_words, target_words),
            "repaired": is_repaired,
            "repetition": _has_loop(target_words) and not _has_loop(source_words),
            "abnormal_length": self._has_abnormal_length(source_words, target_words),
            "out_of_domain": bool(counts) and self._is_out_of_domain(counts),
        }
        flags = [flag for flag in FLAGS if conditions[flag]]
        penalty = math.prod(CONFIDENCE_FACTORS[flag] for flag in flags)
        return Quality(penalty * math.exp(min(0.0, mean_log_probability)), flags)

    def _has_abnormal_length(self, source_words: list[str], target_words: list[str]) -> bool:
        expected = self._letter_ratio * _count_letters(source_words) + LENGTH_SMOOTHING
        actual = _count_letters(target_words) + LENGTH_SMOOTHING
        is_empty = bool(source_words) and not target_words
        return is_empty or max(actual / expected, expected / actual) > MAX_LENGTH_RATIO

    def _has_excess_unknown_words(self, counts: list[int]) -> bool:
        """Whether chance does not explain them: with a small corpus, most sentences have some."""
        expected = self._unknown_word_rate * len(counts)
        deviation = math.sqrt(expected * (1 - self._unknown_word_rate))
        is_all_unknown = not any(counts)
        return is_all_unknown or counts.count(0) > expected + MIN_UNKNOWN_DEVIATIONS * deviation

    def _is_out_of_domain(self, counts: list[int]) -> bool:
        """Whether the words, whose corpus frequencies are `counts`, are significantly too rare."""
        mean, deviation = self._log_count_moments
        excess = mean - sum(math.log(count or UNSEEN_WORD_COUNT) for count in counts) / len(counts)
        threshold = max(MIN_STANDARD_ERRORS / math.sqrt(len(counts)), MIN_STANDARD_DEVIATIONS)
        return excess > threshold * deviation

    @cached_property
    def _letter_ratio(self) -> float:
        """Target letters per source letter in the corpus."""
        if not self._lexicon:
            return 1.0
        return _count_corpus_letters(self._lexicon.target) / _count_corpus_letters(
            self._lexicon.source
        )

    @cached_property
    def _unknown_word_rate(self) -> float:
        """The Good-Turing estimate of the probability that an in-domain word is unseen."""
        assert self._lexicon
        counts = self._lexicon.source.counts
        return float((counts == 1).sum() / counts.sum())

    @cached_property
    def _log_count_moments(self) -> tuple[float, float]:
        """The mean and standard deviation of a held-out word's log frequency, by leave-one-out."""
        assert self._lexicon
        counts = self._lexicon.source.counts.astype(float)
        log_counts = np.log(np.maximum(counts - 1, UNSEEN_WORD_COUNT))
        mean = np.average(log_counts, weights=counts)
        return float(mean), math.sqrt(np.average((log_counts - mean) ** 2, weights=counts))


def combine_qualities(qualities: Sequence[Quality]) -> Quality:
    """Return a line's quality: the lowest confidence and all flags of its translated segments."""
    if len(qualities) == 1:
        return qualities[0]
    flags = [flag for flag in FLAGS if any(flag in quality.flags for quality in qualities)]
    return Quality(min((quality.confidence for quality in qualities), default=1.0), flags)


def _count_letters(words: list[str]) -> int:
    return measure_length("".join(words))[1]


def _count_corpus_letters(table: TranslationTable) -> float:
    """A CJK character counts as several letters, at the rate of the most frequent words."""
    sample = table.words[:LETTER_SAMPLE_SIZE]
    letters_per_character = _count_letters(sample) / max(1, sum(map(len, sample)))
    lengths = np.fromiter(map(len, table.words), float)
    return letters_per_character * float(np.dot(lengths, table.counts))


def _has_loop(words: list[str]) -> bool:
    """Whether a syllable or a word occurs three times in a row, or a phrase twice."""
    if SUBWORD_LOOP_PATTERN.search(" ".join(word for word in words if len(word) > 5)):
        return True
    if len(words) - len(set(words)) < 2:
        return False
    for period in range(1, MAX_LOOP_WORDS + 1):
        run_length = 0
        for word, later_word in zip(words, words[period:], strict=False):
            run_length = run_length + 1 if word == later_word else 0
            if run_length >= max(2, period):
                return True
    return False
