"""Lexical coverage: the words of a sentence that have no translation in the other sentence."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from dragoman.corpus.alignment import TranslationTable

STEM_LENGTH = 5  # words with this common prefix count as inflections of one word
FUNCTION_WORD_FRACTION = 0.6  # of the corpus's tokens, which its most frequent words make up
FUNCTION_WORD_WEIGHT = 0.4
MIN_OMISSION_WEIGHT = 0.5  # of a word that a correct translation rarely lacks


class Coverage:
    """One direction of a lexicon. `table` has the words to cover, `reverse` their translations."""

    def __init__(
        self, table: TranslationTable, reverse: TranslationTable, unseen_weight: float = 0.0
    ) -> None:
        self.table, self.reverse, self.unseen_weight = table, reverse, unseen_weight
        self._entries: dict[str, tuple[set[str], float]] = {}

    @cached_property
    def _function_word_count(self) -> int:
        totals = self.table.counts.cumsum()
        return int(np.searchsorted(totals, FUNCTION_WORD_FRACTION * self.table.counts.sum()))

    def is_content_word(self, word: str) -> bool:
        count = self._function_word_count
        return self.table.word_ids.get(word, count) >= count

    def find_uncovered(self, words: Iterable[str], other_words: Sequence[str]) -> dict[str, float]:
        """Return the `words` without a translation in `other_words`, with their weights.

        A weight is from 0 to 1, and high for a content word with a consistent translation.
        """
        stems, uncovered = {word[:STEM_LENGTH] for word in other_words}, {}
        for word in words:
            translation_stems, weight = self._entries.get(word) or self._build_entry(word)
            if stems.isdisjoint(translation_stems):
                uncovered[word] = weight
        return uncovered

    def has_omission(self, words: Iterable[str], other_words: Sequence[str]) -> bool:
        """Whether `other_words` lack a word whose weight is at least `MIN_OMISSION_WEIGHT`."""
        # Most words have their first translation, which is faster to test than to build an entry.
        suspects = [
            word
            for word in filter(self.is_content_word, words)
            if next(iter(self.table.get_translations(word)), word) not in other_words
        ]
        weights = self.find_uncovered(suspects, other_words).values()
        return max(weights, default=0) >= MIN_OMISSION_WEIGHT

    def get_mutual_translations(self, word: str) -> dict[str, float]:
        """Return P(translation | word) * sqrt(P(word | translation)) for each translation.

        The second factor excludes the frequent words that IBM model 1 links to any rare word.
        """
        return {
            translation: probability * reverse_probability**0.5
            for translation, probability in self.table.get_translations(word).items()
            if (reverse_probability := self.reverse.get_translations(translation).get(word))
        }

    def _build_entry(self, word: str) -> tuple[set[str], float]:
        translations = self.get_mutual_translations(word)
        stems = {translation[:STEM_LENGTH] for translation in translations or [word]}
        factor = 1 if self.is_content_word(word) else FUNCTION_WORD_WEIGHT
        is_unseen = bool(self.table.words) and word not in self.table.word_ids and word.isalpha()
        weight = self.unseen_weight if is_unseen else factor * sum(translations.values())
        self._entries[word] = entry = stems, weight
        return entry
