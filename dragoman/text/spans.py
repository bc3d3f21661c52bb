"""Lexical analysis of a line into words, punctuation and the spans that a translation preserves.

Every quantifier that can be rescanned is bounded or possessive, so the time is linear.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from dragoman.text.words import UNSPACED_SCRIPTS, WORD_PATTERN

# Spans that function as a word of the sentence.
NUMERIC_KINDS = frozenset({"number", "year", "time", "quantity"})
SPAN_KINDS = NUMERIC_KINDS | {"code", "url", "placeholder", "name", "foreign", "term"}
# Spans that the sentence is complete without. A delimiter is Markdown emphasis or a bracket.
MARKER_KINDS = frozenset({"markup", "quote", "delimiter", "emoji", "symbol", "parenthetical"})


class Token(NamedTuple):
    text: str
    kind: str  # word, space, punctuation, memory, or one of SPAN_KINDS and MARKER_KINDS
    target: str = ""  # the output for a span or a marker
    nesting: int = 0  # 1 for a marker that opens a pair, -1 for one that closes it
    is_emphasized: bool = False  # a word that was typed in uppercase


ALPHANUMERIC = rf"[[\p{{L}}\p{{N}}\p{{M}}\u200c\u200d]--[{UNSPACED_SCRIPTS}]]"
URL_CHARACTER = rf"[^\s<>\"“”«»()\[\]\u3000-\u303f\uff00-\uffef\p{{ExtPict}}{UNSPACED_SCRIPTS}]"
URL_TAIL = (
    rf"(?:{URL_CHARACTER}|(?<=[/=])[{UNSPACED_SCRIPTS}]++|\({URL_CHARACTER}{{0,200}}+\)){{1,4000}}"
    r"(?<![.,;:!?'’…*،؟])"
)
PICTOGRAPH = r"\p{ExtPict}[\ufe0e\ufe0f\p{Emoji_Modifier}\U000e0020-\U000e007f]*+"
NUMBER_END = rf"(?!{ALPHANUMERIC}|[_@]\w|\.\p{{Ll}}{{2}}|-(?!\p{{Ll}}{{2}})\w)"
DOUBLE_QUOTES, SINGLE_QUOTES = '"“”„«»「」『』', "'‘’‚‹›"
APOSTROPHES = "'’‘´`"
TOKEN_PATTERNS = {
    "space": r"\s++",
    "markup": r"</?[\w!?][^<>]{0,2000}+(?<![^\"']\s)>|\[/?[a-z]{1,10}+(?:=[^\[\]]{1,500}+)?\](?!\()"
    r"|\[\^?\d{1,4}\](?!\()|\{\\[^{}]{1,100}+\}|\]\([^\s()]{1,2000}+\)|\\[nrt](?!\w*+\\\w\w)",
    "url": rf"(?:[a-zA-Z][a-zA-Z+]{{1,15}}+://|(?i:www\.|mailto:)){URL_TAIL}"
    rf"|(?:[a-z\d-]{{1,63}}+\.){{1,6}}[a-z]{{2,10}}+/{URL_TAIL}",
    "code": r"`(?![^\s`'(]{1,100}+'(?!\w))[^`]{1,500}+`(?!\w)",  # not the quotation `word'
    "placeholder": r"%[A-Z_]{2,40}+%|%(?:\d++\$|\(\w++\))?[-+#]?[\d*]*+(?:\.[\d*]++)?"
    r"(?:hh|ll|[hlLzj])?[a-zA-Z@](?:[A-Z](?![a-zA-Z]))?|%L?\d++"
    r"|[$%#]?\{(?:[^{}]|\{[^{}]{0,200}+\}){0,200}+\}"
    r"|\$[A-Za-z_][A-Za-z\d_]*+|\$\(\w++\)",
    "emoji": rf"{PICTOGRAPH}(?:\u200d{PICTOGRAPH})*+|\p{{RI}}{{1,2}}|[\d#*]\ufe0f?\u20e3"
    r"|(?<!\S)(?:[:;]['-]?[()DPp]++|<3|:[a-z_]{2,30}+:)(?!\w)",
    "number": r"(?:(?<!\w)[-+−±~≈#§№<>≤≥]|\p{Sc}\s?){0,2}\d++(?:[.,:/–٫٬-]\d++){0,30}+"
    rf"(?:\s?(?:%%|[%٪‰\p{{Sc}}](?![\w{{(])|°[CF]?)|[′″+])?{NUMBER_END}",
    "compound": rf"(?:(?<![\w/])(?:[~.]{{0,2}}/|--?|[@#.]))?(?:{ALPHANUMERIC}++)"
    rf"(?:(?:[-./\\@+=]|_++|::|:\\|(?<=\d)[:,](?=\d)){ALPHANUMERIC}++){{0,30}}+"
    r"(?:\(\)|\+\+|(?<=\b\p{Lu})#)?",
    "word": r"[\p{L}\p{N}]\p{M}*+",
    "apostrophe": rf"(?<=[\p{{L}}\p{{M}}\d}}])[{APOSTROPHES}](?=\p{{L}})",
    "quote": f"[{DOUBLE_QUOTES}{SINGLE_QUOTES}]",
    "delimiter": r"[()\[\]（）]|\*++|_++|~~",
    "symbol": r"&#?\w{1,10}+;|[\p{S}\p{Co}&@#%/\\§¶†‡•‰′″※{}][=>]*+",
    "punctuation": r"(?s:.)",
}
TOKEN_PATTERN = regex.compile(
    "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in TOKEN_PATTERNS.items()), regex.VERSION1
)
# What distinguishes a code, a path or an e-mail address from hyphenated or abbreviated words.
CODE_PATTERN = regex.compile(
    r"[\p{N}_@#\\+=(]|::|\p{Ll}\p{Lu}|\w\w\.\p{Ll}{2,5}$|^[~./]|^--|^-[a-zA-Z]$|/[^/]++/|^\p{Lu}++/\p{Lu}++$"
)
NUMBER_KIND_PATTERN = regex.compile(
    r"(?P<time>\d\d?(?::\d\d){1,2})|(?P<year>(?:1\d|20)\d\d)|(?P<quantity>.*[\p{Sc}°].*)"
)
CURRENCY_PATTERN = regex.compile(r"\p{Sc}")
MARKUP_NAME_PATTERN = regex.compile(r"[<\[](/?)([\w:.-]++)")
VOID_ELEMENTS = frozenset({"br", "hr", "img", "wbr"})  # HTML elements without an end tag
UNAMBIGUOUS_NESTING = dict.fromkeys("([（„‚「『", 1) | dict.fromkeys(")]）」』", -1)
LIST_MARKER_PATTERN = regex.compile(
    r"(?:(?:[-–—*+•◦▪‣·>]++|#{1,6}|\[[ xX]\]|\(?(?:\d{1,3}(?:\.\d{1,3}){0,5}|[a-zA-Z]|[ivx]{1,4})\)"
    r"|(?:\d{1,3}\.){1,6}|\d{1,3}(?:\.\d{1,3}){1,5}(?= \p{Lu}\p{Ll}{2})|(?:[a-z]|[ivx]{2,4})\.)\s++"
    r"|[-–—•](?=\p{Lu}\p{Ll}|\p{Lu}\s)|\d{1,3}[、．](?!\d)|・){1,6}"
)


def find_list_marker(text: str) -> str:
    """Return the bullets, item numbers, heading marks and dialogue dashes that start `text`."""
    match = LIST_MARKER_PATTERN.match(text)
    return match[0] if match else ""


def is_content(token: Token) -> bool:
    """Whether `token` is a word, or a span that functions as one."""
    return token.kind == "word" or token.kind in SPAN_KINDS


def join_tokens(tokens: Iterable[Token]) -> str:
    return "".join(token.text for token in tokens)


def tokenize_line(text: str) -> list[Token]:
    """Return tokens whose texts concatenate to `text`."""
    tokens = list(_scan_tokens(text))
    _classify_markup(tokens)
    _classify_quotes_and_delimiters(tokens)
    return tokens


def _scan_tokens(text: str) -> Iterator[Token]:
    offset = 0
    while match := TOKEN_PATTERN.match(text, offset):
        token_text, kind = match[0], str(match.lastgroup)
        if kind == "compound":
            if CODE_PATTERN.search(token_text):
                kind = "code"
            elif word_match := WORD_PATTERN.match(text, offset):
                token_text, kind = word_match[0], "word"
            else:
                token_text, kind = token_text[0], "punctuation"
        elif kind == "number" and (kind_match := NUMBER_KIND_PATTERN.fullmatch(token_text)):
            kind = str(kind_match.lastgroup)
        elif kind == "apostrophe":
            kind = "punctuation"
        is_protected = kind in SPAN_KINDS or kind in MARKER_KINDS
        yield Token(token_text, kind, token_text if is_protected else "")
        offset += len(token_text)


def _get_adjacency(tokens: list[Token], index: int) -> tuple[bool, bool]:
    """Return whether text is attached to the left, and whether a word is attached to the right."""
    left = tokens[index - 1] if index else Token("", "space")
    right = tokens[index + 1] if index + 1 < len(tokens) else Token("", "space")
    is_left_attached = left.kind != "space" and left.nesting <= 0 and left.text not in "-–—"
    is_right_attached = right.kind not in ("space", "punctuation") or right.text in "¿¡"
    return is_left_attached, is_right_attached


def _classify_markup(tokens: list[Token]) -> None:
    """Set the nesting of tags. One without an end tag that replaces a word is a placeholder."""
    matches = {
        index: MARKUP_NAME_PATTERN.match(token.text)
        for index, token in enumerate(tokens)
        if token.kind == "markup"
    }
    closed_names = {match[2] for match in matches.values() if match and match[1]}
    for index, match in matches.items():
        token = tokens[index]
        if token.text.startswith("]") or (match and match[1]):
            tokens[index] = token._replace(nesting=-1)
        elif match and match[2] in closed_names and not token.text.endswith("/>"):
            tokens[index] = token._replace(nesting=1)
        elif (
            match
            and match[2].lower() not in VOID_ELEMENTS
            and not match[2].isdigit()
            and not any(_get_adjacency(tokens, index))
        ):
            tokens[index] = token._replace(kind="placeholder")


def _classify_quotes_and_delimiters(tokens: list[Token]) -> None:
    """Set their nesting, and reclassify apostrophes, inch marks and operators."""
    open_counts: Counter[str] = Counter()
    single_quote_index = None  # of an opening one, which is an apostrophe unless it is closed
    for index, token in enumerate(tokens):
        if token.kind not in ("quote", "delimiter"):
            continue
        is_left_attached, is_right_attached = _get_adjacency(tokens, index)
        group = "quote" if token.kind == "quote" else token.text
        if token.text in "'‘’":
            tokens[index] = Token(token.text, "punctuation")
            if is_right_attached and not is_left_attached:
                single_quote_index = index
            elif is_left_attached and single_quote_index is not None:
                for quote_index, nesting in ((single_quote_index, 1), (index, -1)):
                    quote = tokens[quote_index].text
                    tokens[quote_index] = Token(quote, "quote", quote, nesting)
                single_quote_index = None
            continue
        if token.text in UNAMBIGUOUS_NESTING:
            nesting = UNAMBIGUOUS_NESTING[token.text]
        elif token.kind == "delimiter" and not (is_left_attached or is_right_attached):
            nesting = 0
        elif open_counts[group]:
            nesting = 1 if is_right_attached and not is_left_attached else -1
        elif token.text in "«“‹" or not is_left_attached:
            nesting = -1 if token.text in "»”" and not is_right_attached else 1
        else:
            is_inch_mark = tokens[index - 1].kind in NUMERIC_KINDS
            nesting = -1 if token.kind == "quote" and not is_inch_mark else 0
        open_counts[group] = max(0, open_counts[group] + nesting)
        tokens[index] = token._replace(kind=token.kind if nesting else "symbol", nesting=nesting)
