"""The representation that all formats share: a block is a flat list of text and inline codes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple

CodeKind = Literal[
    "open",  # starts a range of words, such as a link
    "close",
    "marker",  # a position between words, such as a footnote reference
    "word",  # functions as a word of the sentence, such as inline code or a variable
    "soft_break",  # line wrapping, which separates segments only at the end of a sentence
    "line_break",  # an explicit break, which separates segments unless the sentence continues
    "boundary",  # always separates segments
]
BREAK_KINDS = ("soft_break", "line_break")
NEWLINE_PATTERN = re.compile(r"(?<![ \t])([ \t]*+\n[ \t\n]*+)")


@dataclass(frozen=True, eq=False, slots=True)
class Code:
    """Markup that is not translated. Codes compare by identity."""

    kind: CodeKind
    markup: Any  # what the format needs to write it
    name: str = ""  # equal in an `open` code and its `close` code
    is_ordered: bool = False  # it must stay in order with the markers and other ordered codes
    literal: str = ""  # a placeholder as typed, which is how a translation memory has it


Item = str | Code
Block = list[Item]


class TranslatedBlock(NamedTuple):
    items: Block
    flags: list[str]


# A format calls this once, with all its blocks. Each result has the codes of its block, nested in
# the same way; only a break is omitted if the translation has too few words for it.
BlockTranslator = Callable[[Sequence[Block]], list[TranslatedBlock]]


def get_visible_text(item: Item) -> str:
    """The text of `item` for sentence boundaries and lengths. A word code counts as a digit."""
    if isinstance(item, str):
        return item
    return {"word": "0", "soft_break": " ", "line_break": "\n", "boundary": "\n"}.get(item.kind, "")


def has_letters(items: Iterable[Item]) -> bool:
    return any(isinstance(item, str) and any(map(str.isalpha, item)) for item in items)


def is_break(item: Item) -> bool:
    return isinstance(item, Code) and item.kind in BREAK_KINDS


def merge_texts(items: Iterable[Item]) -> Block:
    """Concatenate adjacent strings and remove empty ones."""
    merged: Block = []
    for is_text, group in groupby(filter(None, items), key=lambda item: isinstance(item, str)):
        members = list(group)
        merged += ["".join(map(str, members))] if is_text else members
    return merged


def split_text(text: str, pattern: re.Pattern[str], create_code: Callable[[str], Item]) -> Block:
    """Split `text` at `pattern`, which has one group around all of it, and convert each match."""
    parts = pattern.split(text)
    return [create_code(part) if index % 2 else part for index, part in enumerate(parts) if part]


def split_soft_breaks(text: str) -> Block:
    return split_text(text, NEWLINE_PATTERN, lambda markup: Code("soft_break", markup))


def join_items(items: Iterable[Item], escape_text: Callable[[str], str] = str) -> str:
    """Serialize a block whose codes have strings as their markup."""
    return "".join(escape_text(item) if isinstance(item, str) else item.markup for item in items)


def pair_codes(items: Iterable[Item]) -> dict[Code, Code]:
    """Map each `open` code to its `close` code and back. The pairs do not overlap."""
    partners: dict[Code, Code] = {}
    stack: list[Code] = []
    open_counts: Counter[str] = Counter()
    for code in items:
        if isinstance(code, str):
            continue
        if code.kind == "open":
            stack.append(code)
            open_counts[code.name] += 1
        while code.kind == "close" and code not in partners and open_counts[code.name]:
            opening = stack.pop()
            open_counts[opening.name] -= 1
            if opening.name == code.name:
                partners |= {opening: code, code: opening}
    return partners


def split_edges(items: Block) -> tuple[Block, Block, Block]:
    """Return the whitespace and codes before the words, the words, and those after them.

    A pair around only some of the words belongs to the middle part.
    """
    indices = [index for index, item in enumerate(items) if get_visible_text(item).strip()]
    if not indices:
        return items, [], []
    partners = pair_codes(items)
    inner = {partners.get(i) for i in items[indices[0] : indices[-1]] if isinstance(i, Code)}
    indices += [index for index, item in enumerate(items) if item in inner]
    start, end = min(indices), max(indices) + 1
    prefix, middle, suffix = items[:start], items[start:end], items[end:]
    if isinstance(first := middle[0], str):
        middle[0] = stripped = first.lstrip()
        prefix.append(first.removesuffix(stripped))
    if isinstance(last := middle[-1], str):
        middle[-1] = stripped = last.rstrip()
        suffix.insert(0, last.removeprefix(stripped))
    return prefix, middle, suffix
