"""Conversion between a segment and the line that the Translator reads, with tags for its codes."""

import re
from collections import deque
from itertools import count

import regex

from dragoman.documents.items import Block, Code, Item, is_break, merge_texts, pair_codes

TAG_NUMBER_PATTERN = re.compile(r"[<{]/?[gx](\d{1,9})")
WHITESPACE_PATTERN = re.compile(r"[^\S\u00a0\u202f\u3000]+")
OPENING_TAGS_PATTERN = re.compile(r"(?:<g\d+> ?)+")
CLOSING_TAGS_PATTERN = re.compile(r"(?: ?</g\d+>)+")
MID_WORD_MARKERS_PATTERN = regex.compile(r"(?<=\p{L})((?:<x\d+/>)++)(\p{Ll}++)")
NON_XML_PATTERN = re.compile("[\x00-\x08\x0e-\x1b\ud800-\udfff\ufffe\uffff]")


class TaggedLine:
    """A pair of codes is `<g1>…</g1>`, a word `{x2}`, a break a space, any other code `<x3/>`."""

    def __init__(self, segment: Block, uses_literals: bool) -> None:
        """With `uses_literals`, a placeholder is written as typed instead of as a tag."""
        self.codes = [item for item in segment if isinstance(item, Code) and not is_break(item)]
        self.partners = pair_codes(self.codes)
        source_text = "".join(i if isinstance(i, str) else i.literal for i in segment)
        used_numbers = set(map(int, TAG_NUMBER_PATTERN.findall(source_text)))
        numbers = (number for number in count(1) if number not in used_numbers)
        self.labels: dict[Code, str] = {}
        for code in self.codes:
            if code.kind == "word":
                label = code.literal if uses_literals else ""
                self.labels[code] = label or f"{{x{next(numbers)}}}"
            elif code not in self.partners:
                self.labels[code] = f"<x{next(numbers)}/>"
            elif code.kind == "open":
                number = next(numbers)
                self.labels |= {code: f"<g{number}>", self.partners[code]: f"</g{number}>"}
        text = "".join(i if isinstance(i, str) else self.labels.get(i, " ") for i in segment)
        self.text = _normalize_whitespace(MID_WORD_MARKERS_PATTERN.sub(r"\2\1", text))

    @property
    def has_duplicate_labels(self) -> bool:
        return len(set(self.labels.values())) < len(self.labels)

    def parse_translation(self, translation: str) -> Block | None:
        """Return its items, or None unless it has each code once, nested and ordered validly."""
        text = _normalize_whitespace(NON_XML_PATTERN.sub("", translation))
        if not self.codes:
            return [text] if text else None
        pending: dict[str, deque[Code]] = {}
        for code in self.codes:
            pending.setdefault(self.labels[code], deque()).append(code)
        typed_labels = {code.literal for code in self.codes if code.literal in pending}
        alternatives = [r"</?g\d+>|<x\d+/>|\{x\d+\}"]
        alternatives += map(re.escape, sorted(typed_labels, key=len, reverse=True))
        items: list[Item] = []
        for index, part in enumerate(re.split(f"({'|'.join(alternatives)})", text)):
            if index % 2 == 0 or part not in pending:
                items.append(part)
            elif pending[part]:
                items.append(pending[part].popleft())
            else:
                return None
        codes = [item for item in items if isinstance(item, Code)]
        if any(pending.values()) or self._get_structure(codes) != self._get_structure(self.codes):
            return None
        return merge_texts(items)

    def _get_structure(self, codes: list[Code]) -> tuple[dict[Code, Code | None], list[Code]]:
        """Return the innermost pair around each code but the words, and the ordered codes."""
        parents: dict[Code, Code | None] = {}
        stack: list[Code] = []
        for code in codes:
            if code.kind != "word":
                parents[code] = stack[-1] if stack else None
            if code in self.partners:
                stack[-1:] = [*stack[-1:], code] if code.kind == "open" else []
        return parents, [
            code
            for code in codes
            if code.is_ordered or not (code.kind == "word" or code in self.partners)
        ]


def _normalize_whitespace(text: str) -> str:
    """Collapse whitespace, and move it from the inner side of a pair's tags to the outer side."""
    text = WHITESPACE_PATTERN.sub(" ", text)
    text = OPENING_TAGS_PATTERN.sub(
        lambda tags: " " * (" " in tags[0]) + _remove_spaces(tags), text
    )
    text = CLOSING_TAGS_PATTERN.sub(
        lambda tags: _remove_spaces(tags) + " " * (" " in tags[0]), text
    )
    return WHITESPACE_PATTERN.sub(" ", text).strip(" ")


def _remove_spaces(tags: re.Match[str]) -> str:
    return tags[0].replace(" ", "")
