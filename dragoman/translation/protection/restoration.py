"""Restoration: locating the stand-ins in a hypothesis, and repairing it so each span occurs once.

A located span is replaced by a sentinel, one character that also replaces it in the source. The
word alignment links the two, and neither recasing nor the placement of markers can alter them.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import regex

from dragoman.text.normalization import collapse_whitespace
from dragoman.text.punctuation import INVERTED_MARKS, strip_final_punctuation
from dragoman.text.spans import (
    APOSTROPHES,
    DOUBLE_QUOTES,
    MARKER_KINDS,
    NUMERIC_KINDS,
    SPAN_KINDS,
    Token,
    join_tokens,
    tokenize_line,
)
from dragoman.text.words import UNSPACED_SCRIPTS, split_words
from dragoman.translation.protection.casing import capitalize_initial, recase_characters
from dragoman.translation.protection.markers import WordAlignment, insert_markers
from dragoman.translation.protection.masking import Variant, build_source, get_spans
from dragoman.translation.protection.occurrences import find_occurrences
from dragoman.translation.protection.profile import Conventions, StandIn, TargetProfile
from dragoman.translation.protection.segments import Segment

# CJK compatibility ideographs: caseless, each a word of its own, and absent from normalized text.
FIRST_SENTINEL = 0x2F800
SENTINEL_PATTERN = re.compile("[\U0002f800-\U0002f8ff]")
UNSPACED_PATTERN = regex.compile(f"[{UNSPACED_SCRIPTS}]")
NUMBER_PATTERN = re.compile(r"\d+(?:[.,]\d+|\s\d{3})*")
AMOUNT_PATTERN = regex.compile(rf"(?:\p{{Sc}}\s?)?{NUMBER_PATTERN.pattern}(?:\s?[%\p{{Sc}}])?")
# Digits that would extend a span to another number, as in "6.8.8.8" for "6.8".
ATTACHED_DIGITS_PATTERN = re.compile(
    rf"(?<={SENTINEL_PATTERN.pattern})(?:[.,:]?\d++)++"
    rf"|(?<!\d)(?<!\d[.,:])(?:\d++[.,:]?)++(?={SENTINEL_PATTERN.pattern})"
)
# A number that is no span, or a suffix that extends a stand-in, as in "dix-huit" for "dix".
FRAGMENT_PATTERN = re.compile(rf"\d+|{SENTINEL_PATTERN.pattern}-\w")
PRECEDING_WORD_PATTERN = regex.compile(rf"(?r)(?<![\w-])(\w+)([ {APOSTROPHES}])\Z")
MIN_INFLECTED_NAME_LENGTH = 3


class Draft(NamedTuple):
    """A hypothesis with sentinels. It suffices for the selection, and needs no word alignment."""

    text: str
    outputs: Sequence[str] = ()  # the text to write for each span
    repair_count: int = 0  # of the spans that the hypothesis omitted or repeated
    fragment_count: int = 0  # of `FRAGMENT_PATTERN`


def build_draft(
    segment: Segment, variant: Variant, hypothesis: str, conventions: Conventions
) -> Draft | None:
    """Locate the spans in `hypothesis`. Return None if `variant` relies on lost markers."""
    markers = [token for token in segment.tokens if token.kind in MARKER_KINDS]
    text = SENTINEL_PATTERN.sub("", hypothesis)
    if segment.ending is not None:
        text = strip_final_punctuation(text.removesuffix(segment.ending.strip()))
        if not segment.ending and segment.tokens[0].text not in INVERTED_MARKS:
            text = text.lstrip(INVERTED_MARKS)
    text, outputs, deletion_count = _locate_spans(text, segment, variant, conventions)
    if variant.keeps_markers:
        if _get_marker_signature(tokenize_line(text)) != _get_marker_signature(markers):
            return None
    elif markers:
        text = _remove_generated_markers(text, markers)
    if not outputs:
        return Draft(text)
    text, digit_count = ATTACHED_DIGITS_PATTERN.subn("", text)
    missing_count = len(outputs) - len(SENTINEL_PATTERN.findall(text))
    source = "".join(
        chr(FIRST_SENTINEL) if token.kind in SPAN_KINDS else token.text
        for token in segment.tokens
        if token.kind not in MARKER_KINDS
    )
    fragment_count = len(FRAGMENT_PATTERN.findall(text)) - len(FRAGMENT_PATTERN.findall(source))
    fragment_count -= missing_count - variant.stand_ins.count(None)  # garbled copies are replaced
    repair_count = deletion_count + digit_count + missing_count
    return Draft(text, outputs, repair_count, max(0, fragment_count))


def restore_translation(
    segment: Segment,
    variant: Variant,
    draft: Draft,
    conventions: Conventions,
    target: TargetProfile,
    parentheticals: Mapping[str, str],
) -> str:
    """Return the translation of `segment`, with its spans, markers, casing and ending."""
    spans, text = get_spans(segment), draft.text
    sentinels = [chr(FIRST_SENTINEL + index) for index in range(len(spans))]
    source, offsets = build_source(segment, sentinels)
    span_offsets = [
        offset
        for token, offset in zip(segment.tokens, offsets, strict=True)
        if token.kind in SPAN_KINDS
    ]
    for index, (sentinel, span) in enumerate(zip(sentinels, spans, strict=True)):
        if sentinel not in text:
            alignment = WordAlignment(source, text, conventions.lexicon)
            text = _insert_span(alignment, span_offsets[index], span, variant.stand_ins[index])
            text = ATTACHED_DIGITS_PATTERN.sub("", text)
    text = collapse_whitespace(text, keep_no_break_spaces=True) + (segment.ending or "")

    characters = recase_characters(text, segment.case_style, conventions.profile.target_cased_forms)
    has_markers = any(token.kind in MARKER_KINDS for token in segment.tokens)
    inserts_markers = has_markers and not variant.keeps_markers
    if inserts_markers or any(token.is_emphasized for token in segment.tokens):
        alignment = WordAlignment(source, text, conventions.lexicon)
        for token, offset in zip(segment.tokens, offsets, strict=True):
            if token.is_emphasized:
                start, end = alignment.project_range(offset, offset + len(token.text))
                characters[start:end] = map(str.upper, characters[start:end])
    for sentinel, span, stand_in, output in zip(
        sentinels, spans, variant.stand_ins, draft.outputs, strict=True
    ):
        offset = text.index(sentinel)
        if not stand_in or stand_in.source != span.text:
            initial = output[:1].lower() if span.kind in ("name", "term") else ""
            _correct_elision(characters, text[:offset], initial, target, conventions)
        if span.kind == "term" and output.islower() and segment.case_style == "upper":
            output = output.upper()
        is_initial = span.kind == "term" and not split_words(text[:offset]) and output.islower()
        has_capital = (
            segment.case_style not in ("lower", "continuation") and variant.text[:1].isupper()
        )
        characters[offset] = capitalize_initial(output) if is_initial and has_capital else output
    if inserts_markers:
        return insert_markers(characters, segment.tokens, offsets, alignment, parentheticals)
    return "".join(characters)


def _correct_elision(
    characters: list[str],
    prefix: str,
    initial: str,
    target: TargetProfile,
    conventions: Conventions,
) -> None:
    """Make the word that ends `prefix` agree with a span's `initial` instead of its stand-in's."""
    if not (match := PRECEDING_WORD_PATTERN.match(prefix.lower())):
        return
    word, separator, index = match[1], match[2], len(prefix) - 1
    if separator == " ":
        if initial in set(target.elisions.get(word, "")):
            characters[index - 1 : index + 1] = "", target.apostrophe
        return
    full_forms = [form for form in target.elisions if form[:-1] == word]
    if full_forms and not any(initial in set(target.elisions[form]) for form in full_forms):
        letter = max(full_forms, key=conventions.lexicon.target.get_count)[-1]
        is_uppercase = "".join(characters).isupper()
        characters[index] = f"{letter.upper() if is_uppercase else letter} "


def _locate_spans(
    text: str, segment: Segment, variant: Variant, conventions: Conventions
) -> tuple[str, list[str], int]:
    """Replace each stand-in with its span's sentinel, and delete surplus copies of either.

    Also return the text to write for each span, and the number of deletions.
    """
    spans = get_spans(segment)
    outputs = [span.target for span in spans]
    indices_by_targets = defaultdict(list)
    for index, stand_in in enumerate(variant.stand_ins):
        if stand_in:
            indices_by_targets[tuple(stand_in.targets)].append(index)
    deletion_count = 0
    for targets, indices in sorted(indices_by_targets.items(), key=lambda item: -len(item[0][0])):
        span, ranges = spans[indices[0]], find_occurrences(targets, text)
        is_inflectable = span.kind == "name" or (span.kind == "number" and span.text[-1].isalpha())
        is_distinct = targets[0].isdigit() or len(targets[0]) >= MIN_INFLECTED_NAME_LENGTH
        if not ranges and is_inflectable and is_distinct:
            ranges = find_occurrences(targets, text, allows_suffix=True)
        if len(ranges) > len(indices):
            # The same word may also translate an unmasked word of the source.
            surplus = {text[start:end].lower() for start, end in ranges}
            if len(find_occurrences(targets, variant.text)) > len(indices) or any(
                surplus.intersection(conventions.find_translations(token.text.lower()))
                for token in segment.tokens
                if token.kind == "word"
            ):
                literal = [(start, end) for start, end in ranges if text[start:end] == targets[0]]
                ranges = (literal if len(literal) >= len(indices) else ranges)[: len(indices)]
        for position, (start, end) in reversed(list(enumerate(ranges))):
            replacement = ""
            if position < len(indices):
                index = indices[position]
                replacement = chr(FIRST_SENTINEL + index)
                # A number that the model copied keeps its digits' script and its separators.
                is_copy = targets[0] == outputs[index] == spans[index].text and span.kind != "time"
                if is_copy and NUMBER_PATTERN.fullmatch(text, start, end):
                    outputs[index] = text[start:end]
            deletion_count += not replacement
            text = text[:start] + replacement + text[end:]
    for span in spans:
        is_present = span.kind != "term" and span.target.lower() in text.lower()
        if is_present and not (
            span.kind == "name" and find_occurrences([span.target], variant.text)
        ):
            for start, end in reversed(find_occurrences([span.target], text)):
                text, deletion_count = text[:start] + text[end:], deletion_count + 1
    return text, outputs, deletion_count


def _get_marker_signature(tokens: Sequence[Token]) -> tuple[list[str], list[str]]:
    """Return the tags in order, and the other markers in any order and quotation style."""
    markers = [token for token in tokens if token.kind in MARKER_KINDS]
    tags = [token.text for token in markers if token.kind == "markup"]
    return tags, sorted('"' if token.kind == "quote" else token.text for token in markers)


def _remove_generated_markers(text: str, markers: Sequence[Token]) -> str:
    """The source had no markers, so any that the model generated would be a duplicate."""
    removed = {token.text for token in markers}
    if any(token.kind == "quote" for token in markers):
        removed.update(DOUBLE_QUOTES)
    if not any(marker in text for marker in removed):
        return text
    tokens = tokenize_line(text)
    return join_tokens(t for t in tokens if t.text not in removed or t.kind == "punctuation")


def _insert_span(
    alignment: WordAlignment, source_offset: int, span: Token, stand_in: StandIn | None
) -> str:
    """Return the target with the sentinel at `source_offset`, in place of a garbled copy if any."""
    text, sentinel = alignment.target, alignment.source[source_offset]
    offset = alignment.project_offset(source_offset)
    stand_in_words = split_words(stand_in.source) if stand_in else []

    def is_garbled_copy(start: int, end: int) -> bool:
        word = text[start:end]
        if any(
            word.lower() in alignment.lexicon.source.get_translations(w) for w in stand_in_words
        ):
            return True
        if span.kind in NUMERIC_KINDS or any(map(str.isdigit, "".join(stand_in_words))):
            return word[0].isdigit()
        return bool(stand_in) and start > 0 and word.istitle()

    garbled = [bounds for bounds in alignment.find_unaligned_words() if is_garbled_copy(*bounds)]
    if garbled:
        start, end = min(garbled, key=lambda bounds: abs(bounds[0] - offset))
        for match in AMOUNT_PATTERN.finditer(text):  # "1 250,50 $" has three words
            if match.start() < end and start < match.end():
                start, end = min(start, match.start()), max(end, match.end())
        return text[:start] + sentinel + text[end:]
    left, right = text[:offset], text[offset:]
    is_unspaced = UNSPACED_PATTERN.search(SENTINEL_PATTERN.sub("", left[-1:] + right[:1]))
    space = "" if is_unspaced else " "
    is_word_attached = right[:1].isalnum() or (right[:1] in "'’-" and right[1:2].isalnum())
    return left + space * bool(left) + sentinel + space * is_word_attached + right
