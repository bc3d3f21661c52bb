"""Splitting a line into the segments that a model translates, and joining their translations."""

import re
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise

import regex
import sentencex

from dragoman.text.normalization import NO_BREAK_SPACES, collapse_whitespace

TokenCounter = Callable[[str], int]

CLOSING_MARKS = "\"'”’»)」』"
SPACE = f"[ {NO_BREAK_SPACES}]"
# Unicode's terminators, less the Burmese comma, plus the ellipsis and the Tibetan shad.
TERMINATOR = r"[[\p{Sentence_Terminal}…།-༒]--၊]"
SENTENCE_END_PATTERN = regex.compile(
    r"។ល។(*SKIP)(*FAIL)|(?<=\d)．(?=\d)(*SKIP)(*FAIL)"  # the Khmer "etc.", a decimal point
    # The Greek question mark is normalized to ";", and the Armenian full stop is typed as ":".
    rf"|(?P<terminator>{TERMINATOR}++(?: །++)?|;(?<=\p{{Greek}};)|:(?<=\p{{Armenian}}:))"
    rf"(?P<closing>(?:[{CLOSING_MARKS}\]）*_]|{SPACE}»|[“«](?= )|</\w++>)*+)(?P<space> ?)",
    regex.VERSION1,
)
# These terminators also occur within words and addresses, so they need a following space.
SPACED_TERMINATORS = ".!?…;:"
LIST_NUMBER_PATTERN = re.compile(r"\d{1,3}(?:\.\d{1,3})*")
HIRAGANA_PATTERN = regex.compile(r"\p{Hiragana}")
CONTEXT_WORD_PATTERN = regex.compile(r"[%$]?\w\S*")
ABBREVIATION_SHAPE_PATTERN = regex.compile(r"[\w.'’-]+")  # not "%s" or "a=b"
# sentencex lists abbreviations that are more often words: "me", "ill", "No", "OK".
PRONOUNCEABLE_PATTERN = regex.compile(r"(?=.*[aeiouéè])\p{Ll}+|(?i:(?=.?[aeiou])\p{L}{2})")
NON_ASCII_INITIAL_PATTERN = regex.compile(r"(?![A-Za-z])[\p{Cased}\p{Arabic}]")  # it has A to Z
CONTEXT_CHARACTERS = 40  # on each side of a period
# In order of preference: clause boundaries, then word boundaries.
SPLIT_POINT_PATTERNS = (re.compile(r"[.!?,;:،؛–—] |[。，、；：]"), re.compile(" "))
MAX_TYPICAL_TOKEN_BYTES = 20

CJK_PUNCTUATION = "\u3001-\u301f\uff01-\uff0f\uff1a-\uff20\uff61-\uff65"
HAN_AND_KANA = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
# A segment boundary, marked with a newline, at which Chinese and Japanese have no space.
UNSPACED_BOUNDARY_PATTERN = re.compile(
    rf"[{CJK_PUNCTUATION}][{CLOSING_MARKS}]*\n|\n[{CJK_PUNCTUATION}]"
    rf"|[{HAN_AND_KANA}][.!?…{CLOSING_MARKS}]*\n[“‘]?[{HAN_AND_KANA}]"
)
BOUNDARY_WINDOW = 8  # characters on each side


def split_sentences(line: str) -> list[str]:
    """Split a normalized line at sentence boundaries, also within a quotation."""
    sentences, start = [], 0
    for match in SENTENCE_END_PATTERN.finditer(line):
        if match.end() < len(line) and _is_sentence_boundary(line, start, match):
            sentences.append(line[start : match.end()].strip())
            start = match.end()
    return [sentence for sentence in (*sentences, line[start:]) if sentence]


def _is_sentence_boundary(line: str, sentence_start: int, match: regex.Match[str]) -> bool:
    terminator, next_character = match["terminator"], line[match.end()]
    if match.start() == sentence_start:
        return False
    if terminator[-1] not in SPACED_TERMINATORS:
        # A particle continues the sentence after a quotation: 「行く。」と言った。
        return not (match["closing"] and HIRAGANA_PATTERN.match(next_character))
    if not match["space"]:
        return False
    if match[0] != ". ":
        # A lowercase word continues the sentence after an ellipsis or a quotation: "Go!" he said.
        is_weak = match["closing"].strip("*_") or terminator.endswith(("..", "…"))
        return not (is_weak and next_character.islower())
    if LIST_NUMBER_PATTERN.fullmatch(line, sentence_start, match.start()):
        return False
    left = line[max(sentence_start, match.start() - CONTEXT_CHARACTERS) : match.start()]
    return _is_full_stop(left, line[match.end() : match.end() + CONTEXT_CHARACTERS])


