"""Text normalization, shared by training and inference."""

import re
import unicodedata
from itertools import groupby
from typing import Literal

from pydantic import field_validator

from dragoman.runtime.config import Config

UnicodeForm = Literal["NFC", "NFKC", "NFD", "NFKD"]

# ANSI color codes, non-whitespace controls, soft hyphens, bidirectional marks, zero-width spaces.
# U+200C and U+200D are excluded: Persian and Indic orthographies require them.
INVISIBLE_PATTERN = re.compile(
    "\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u061c\u200b\u200e\u200f"
    "\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
)
SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")  # valid in JSON, but not encodable as UTF-8
NO_BREAK_SPACES = "\u00a0\u202f"
COLLAPSIBLE_WHITESPACE_PATTERN = re.compile(rf"\s{{2,}}|[^\S {NO_BREAK_SPACES}]")
MIN_PRESORT_CHARACTERS = 1000


def collapse_whitespace(text: str, keep_no_break_spaces: bool = False) -> str:
    """Strip `text` and replace each run of whitespace with one space."""
    if keep_no_break_spaces and not text.isprintable():
        return COLLAPSIBLE_WHITESPACE_PATTERN.sub(" ", text.strip())
    return " ".join(text.split())


def normalize_unicode(form: UnicodeForm, text: str) -> str:
    """Return `unicodedata.normalize(form, text)` in O(n log n) time.

    `unicodedata` orders combining marks by insertion sort, which is linear only on sorted input.
    """
    if len(text) >= MIN_PRESORT_CHARACTERS and not text.isascii():
        decomposition: UnicodeForm = "NFKD" if "K" in form else "NFD"
        decomposed = "".join(unicodedata.normalize(decomposition, char) for char in text)
        runs = groupby(decomposed, key=lambda char: unicodedata.combining(char) > 0)
        text = "".join(char for _, run in runs for char in sorted(run, key=unicodedata.combining))
    return unicodedata.normalize(form, text)


class Normalizer(Config):
    """The `normalise` section of params.yaml, callable on a sentence."""

    unicode_form: UnicodeForm | None
    lowercase: bool
    remove_invisible: bool
    strip: list[str]

    @field_validator("strip")
    @classmethod
    def _validate_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return patterns

    def __call__(self, text: str, is_target: bool = False) -> str:
        """A target keeps its no-break spaces, so that a model learns to generate them."""
        if not text.isprintable():
            text = SURROGATE_PATTERN.sub("\ufffd", text)
            if self.remove_invisible:
                text = INVISIBLE_PATTERN.sub("", text)
        if self.unicode_form:
            text = normalize_unicode(self.unicode_form, text)
        text = collapse_whitespace(text, is_target)
        for pattern in self.strip:
            text = collapse_whitespace(re.sub(pattern, "", text), is_target)
        return text.lower() if self.lowercase else text
