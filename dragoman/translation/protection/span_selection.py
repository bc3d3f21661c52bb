"""The spans that depend on the corpus or the glossary: terms, names, units and other scripts."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, pairwise

import regex

from dragoman.text.spans import (
    APOSTROPHES,
    NUMERIC_KINDS,
    SPAN_KINDS,
    Token,
    join_tokens,
)
from dragoman.text.unicode_scripts import get_script
from dragoman.translation.protection.casing import capitalize_initial, find_word_indices
from dragoman.translation.protection.profile import Conventions, TargetProfile

SUFFIXED_NUMBER_PATTERN = regex.compile(r"(\d[\d.,:]*+)(\p{Ll}{1,3})")
INTEGER_PLACEHOLDER_PATTERN = regex.compile(r"%.*[diuf]|\{.*:.*[df]\}")
SCRIPT_LETTER_PATTERN = regex.compile(r"[\p{L}--[\p{Common}\p{Inherited}ªº]]", regex.VERSION1)
# A whole number with digit groups or decimals, which excludes dates and versions such as "1.2.3".
SEPARATED_NUMBER_PATTERN = regex.compile(
    r"(?<![\w.,:/-])(?:[1-9]\d{0,2}(?P<group>[.,])\d{3}(?:(?P=group)\d{3})*+(?!\d)|\d++)"
    r"(?:(?P<decimal>[.,])\d++)?+(?![.,:/-]\d)"
)
MAX_UNIT_LENGTH = 4
# A shorter and rarer word, such as "g", occurs in a corpus as an initial or in an abbreviation.
MIN_WORD_LENGTH, MIN_SHORT_WORD_COUNT = 3, 20
MAX_OPERATOR_TOKENS = 3  # between two spans that merge, spaces included


def merge_tokens(tokens: list[Token], kind: str) -> Token:
    target = "".join(token.target or token.text for token in tokens)
    return Token(join_tokens(tokens), kind, target)


def mark_terms(tokens: list[Token], terms: Iterable[tuple[int, int, str]]) -> list[Token]:
    """Replace the tokens of each glossary match, unless it is part of a URL or another span."""
    offsets = [0, *accumulate(len(token.text) for token in tokens)]
    marked: list[Token] = []
    consumed = 0
    for start, end, target in terms:
        first, last = bisect_left(offsets, start), bisect_left(offsets, end)
        if first >= consumed and (offsets[first], offsets[last]) == (start, end):
            term = Token(join_tokens(tokens[first:last]), "term", target)
            marked += [*tokens[consumed:first], term]
            consumed = last
    return marked + tokens[consumed:]


def apply_corpus_conventions(token: Token, conventions: Conventions) -> Token:
    """Reclassify `token` by what the corpus translates, copies or has never seen."""
    profile, text = conventions.profile, token.text
    if token.kind == "word":
        is_ascii_known = text.isascii() and "Latin" in profile.scripts
        letters = () if is_ascii_known else set(SCRIPT_LETTER_PATTERN.findall(text))
        is_foreign = any(get_script(letter) not in profile.scripts for letter in letters)
        return Token(text, "foreign", text) if is_foreign else token
    if token.kind == "punctuation" and text in APOSTROPHES:
        return token._replace(text=profile.apostrophe or text, target=text)
    if token.kind in profile.translated_kinds or text in profile.translated_spans:
        if token.kind != "term":
            return Token(text, "word" if any(map(str.isalpha, text)) else "punctuation")
    elif token.kind == "code" and (match := SUFFIXED_NUMBER_PATTERN.fullmatch(text)):
        if match[2] in profile.number_suffixes:
            return Token(text, "number", match[1])
        return token._replace(kind="time" if ":" in text else "quantity")
    return token


def mark_names(tokens: list[Token], conventions: Conventions, has_name_casing: bool) -> list[Token]:
    """Mark the words of a truecased sentence that are unseen names, or rare and copied ones."""
    tokens, word_indices = list(tokens), find_word_indices(tokens)
    initial_indices = set(word_indices[:1])
    for previous, index in pairwise(word_indices):
        if any(token.text == ":" or token.nesting > 0 for token in tokens[previous:index]):
            initial_indices.add(index)  # the start of a quotation or a label is capitalized too

    def is_name(index: int) -> bool:
        text, word = tokens[index].text, tokens[index].text.lower()
        if text in conventions.common_capitalized_words or word == text.upper():
            return False
        if text in conventions.copied_names:
            is_positional = index in initial_indices or not has_name_casing
            return not is_positional or word in conventions.profile.cased_forms
        if not has_name_casing:
            return conventions.find_stem(word) is None
        if text == word:
            return False
        if index in initial_indices:
            return conventions.find_stem(word) is None
        return not tokens[index].is_emphasized

    def convert_to_name(index: int) -> None:
        text, typed = tokens[index].text, tokens[index].target
        tokens[index] = Token(capitalize_initial(text), "name", typed or text)

    for index, token in enumerate(tokens):
        is_eligible = index in initial_indices or token.text[0].isupper() or not has_name_casing
        if token.kind == "word" and is_eligible and is_name(index):
            convert_to_name(index)
    # A frequent name is part of an adjacent unseen one, as in "New Plymouth" or "O'Rourke".
    for index, token in enumerate(tokens):
        if token.kind == "word" and token.text.istitle():
            for step in (-1, 1):
                if 0 <= index + 2 * step < len(tokens) and tokens[index + 2 * step].kind == "name":
                    separator = tokens[index + step].text
                    is_prefix = step == 1 and separator in APOSTROPHES + "-"
                    if is_prefix or (separator in " -" and token.text in conventions.copied_names):
                        convert_to_name(index)
                        break
    return tokens


def merge_adjacent_spans(tokens: list[Token], conventions: Conventions) -> list[Token]:
    """Merge the parts of one name, formula or measurement, which then need one stand-in."""
    groups: list[tuple[str, list[Token]]] = []  # each with the kind of the merged token
    span_index = -1  # of the last group that is a span
    for token in tokens:
        kind = None
        if span_index >= 0 and len(groups) - span_index - 1 <= MAX_OPERATOR_TOKENS:
            gap = [group[0] for _, group in groups[span_index + 1 :]]
            kind = _get_merged_kind(groups[span_index][0], gap, token, conventions)
        if kind:
            group = groups[span_index][1]
            group += [*gap, token]
            groups[span_index:] = [(kind, group)]
        else:
            span_index = len(groups) if token.kind in SPAN_KINDS else span_index
            groups.append((token.kind, [token]))
    return [merge_tokens(group, kind) if group[1:] else group[0] for kind, group in groups]


def convert_separators(tokens: list[Token], target: TargetProfile) -> list[Token]:
    """Give the targets' separators to quantities. A bare "3.11" may be a version or a section."""

    def convert_token(token: Token) -> Token:
        def convert_number(match: regex.Match[str]) -> str:
            group, decimal = match["group"], match["decimal"]
            if group and group not in target.group_separators:
                return match[0]
            if not group and token.kind != "quantity" and match[0][-1] == token.target[-1]:
                return match[0]
            separators = {
                group: target.group_separators.get(group),
                decimal: target.decimal_separators.get(decimal),
            }
            return "".join(separators.get(character) or character for character in match[0])

        return token._replace(target=SEPARATED_NUMBER_PATTERN.sub(convert_number, token.target))

    return [convert_token(t) if t.kind in ("number", "quantity") else t for t in tokens]


