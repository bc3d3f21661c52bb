"""What SubRip and WebVTT share: cue text with tags, and sentences that span several cues."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dragoman.documents.items import (
    Block,
    BlockTranslator,
    Code,
    get_visible_text,
    has_letters,
    join_items,
    pair_codes,
    split_edges,
    split_text,
)

MAX_GAP_SECONDS = 1.5  # between two cues of one sentence
MAX_JOINED_CUES = 6  # for captions without punctuation
TAG = r"</?[a-zA-Z][^<>\n]{0,200}>|<\d[\d:.]{5,20}>|\{\\[^{}\n]{0,200}\}"
MARKUP_PATTERN = re.compile(rf"({TAG}|\n+)")
TAG_NAME_PATTERN = re.compile(r"<(/?)([a-zA-Z]+)")
TIMESTAMP_TAG_PATTERN = re.compile(r"<\d[\d:.]+>")
VOICE_PATTERN = re.compile(r"<v[ .][^<>]*>")
# A dialogue dash, a speaker's name, a sound description or a lyric.
TURN_START_PATTERN = re.compile(
    r"\s*(?:[-–—\[♪♫]|>>|[A-Z][A-Z ]{1,20}:|\([^()]*\)\s*$|\([A-Z ]+\))"
)
TURN_END_PATTERN = re.compile(r"(?:[\]♪♫]|^\s*\([^()]*\))\s*$")


class Cue(NamedTuple):
    start_seconds: float
    end_seconds: float
    text: str


def translate_cues(
    cues: Sequence[Cue],
    translate: BlockTranslator,
    unescape_text: Callable[[str], str],
    escape_text: Callable[[str], str],
) -> list[str]:
    """Return the text of each cue. Tags around the whole of a cue stay in that cue."""
    edges = [split_edges(_split_cue(cue.text, unescape_text)) for cue in cues]
    block: Block = []
    joined_count = 0
    for index, (_, words, _) in enumerate(edges):
        is_joined = (
            0 < joined_count < MAX_JOINED_CUES
            and _is_continuous(cues[index - 1], cues[index])
            and not _is_turn_boundary(edges[index - 1][1], words)
        )
        joined_count = joined_count + 1 if is_joined else 1
        block += [Code("soft_break" if is_joined else "boundary", index), *words]

    translations = dict(_split_at_cues(translate([block])[0].items))
    texts, words = [], []
    for index, (prefix, _, suffix) in enumerate(edges):
        # If a sentence has fewer words than cues, the previous cue's words stay on the screen.
        words = translations.get(index, words)
        texts.append(join_items([*prefix, *words, *suffix], escape_text))
    return texts


def _split_cue(text: str, unescape_text: Callable[[str], str]) -> Block:
    items = split_text(text, MARKUP_PATTERN, _create_code)
    items = [unescape_text(item) if isinstance(item, str) else item for item in items]
    lines: list[Block] = [[]]
    break_indices = []
    for index, item in enumerate(items):
        if isinstance(item, Code) and item.kind == "soft_break":
            lines.append([])
            break_indices.append(index)
        else:
            lines[-1].append(item)
    for index, left, right in zip(break_indices, lines, lines[1:], strict=False):
        if _is_turn_boundary(left, right):
            items[index] = Code("boundary", join_items([items[index]]))
    return items


def _create_code(markup: str) -> Code:
    if markup[0] == "\n":
        return Code("soft_break" if markup == "\n" else "boundary", markup)
    if match := TAG_NAME_PATTERN.match(markup):
        name = match[2].lower()
        return Code("boundary" if name == "v" else "close" if match[1] else "open", markup, name)
    return Code("marker", markup)


def _is_continuous(previous: Cue, cue: Cue) -> bool:
    """Whether words may move between the cues. A timestamp tag must stay within its cue's times."""
    return (
        previous.start_seconds < cue.start_seconds <= previous.end_seconds + MAX_GAP_SECONDS
        and VOICE_PATTERN.findall(cue.text)[:1] in ([], VOICE_PATTERN.findall(previous.text)[-1:])
        and not TIMESTAMP_TAG_PATTERN.search(previous.text + cue.text)
    )


def _is_turn_boundary(left: Block, right: Block) -> bool:
    left_text, right_text = ("".join(map(get_visible_text, items)) for items in (left, right))
    return (
        not (has_letters(left) and has_letters(right))
        or bool(TURN_END_PATTERN.search(left_text))
        or bool(TURN_START_PATTERN.match(right_text))
    )


def _split_at_cues(items: Block) -> Iterator[tuple[int, Block]]:
    """Yield each cue's index and items. A pair that spans cues is closed and opened again."""
    partners = pair_codes(items)
    stack: list[Code] = []
    cue_index, cue_items = -1, list[str | Code]()
    for item in items:
        if isinstance(item, Code) and isinstance(item.markup, int):
            stack = stack if item.kind == "soft_break" else []
            yield cue_index, [*cue_items, *(partners[code] for code in reversed(stack))]
            cue_index, cue_items = item.markup, [*stack]
            continue
        cue_items.append(item)
        if isinstance(item, Code) and item in partners:
            stack = [*stack, item] if item.kind == "open" else stack[:-1]
    yield cue_index, cue_items
