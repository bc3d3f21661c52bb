"""Splitting a sentence that is longer than the corpus's usual ones into clauses."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

from dragoman.text.punctuation import classify_mark
from dragoman.text.spans import MARKER_KINDS, SPAN_KINDS, Token, is_content, join_tokens
from dragoman.translation.protection.profile import Conventions

MIN_CLAUSE_WORDS = 3  # shorter items of an enumeration stay together
MIN_SENTENCE_WORDS, MIN_CONJUNCT_WORDS = 2, 5
# The limits for one segment, which bound the quadratic steps of masking and restoration.
MAX_SPANS, MAX_MARKERS = 6, 24
MAX_TYPICAL_TOKEN_CHARACTERS = 20
CONVERSION_TOKEN_MARGIN = 2  # for the capital and the final punctuation that a clause may gain


def split_clauses(
    tokens: list[Token], conventions: Conventions, max_token_count: int
) -> list[list[Token]]:
    """Return non-blank slices of `tokens`, each of at most `max_token_count` subword tokens."""
    profile = conventions.profile

    def follows_separator(part: list[Token], index: int) -> bool:
        """Whether a symbol or a mark that the model has not learned precedes `index`."""
        is_spaced = part[index - 1].kind == "space"
        token = part[index - 1 - is_spaced]
        if token.kind in ("markup", "delimiter") and token.nesting < 0:  # "<b>Note:</b> text"
            token = part[index - 2 - is_spaced]
        kind = _get_mark_class(token) or token.kind
        if part[index].kind == "space":
            return False
        is_quoted = "quote" in (token.kind, part[index].kind)
        if is_quoted and "quote" not in profile.frequent_kinds and _follows_comma(part, index):
            return True  # direct speech
        if kind in profile.frequent_kinds:
            return False
        if kind == "symbol" or token.text == "-":
            return is_spaced and part[index - 3].kind == "space"
        return token.text == "—" or (is_spaced and kind in ("colon", "semicolon", "dash"))

    def starts_sentence(part: list[Token], index: int) -> bool:
        token = part[index]
        is_starter = token.kind == "name" or token.text.lower() in profile.sentence_starters
        return is_starter and _follows_comma(part, index)

    def is_conjunction(part: list[Token], index: int) -> bool:
        return part[index - 1].kind == "space" and part[index].text in profile.conjunctions

    parts = [tokens]
    for is_boundary, max_word_count, min_word_count in (
        (follows_separator, None if profile.case_styles is None else 0, 1),
        (starts_sentence, profile.usual_word_count, MIN_SENTENCE_WORDS),
        (_follows_comma, profile.max_word_count, MIN_CLAUSE_WORDS),
        (is_conjunction, profile.max_word_count, MIN_CONJUNCT_WORDS),
    ):
        if max_word_count is not None:
            parts = [
                clause
                for part in parts
                for clause in _split_at(part, is_boundary, max_word_count, min_word_count)
            ]

    def count_tokens(text: str) -> int:
        return len(conventions.tokenizer.source.encode(text)) + CONVERSION_TOKEN_MARGIN

    return [clause for part in parts for clause in _bisect(part, count_tokens, max_token_count)]


def _get_mark_class(token: Token) -> str:
    return classify_mark(token.text[0]) if token.kind == "punctuation" else ""


def _follows_comma(tokens: list[Token], index: int) -> bool:
    """Whether a clause can start at `index`, after a comma, a colon or a semicolon."""
    if tokens[index].kind == "space" or tokens[index].nesting < 0:
        return False
    is_spaced = tokens[index - 1].kind == "space"
    mark_index = index - 1 - is_spaced
    mark = tokens[mark_index - (tokens[mark_index].nesting < 0)]
    is_comma = _get_mark_class(mark) in ("comma", "colon", "semicolon")
    return is_comma and (is_spaced or not mark.text.isascii())


def _split_at(
    tokens: list[Token],
    is_boundary: Callable[[list[Token], int], bool],
    max_word_count: int,
    min_word_count: int,
) -> list[list[Token]]:
    word_counts = list(accumulate(map(is_content, tokens), initial=0))
    if word_counts[-1] <= max_word_count:
        return [tokens]
    starts = [0]
    for index in range(2, len(tokens)):
        left_count = word_counts[index] - word_counts[starts[-1]]
        right_count = word_counts[-1] - word_counts[index]
        if min(left_count, right_count) >= min_word_count and is_boundary(tokens, index):
            starts.append(index)
    return [tokens[start:end] for start, end in pairwise([*starts, len(tokens)])]


def _bisect(
    tokens: list[Token], count_tokens: Callable[[str], int], max_token_count: int
) -> Iterator[list[Token]]:
    """Split near the middle, preferably after punctuation, until each part is within the limits."""
    if not any(token.kind != "space" for token in tokens):
        return
    # A stand-in has about two subword tokens, and a marker has none.
    text = join_tokens(
        Token("x x", "word") if token.kind in SPAN_KINDS else token
        for token in tokens
        if token.kind not in MARKER_KINDS
    )
    if not any(token.kind == "word" for token in tokens) or (
        len(text) < MAX_TYPICAL_TOKEN_CHARACTERS * max_token_count
        and sum(token.kind in SPAN_KINDS for token in tokens) <= MAX_SPANS
        and sum(token.kind in MARKER_KINDS for token in tokens) <= MAX_MARKERS
        and (
            len(text.encode()) + CONVERSION_TOKEN_MARGIN < max_token_count
            or count_tokens(text) <= max_token_count
        )
    ):
        yield tokens
        return
    if len(tokens) == 1:  # a word that exceeds the limit is not language
        yield [Token(tokens[0].text, "code", tokens[0].target or tokens[0].text)]
        return
    middle = len(tokens) // 2
    split_index = min(
        range(max(1, middle // 2), max(2, middle * 3 // 2 + 1)),
        key=lambda index: (
            tokens[index - 1].kind != "space",
            not _get_mark_class(tokens[max(0, index - 2)]),
            abs(index - middle),
        ),
    )
    for half in (tokens[:split_index], tokens[split_index:]):
        yield from _bisect(half, count_tokens, max_token_count)