def _get_merged_kind(
    left_kind: str, gap: list[Token], right: Token, conventions: Conventions
) -> str | None:
    if "term" in (left_kind, right.kind):
        return None
    separator = join_tokens(gap)
    if right.kind == "symbol" and not gap:
        return "quantity" if left_kind == "number" else left_kind
    if right.kind == "word":
        word = right.text.lower()
        if left_kind == "placeholder" and not gap and len(word) < MIN_WORD_LENGTH:
            return left_kind  # a modifier or a unit: "%pb", "%dms"
        is_known = conventions.is_known(word) and (
            len(word) >= MIN_WORD_LENGTH
            or conventions.lexicon.source.get_count(word) not in range(1, MIN_SHORT_WORD_COUNT)
        )
        is_unit = len(word) <= MAX_UNIT_LENGTH and not is_known and word != word.upper()
        if left_kind in NUMERIC_KINDS and separator.isspace() and is_unit:
            return "time" if left_kind == "time" else "quantity"
        return left_kind if left_kind == "quantity" and separator == "/" else None
    if right.kind not in SPAN_KINDS:
        return None
    is_numeric = left_kind in NUMERIC_KINDS and right.kind in NUMERIC_KINDS
    if separator.isspace():
        if left_kind in NUMERIC_KINDS and right.kind == "name" and right.target.isupper():
            return "time" if left_kind == "time" else "quantity"  # "20 GB", "9:00 CET"
        return left_kind if is_numeric or left_kind == right.kind != "placeholder" else None
    if all(token.kind in ("symbol", "space") or token.text in "-–" for token in gap) or (
        separator in APOSTROPHES + ".:" or (left_kind == right.kind == "foreign" and len(gap) < 3)
    ):
        return left_kind if is_numeric or left_kind == right.kind else "code"
    return None
