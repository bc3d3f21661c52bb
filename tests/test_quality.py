import math
import random

import pytest

from dragoman.corpus.alignment import train_lexicon
from dragoman.translation.quality import Quality, QualityEstimator, combine_qualities

COMMON_WORDS = ["we", "you", "see", "like", "the", "old", "new", "house", "garden", "door"]
RARE_WORDS = ["lessee", "shall", "indemnify", "lessor"]


def translate_words(text):
    """The target language has twice as many letters."""
    return " ".join(word + word[::-1] for word in text.split())


@pytest.fixture(scope="module")
def estimator():
    rng = random.Random(0)
    sources = [" ".join(rng.sample(COMMON_WORDS, 6)) for _ in range(500)] + RARE_WORDS * 2
    return QualityEstimator(train_lexicon(sources, list(map(translate_words, sources))))


@pytest.mark.parametrize(
    ("source", "translated_words", "expected"),
    [
        ("We like the old house.", "we like the old house", []),
        ("We like the 1850 house.", "we like the 1850 house", []),
        ("lessee shall indemnify", "lessee shall indemnify", ["out_of_domain"]),
        ("We like the old castle.", "we like the old house", ["unknown_words", "out_of_domain"]),
        ("We like the old house.", "we like the door the door", ["repetition"]),
        ("We like the old house.", "we like old old old house", ["omission", "repetition"]),
        ("We like the old house.", "we we like the old house", []),
        ("the old old old house", "the old old old house", []),
        ("We like the old house.", "we like the hohohouse", ["repetition"]),
        ("We like the old house garden door.", "we like", ["omission", "abnormal_length"]),
        ("House", "we like the old house", ["abnormal_length"]),
        ("We", "", ["abnormal_length"]),
    ],
)
def test_flags(estimator, source, translated_words, expected):
    quality = estimator.estimate_segment(source, translate_words(translated_words), math.log(0.6))
    assert quality.flags == expected
    assert quality.confidence < 0.5 if expected else quality.confidence == pytest.approx(0.6)


def test_unknown_word_is_not_flagged_at_the_rate_of_a_small_corpus():
    sources = [f"we see the house word{index}" for index in range(50)]
    estimator = QualityEstimator(train_lexicon(sources, sources))
    for source, is_flagged in (("we see the house cat", False), ("we saw two fat cats", True)):
        flags = estimator.estimate_segment(source, source, 0).flags
        assert ("unknown_words" in flags) == is_flagged


def test_flags_without_lexicon():
    estimator = QualityEstimator(None)
    assert estimator.estimate_segment("I like cats very much.", "我非常喜欢猫。", 0) == (1.0, [])
    quality = estimator.estimate_segment("Save", "Garder garder garder garder", 0, is_repaired=True)
    assert quality.flags == ["repaired", "repetition", "abnormal_length"]


def test_line_has_lowest_confidence_and_all_flags_of_its_segments():
    qualities = [Quality(0.7, ["repetition"]), Quality(0.2, ["unknown_words", "repetition"])]
    assert combine_qualities(qualities) == (0.2, ["unknown_words", "repetition"])
    assert combine_qualities([]) == (1.0, [])
