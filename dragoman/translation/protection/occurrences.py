"""Locating a stand-in or a span in a hypothesis, as a whole word or a whole number."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import regex

# The targets may group digits and mark decimals differently, and write "2:30" as "2h30".
SEPARATOR_PATTERN = re.compile(r"(?<=\d)(?:(?P<group>[.,\s](?=\d{3}\b))|[.,]|(?P<time>:))(?=\d)|\s")
SEPARATOR_ALTERNATIVES = {"group": r"[.,\s]", "time": r"(?::|\s?[^\W\d_]\s?|\.)"}
NON_ASCII_DIGIT_PATTERN = re.compile(r"(?![0-9])\d")
# The boundaries are separate patterns, because compiling them into each target's is slow.
WORD_START_PATTERN = regex.compile(r"(?<![\p{Cased}\d])(?<!\d[.,:](?=\d))")
NUMBER_END_PATTERN = regex.compile(r"(?!\d|[.,:]\d|\s000)")
WORD_END_PATTERN = regex.compile(r"(?![\p{Cased}\d])")


def find_occurrences(
    targets: Iterable[str], text: str, allows_suffix: bool = False
) -> list[tuple[int, int]]:
    """Return the sorted ranges of `targets` in `text`, with digits of any script.

    With `allows_suffix`, a target may start a longer word, but its case must match.
    """
    text = _convert_digits(text)
    ranges: list[tuple[int, int]] = []
    for target in sorted(targets, key=len, reverse=True):
        for match in _compile_target(target, allows_suffix).finditer(text):
            start, end = match.span()
            if (
                (not target[0].isalnum() or WORD_START_PATTERN.match(text, start))
                and (not target[-1].isdigit() or NUMBER_END_PATTERN.match(text, end))
                and (allows_suffix or not target[-1].isalnum() or WORD_END_PATTERN.match(text, end))
                and all(end <= other[0] or other[1] <= start for other in ranges)
            ):
                ranges.append((start, end))
    return sorted(ranges)


@lru_cache(maxsize=4096)
def _compile_target(target: str, is_case_sensitive: bool) -> re.Pattern[str]:
    target = _convert_digits(target)
    parts, offset = [], 0
    for match in SEPARATOR_PATTERN.finditer(target):
        default = r"\s" if match[0].isspace() else "[.,]"
        parts += [re.escape(target[offset : match.start()])]
        parts += [SEPARATOR_ALTERNATIVES.get(str(match.lastgroup), default)]
        offset = match.end()
    pattern = "".join([*parts, re.escape(target[offset:])])
    return re.compile(pattern, 0 if is_case_sensitive else re.IGNORECASE)


def _convert_digits(text: str) -> str:
    """Return `text` with ASCII digits and the same offsets."""
    return NON_ASCII_DIGIT_PATTERN.sub(lambda match: str(unicodedata.digit(match[0])), text)
