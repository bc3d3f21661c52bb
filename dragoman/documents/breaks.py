"""Line breaks: which of them end a segment, and where the others go in its translation."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import regex

from dragoman.documents.items import Block, Code, get_visible_text, is_break
from dragoman.text.segmentation import split_sentences
from dragoman.text.words import UNSPACED_SCRIPTS

CONTEXT_CHARACTERS = 60
FINAL_PUNCTUATION_PATTERN = regex.compile(r"[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\"']*$")
CONTINUATION_PATTERN = regex.compile(r"[\p{Ps}\p{Pi}\"']?(?:[\p{Ll}\p{Lo}]|I\b)")
BREAK_OPPORTUNITY_PATTERN = regex.compile(
    rf"(?<!«|^[-–—]) (?![?!:;»])"
    rf"|(?<=[{UNSPACED_SCRIPTS}、。，])(?=[{UNSPACED_SCRIPTS}])(?=\p{{Lo}})"
)
CANDIDATE_RADIUS = 3  # break opportunities on each side of the proportional position
PUNCTUATION_BONUS_CHARACTERS = 12


class _Position(NamedTuple):
    character_count: int  # of the preceding text, without whitespace
    follows_punctuation: bool
    item_index: int
    span: tuple[int, int] = (0, 0)  # in a text item


def split_segments(block: Block) -> Iterator[Block]:
    """Yield consecutive parts of `block`: its segments, and each code that separates two."""
    texts = list(map(get_visible_text, block))
    text, start = "".join(texts), 0
    for index, (code, end) in enumerate(zip(block, accumulate(map(len, texts)), strict=True)):
        if isinstance(code, str) or not (is_break(code) or code.kind == "boundary"):
            continue
        left = text[max(0, end - CONTEXT_CHARACTERS) : end - 1].rpartition("\n")[2].strip()
        right = text[end : end + CONTEXT_CHARACTERS].partition("\n")[0].strip()
        if code.kind == "boundary" or _is_segment_end(code, left, right):
            yield block[start:index]
            yield [code]
            start = index + 1
    yield block[start:]


def _is_segment_end(code: Code, left: str, right: str) -> bool:
    if code.kind == "line_break":
        continues = left.endswith(",") or CONTINUATION_PATTERN.match(right)
        if not (left and right and continues) or left.endswith(":"):
            return True
        return bool(FINAL_PUNCTUATION_PATTERN.search(left))
    if not (right and FINAL_PUNCTUATION_PATTERN.search(left)):
        return False
    return len(split_sentences(f"{left} {right}")) == sum(
        len(split_sentences(side)) for side in (left, right)
    )


def insert_breaks(source: Block, translation: Block) -> Block:
    """Insert the breaks of `source` between words of `translation`, at proportional positions."""
    if not any(map(is_break, source)):
        return translation
    source_positions, source_length = _find_positions(source)
    breaks: dict[int, _Position] = {}
    for position in source_positions:
        code, count = source[position.item_index], position.character_count
        if isinstance(code, Code) and (count not in breaks or code.kind == "line_break"):
            breaks[count] = position
    breaks = {count: position for count, position in breaks.items() if 0 < count < source_length}

    candidates, length = _find_positions(translation)
    insertions: dict[int, list[tuple[tuple[int, int], _Position]]] = {}
    start = 0
    for number, position in enumerate(breaks.values()):
        if start == len(candidates):
            break
        expected = position.character_count * length / source_length
        end = max(start + 1, len(candidates) - (len(breaks) - number - 1))  # reserve the others'
        nearest = bisect_left(candidates, expected, start, end - 1, key=lambda other: other[0])
        bonus = PUNCTUATION_BONUS_CHARACTERS * position.follows_punctuation
        _, index = min(
            (abs(candidates[i][0] - expected) - bonus * candidates[i].follows_punctuation, i)
            for i in range(
                max(start, nearest - CANDIDATE_RADIUS), min(end, nearest + CANDIDATE_RADIUS + 1)
            )
        )
        selected, start = candidates[index], index + 1
        insertions.setdefault(selected.item_index, []).append((selected.span, position))

    result: Block = []
    for index, item in enumerate(translation):
        offset = 0
        for (span_start, span_end), position in insertions.get(index, ()):
            result += [str(item)[offset:span_start], *_get_gap(source, position.item_index)]
            offset = span_end
        result.append(item[offset:] if isinstance(item, str) else item)
    return result


def _get_gap(source: Block, index: int) -> Block:
    """Return the inner break at `index` with the adjacent space or soft break."""
    left, code, right = source[index - 1 : index + 2]
    left = " " * left.endswith(" ") if isinstance(left, str) else left
    right = " " * right.startswith(" ") if isinstance(right, str) else right
    return [item for item in (left, code, right) if item == " " or is_break(item)]


def _find_positions(items: Block) -> tuple[list[_Position], int]:
    """Return the breaks and break opportunities, and the character count without whitespace."""
    positions, count, last_character = [], 0, ""

    def consume_text(text: str) -> tuple[int, bool]:
        nonlocal count, last_character
        text = "".join(text.split())
        count, last_character = count + len(text), text[-1:] or last_character
        return count, not last_character.isalnum()

    for index, item in enumerate(items):
        is_marker = isinstance(item, Code) and item.kind == "marker"  # such as an image
        text, offset = "0" if is_marker else get_visible_text(item), 0
        if is_break(item):
            positions.append(_Position(*consume_text(""), index))
        elif isinstance(item, str):
            for match in BREAK_OPPORTUNITY_PATTERN.finditer(text):
                preceding, offset = text[offset : match.start()], match.end()
                positions.append(_Position(*consume_text(preceding), index, match.span()))
        consume_text(text[offset:])
    return positions, count
