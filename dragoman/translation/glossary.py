"""A glossary: terms with a prescribed translation, and their occurrences in a text."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from ahocorasick_rs import AhoCorasick

from dragoman.corpus.alignment import Lexicon
from dragoman.text.normalization import Normalizer
from dragoman.text.words import find_word_spans
from dragoman.translation.translation_memory import STRAIGHT_QUOTES, CorpusPaths

# `str.lower` turns "İ" into two characters, and lowers "Σ" depending on its position.
FOLDED_CHARACTERS = STRAIGHT_QUOTES | str.maketrans("İıΣς\u00a0\u202f\u2010\u2011", "iiσσ  --")


class TermMatch(NamedTuple):
    start: int
    end: int
    target: str  # as the glossary spells it


class Glossary:
    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        """`entries` have normalized sources. The first of several for one source is used."""
        targets_by_key: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for source, target in entries:
            targets_by_key[_fold_case(source)].setdefault(source, target)
        self._automaton = AhoCorasick(list(targets_by_key), store_patterns=False)
        self._targets = list(targets_by_key.values())  # by pattern index, then by spelling

    @classmethod
    def load(
        cls,
        path: CorpusPaths,
        normalizer: Normalizer,
        lexicon: Lexicon | None = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Read a corpus. `normalizer` and `lexicon`, which gives the direction, are the model's."""
        from dragoman.translation.entries import read_entries

        return cls(read_entries(path, normalizer, lexicon, read_options))

    def find_terms(self, text: str) -> list[TermMatch]:
        """Return the terms in normalized `text`, in order; of overlapping ones, the longest.

        A term matches whole words. Its lowercase letters match either case, and its capitals only
        capitals, so "IT" does not match "it".
        """
        candidates = self._automaton.find_matches_as_indexes(_fold_case(text), overlapping=True)
        if not candidates:
            return []
        is_inside_word, is_matched = bytearray(len(text) + 1), bytearray(len(text))
        for start, end in find_word_spans(text):
            is_inside_word[start + 1 : end] = b"\1" * (end - start - 1)
        matches = []
        for index, start, end in sorted(candidates, key=lambda match: match[1] - match[2]):
            if is_inside_word[start] or is_inside_word[end] or any(is_matched[start:end]):
                continue
            if target := _select_target(self._targets[index], text[start:end]):
                matches.append(TermMatch(start, end, target))
                is_matched[start:end] = b"\1" * (end - start)
        return sorted(matches)


def _fold_case(text: str) -> str:
    """Return a lowercase text with the same offsets."""
    return (text if text.isascii() else text.translate(FOLDED_CHARACTERS)).lower()


def _select_target(targets: dict[str, str], occurrence: str) -> str | None:
    """Return the target of the spelling that has the most capitals, all of them in `occurrence`."""
    spellings = [
        spelling
        for spelling in targets
        if all(
            actual.isupper() or not expected.isupper()
            for expected, actual in zip(spelling, occurrence, strict=True)
        )
    ]
    if not spellings:
        return None
    return targets[max(spellings, key=lambda spelling: sum(map(str.isupper, spelling)))]