def _is_full_stop(left: str, right: str) -> bool:
    """Whether the period between `left` and `right` ends a sentence, and not an abbreviation.

    sentencex gets only the adjacent words. On a whole line it takes quadratic time, and merges the
    sentences between two inch marks or apostrophes.
    """
    left_words, next_match = CONTEXT_WORD_PATTERN.findall(left), CONTEXT_WORD_PATTERN.search(right)
    if not (left_words and next_match and left.endswith(left_words[-1])):
        return True
    word, next_word = left_words[-1], next_match[0]
    if not ABBREVIATION_SHAPE_PATTERN.fullmatch(word):
        return True
    if "." not in word and ((left + right).islower() or (left + right).isupper()):
        # sentencex recognizes the first word of a sentence by its casing.
        word, next_word = word if len(word) == 1 else word.lower(), next_word.capitalize()
    if next_word[0].isupper() and PRONOUNCEABLE_PATTERN.fullmatch(word):
        return True
    if NON_ASCII_INITIAL_PATTERN.fullmatch(word):
        return False
    # The rules for "en" are the default, but only those for "de" have ordinals: "3. Mai".
    language = "de" if word.isdecimal() and next_word[0].isalpha() else "en"
    prefix = " ".join([*left_words[-2:-1], word]) + ". "
    return prefix in accumulate(sentencex.segment(language, prefix + next_word))


def split_long_segment(text: str, count_tokens: TokenCounter, max_tokens: int) -> list[str]:
    """Bisect `text` at the best split point near its middle until no part exceeds `max_tokens`."""
    # The byte count bounds the token count, so only intermediate sizes need tokenizing.
    byte_count = len(text.encode())
    if (
        len(text) < 2
        or byte_count < max_tokens
        or (byte_count < MAX_TYPICAL_TOKEN_BYTES * max_tokens and count_tokens(text) <= max_tokens)
    ):
        return [text]
    middle = split_offset = len(text) // 2
    for pattern in SPLIT_POINT_PATTERNS:
        offsets = [match.end() for match in pattern.finditer(text, middle // 2, middle * 3 // 2)]
        if offsets:
            split_offset = min(offsets, key=lambda offset: abs(offset - middle))
            break
    halves = filter(None, (text[:split_offset].strip(), text[split_offset:].strip()))
    return [part for half in halves for part in split_long_segment(half, count_tokens, max_tokens)]


def truecase_sentence(sentence: str, count_tokens: TokenCounter) -> str:
    """Convert an all-uppercase sentence to the casing of the training corpus.

    The most frequent casing of a word is the one that is encoded in the fewest tokens.
    """
    # The second condition preserves an acronym in a caseless script.
    if not sentence.isupper() or not all(char.isupper() for char in sentence if char.isalpha()):
        return sentence

    def select_word_case(match: re.Match[str]) -> str:
        word = match[0]
        return word if word == "I" else min(word.lower(), word.capitalize(), word, key=count_tokens)

    truecased = re.sub(r"(?<=\w['’])\w+", lambda clitic: clitic[0].lower(), sentence)
    truecased = re.sub(r"(?<!\w['’])\b\w+", select_word_case, truecased)
    truecased = re.sub(r"\w", lambda initial: initial[0].upper(), truecased, count=1)
    return min(truecased, sentence, key=count_tokens)


def join_segments(segments: Iterable[str]) -> str:
    """Join translations into one line, with a space unless the target script has none."""
    collapsed = (collapse_whitespace(segment, keep_no_break_spaces=True) for segment in segments)
    parts = []
    for left, right in pairwise(["", *filter(None, collapsed)]):
        boundary = f"{left[-BOUNDARY_WINDOW:]}\n{right[:BOUNDARY_WINDOW]}"
        parts.append(
            f" {right}" if left and not UNSPACED_BOUNDARY_PATTERN.search(boundary) else right
        )
    return "".join(parts)
