"""The definition of a word, shared by the word alignment, the glossary and the quality flags."""

import re

import regex

# Scripts without spaces between words.
UNSPACED_SCRIPTS = (
    r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
# Letters, digits and marks; in a script without spaces, one letter with its marks.
WORD_PATTERN = regex.compile(
    rf"[[\p{{L}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]"
    rf"[[\p{{L}}\p{{N}}\p{{M}}\u200c\u200d]--[[{UNSPACED_SCRIPTS}]--\p{{M}}]]*+"
    r"|[\p{L}\p{N}]\p{M}*+",
    regex.VERSION1,
)
# Equivalent on text below the combining marks, and faster. The lowercase "İ" has a mark.
LATIN_WORD_PATTERN = re.compile(r"[^\W_]+")
NON_LATIN_PATTERN = re.compile("[İ\u02b0-\u200d\u2070-\U0010ffff]")


def split_words(text: str) -> list[str]:
    """Return the lowercase words of `text`. Punctuation, including an apostrophe, separates."""
    if NON_LATIN_PATTERN.search(text):
        return [word.lower() for word in WORD_PATTERN.findall(text)]
    return LATIN_WORD_PATTERN.findall(text.lower())


def find_word_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end offset in `text` of each word of `split_words(text)`."""
    return [match.span() for match in WORD_PATTERN.finditer(text)]
