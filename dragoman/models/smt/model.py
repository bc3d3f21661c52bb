"""The stored parameters of a phrase-based model, and the features of its linear score."""

from bisect import bisect_left
from dataclasses import dataclass, fields
from functools import cached_property
from os.path import commonprefix
from typing import Self

import numpy as np

from dragoman.models.architecture import Weights
from dragoman.models.smt.arrays import Array
from dragoman.models.smt.context import CONTEXT_FEATURES, ContextTable
from dragoman.models.smt.language_model import LanguageModel
from dragoman.models.smt.tokenization import TAG_SEPARATOR, count_characters

# Each feature with its weight before tuning. A score estimates the count of correct characters.
TABLE_FEATURES = {
    "log_direct": 0.02,  # log P(target phrase | source phrase)
    "log_inverse": 0.0,
    "log_lexical_direct": 0.02,  # the same, from the probabilities of the words
    "log_lexical_inverse": 0.05,
    "direct_characters": 0.0,  # the character count times P(target phrase | source phrase)
    "direct_bigrams": 0.6,  # the same for the count of adjacent target words
    "direct_source_words": 0.3,
    "inverse_characters": 0.0,
    "expected_words": 0.7,  # the expected count of words that are in the reference
    "expected_characters": 0.0,  # of those words
    "expected_bigrams": 0.1,
    "expected_ngrams": 0.7,  # of characters
    "common_ngrams": 0.1,  # the same, regardless of the source
    "rare_ngrams": -0.4,  # `expected_ngrams` over the square root of the source's frequency
    "root_probabilities": 0.0,  # the sum of the square roots of the words' probabilities
    "characters": 0.0,
    "words": 0.2,
    "punctuation": 0.0,
    "phrases": -0.1,
    "deletions": -0.4,
    "rare_deletions": -0.8,
    "unextracted": -0.1,  # the pair comes from the word probabilities alone
    "singletons": 0.0,
    "multiword_sources": -0.1,
}
INPUT_FEATURES = {
    "unknown_ngrams": -0.9,  # `expected_ngrams` times the unmatched fraction of an unseen word
    "copies": 0.0,
    "unseen_copies": 0.0,  # that the table does not have
    "unseen_copy_characters": 0.0,
    "rare_copy_characters": 0.1,
    "capitalized_copy_characters": 0.2,
    "symbol_copies": 0.3,  # numbers and punctuation
}
FEATURES = TABLE_FEATURES | INPUT_FEATURES | CONTEXT_FEATURES | {"language_model": 0.08}
FEATURE_INDICES = {name: index for index, name in enumerate(FEATURES)}

MIN_PREFIX_LENGTH = 4  # that an unseen word shares with the word that replaces it


@dataclass(frozen=True)
class PhraseTable:
    """One row for each phrase pair, sorted by `source_hashes`."""

    source_hashes: Array  # `hash_rows` of the padded source phrase
    targets: Array  # [rows, maximum target length], padded word ids
    features: Array  # [rows, len(TABLE_FEATURES)]
    source_counts: Array  # the frequency of each source word
    max_source_length: Array  # [1]


@dataclass(frozen=True)
class TunedParameters:
    weights: Array  # [len(FEATURES)]
    capitalizes: Array  # [1], whether an initial capital of the source is reproduced
    confidence: Array  # slope and intercept of its logit in the score per source character


@dataclass(frozen=True)
class PhraseModel:
    source_words: list[str]  # sorted results of `get_source_key`
    target_words: list[str]  # each in its most frequent letter case
    table: PhraseTable
    contexts: ContextTable
    language_model: LanguageModel
    tuned: TunedParameters

    @cached_property
    def target_ids(self) -> dict[str, int]:
        return {word.lower(): word_id for word_id, word in enumerate(self.target_words)}

    @cached_property
    def target_lengths(self) -> Array:
        return np.array(list(map(count_characters, self.target_words)))

    def find_source_word(self, key: str) -> tuple[int, float]:
        """Return the id of the word with the longest common prefix, and the unmatched fraction.

        The fraction is 0 only for `key` itself. Without a similar word the id is past the last.
        """
        index = bisect_left(self.source_words, key)
        if self.source_words[index : index + 1] == [key]:
            return index, 0.0
        neighbors = range(max(0, index - 1), min(len(self.source_words), index + 1))
        length, _, word_id = max(
            (len(commonprefix([key, self.source_words[i]])), self.table.source_counts[i], i)  # noqa: RUF071
            for i in neighbors
        )
        start = key.index(TAG_SEPARATOR) + 1
        if length - start < MIN_PREFIX_LENGTH or not key[start : start + 1].isalpha():
            return len(self.source_words), 1.0
        longest = max(len(key), len(self.source_words[word_id]))
        return word_id, (longest - length) / (longest - start)

    def to_arrays(self) -> Weights:
        arrays = {
            name: np.frombuffer("\n".join(getattr(self, name)).encode(), np.uint8)
            for name in ("source_words", "target_words")
        }
        for part in ("table", "contexts", "language_model", "tuned"):
            arrays |= {f"{part}.{key}": array for key, array in vars(getattr(self, part)).items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Weights) -> Self:
        def get_fields(part: str, part_class: type) -> list[Array]:
            return [arrays[f"{part}.{field.name}"] for field in fields(part_class)]

        return cls(
            arrays["source_words"].tobytes().decode().split("\n"),
            arrays["target_words"].tobytes().decode().split("\n"),
            PhraseTable(*get_fields("table", PhraseTable)),
            ContextTable(*get_fields("contexts", ContextTable)),
            LanguageModel(*get_fields("language_model", LanguageModel)),
            TunedParameters(*get_fields("tuned", TunedParameters)),
        )
