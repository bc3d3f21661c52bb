"""Punctuation marks by function, in any script."""

import unicodedata
from functools import cache

import regex

from dragoman.text.segmentation import TERMINATOR

TERMINATOR_PATTERN = regex.compile(TERMINATOR, regex.VERSION1)
# Matched from the end of the text. Both include the space that precedes the marks.
FINAL_PUNCTUATION_PATTERN = regex.compile(r"(?r)[\s\p{Terminal_Punctuation}…]*\Z")
SENTENCE_ENDING_PATTERN = regex.compile(
    r"(?r)(\s?[\p{Terminal_Punctuation}…]*)(?:\s?[\"'\p{Pi}\p{Pf}\p{Pe}])*\Z"
)
INVERTED_MARKS = "¿¡"
NAME_KEYWORDS = ("QUESTION", "EXCLAMATION", "COMMA", "SEMICOLON", "COLON", "ELLIPSIS", "DASH")


@cache
def classify_mark(character: str) -> str:
    """Return a lowercase entry of `NAME_KEYWORDS`, "stop", or "" for any other character."""
    if not unicodedata.category(character).startswith("P") or character in INVERTED_MARKS:
        return ""
    name = unicodedata.name(character, "")
    default = "stop" if TERMINATOR_PATTERN.match(character) else ""
    return next((keyword.lower() for keyword in NAME_KEYWORDS if keyword in name), default)


def find_sentence_ending(text: str) -> str:
    """Return the final punctuation of `text`, which closing quotes or brackets may follow."""
    match = SENTENCE_ENDING_PATTERN.search(text)
    return match[1].rstrip() if match else ""


def strip_final_punctuation(text: str) -> str:
    return FINAL_PUNCTUATION_PATTERN.sub("", text, count=1)
