"""A translation memory: approved translations, looked up by their exact source."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from dragoman.corpus.alignment import Lexicon
from dragoman.text.normalization import Normalizer

# One table, or two line-aligned files.
CorpusPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


class TranslationMemory:
    def __init__(self, entries: Iterable[tuple[str, str]], normalizer: Normalizer) -> None:
        """`entries` have normalized sources. The first of several for one source is used."""
        self._normalizer = normalizer
        self._targets: dict[str, str] = {}
        for source, target in entries:
            self._targets.setdefault(source, target)
        for source, target in list(self._targets.items()):
            self._targets.setdefault(source.translate(STRAIGHT_QUOTES), target)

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

        return cls(read_entries(path, normalizer, lexicon, read_options), normalizer)

    def lookup(self, text: str) -> str | None:
        """Return the target of a line or sentence, ignoring whitespace and the style of quotes."""
        source = self._normalizer(text)
        return self._targets.get(source) or self._targets.get(source.translate(STRAIGHT_QUOTES))
