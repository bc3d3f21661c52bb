"""Reversible splitting of text into words and punctuation marks."""

import unicodedata
from itertools import pairwise

import regex

from dragoman.corpus.config import BACK_TRANSLATED_TAG
from dragoman.text.normalization import NO_BREAK_SPACES
from dragoman.text.words import UNSPACED_SCRIPTS

JOINER = "\x01"  # at the edge of a token: no space separates it from its neighbor
TAG_SEPARATOR = "\x02"
STEM_LENGTH = 4

# Some orthographies use symbols such as "+" as letters.
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\p{{Sm}}\p{{Sk}}\u200c\u200d]--[[{UNSPACED_SCRIPTS}]--\p{{M}}]]"
_WORD_CHARACTER = rf"{_LETTER}|(?<=\d)[.,:](?=\d)"
_OTHER = rf"\p{{L}}\p{{M}}*|[{NO_BREAK_SPACES}]?[^\s\w\x00-\x1f][{NO_BREAK_SPACES}]?|[^\s\x00-\x1f]"
# A source splits at an apostrophe ("l'" "eau", "Ada" "'s"); in a target it may be a letter.
SOURCE_PATTERN = regex.compile(
    rf"{_LETTER}{{1,2}}['’](?=\w)|(?:(?<=\w)['’])?(?:{_WORD_CHARACTER})+|{_OTHER}", regex.V1
)
TARGET_PATTERN = regex.compile(rf"(?:{_WORD_CHARACTER}|['’])+|{_OTHER}", regex.V1)
UNSPACED_PATTERN = regex.compile(rf"[{UNSPACED_SCRIPTS}]")
REMOVED_SPACE_PATTERN = regex.compile(
    rf" ?{JOINER}+ ?|(?<=[{UNSPACED_SCRIPTS}]\p{{M}}*) (?=[{UNSPACED_SCRIPTS}])"
)
WORD_START_PATTERN = regex.compile(r"[\p{L}\p{N}]")


def split_tokens(text: str, pattern: regex.Pattern[str]) -> list[str]:
    """Return the tokens of `text`. Of two adjacent ones, the punctuation mark gets the joiner."""
    matches = list(pattern.finditer(text))
    tokens = [match[0] for match in matches]
    for index, (left, right) in enumerate(pairwise(matches)):
        if left.end() != right.start():
            continue
        if UNSPACED_PATTERN.match(left[0]) and UNSPACED_PATTERN.match(right[0]):
            continue
        if right[0][0].isalnum() and not left[0][-1].isalnum():
            tokens[index] += JOINER
        else:
            tokens[index + 1] = JOINER + tokens[index + 1]
    return tokens


def join_tokens(tokens: list[str]) -> str:
    return REMOVED_SPACE_PATTERN.sub("", " ".join(tokens)).strip()


def get_source_key(token: str, tag: str) -> str:
    """Return the vocabulary entry of a source token. Each tag has its own entries."""
    tag = tag.removesuffix(BACK_TRANSLATED_TAG).strip()
    return f"{tag}{TAG_SEPARATOR}{token.lower().replace('’', chr(39))}"


def extract_letters(word: str) -> str:
    """Return a vocabulary entry in lowercase, without its tag, joiners and diacritics."""
    text = word.rpartition(TAG_SEPARATOR)[2].strip(JOINER).lower()
    decomposed = unicodedata.normalize("NFD", text)
    return "".join(char for char in decomposed if not unicodedata.combining(char)) or text


def get_stem(word: str) -> str:
    """Return the first letters without diacritics, after the tag if there is one."""
    return word.rpartition(TAG_SEPARATOR)[0] + extract_letters(word)[:STEM_LENGTH]


def count_characters(token: str) -> int:
    return len(token.strip(JOINER))


def find_first_word(tokens: list[str]) -> int:
    """Return the index of the first token with a letter or digit, or the token count."""
    indices = (index for index, token in enumerate(tokens) if WORD_START_PATTERN.search(token))
    return next(indices, len(tokens))


def capitalize_word(token: str) -> str:
    return WORD_START_PATTERN.sub(lambda match: match[0].title(), token, count=1)
