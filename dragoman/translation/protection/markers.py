"""Projection of tags, quotation marks and emoji onto a translation, by the word alignment."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

import regex

from dragoman.corpus.alignment import Lexicon
from dragoman.text.spans import APOSTROPHES, MARKER_KINDS, Token, is_content
from dragoman.text.words import find_word_spans

TRAILING_PUNCTUATION_PATTERN = regex.compile(r"(?:\s?[\p{Terminal_Punctuation}…])*")
MIN_LINK_WEIGHT = 0.3  # added to a link's probability, so that several weak links count


class WordAlignment:
    """The links between the words of a source and its translation. Offsets are in characters."""

    def __init__(self, source: str, target: str, lexicon: Lexicon) -> None:
        self.source, self.target, self.lexicon = source, target, lexicon
        self.source_spans, self.target_spans = find_word_spans(source), find_word_spans(target)
        source_words = [source[start:end].lower() for start, end in self.source_spans]
        target_words = [target[start:end].lower() for start, end in self.target_spans]
        self.weights = {
            (i, j): MIN_LINK_WEIGHT + lexicon.get_link_probability(source_words[i], target_words[j])
            for i, j in lexicon.align(source_words, target_words)
        }

    def find_unaligned_words(self) -> list[tuple[int, int]]:
        aligned = {j for _, j in self.weights}
        return [span for j, span in enumerate(self.target_spans) if j not in aligned]

    def project_offset(self, offset: int) -> int:
        """Return the end of the target word at the boundary that the fewest links cross, or 0."""
        count = self._project_boundary(bisect_right([end for _, end in self.source_spans], offset))
        return self.target_spans[count - 1][1] if count else 0

    def project_range(self, start: int, end: int) -> tuple[int, int]:
        """Return the range of target words that best translates the source words in the range."""
        first = bisect_right([span[1] for span in self.source_spans], start)
        last = bisect_left([span[0] for span in self.source_spans], end)
        target_count = len(self.target_spans)
        if first >= last or not target_count:
            return (self.project_offset(start),) * 2
        gains = self._compute_gains(first, last)
        totals = list(accumulate(gains, initial=0.0))
        left, right = self._project_boundary(first), self._project_boundary(last, is_end=True)
        if last - first == len(self.source_spans):
            left, right = 0, target_count
        elif max(gains) > 0:
            # A phrase at an edge of the source extends over unaligned words to the target's edge.
            is_phrase = last - first > 1
            left, right = max(
                ((i, j) for j in range(target_count + 1) for i in range(j)),
                key=lambda window: (
                    round(totals[window[1]] - totals[window[0]], 6),
                    is_phrase and first == window[0] == 0,
                    is_phrase and last == len(self.source_spans) and window[1] == target_count,
                    window[0] - window[1],
                ),
            )
        elif left >= right:
            unaligned = [j for j, gain in enumerate(gains) if not gain] or range(target_count)
            left = min(unaligned, key=lambda j: abs(j - left))
            right = left + 1
        while right < target_count and self.target[self.target_spans[right - 1][1]] == "-":
            right += 1  # a hyphenated word stays whole
        return self.target_spans[left][0], self.target_spans[right - 1][1]

    def _compute_gains(self, first: int, last: int) -> list[float]:
        """Return each target word's link weight to the source words `first:last`, less the rest."""
        gains = [0.0] * len(self.target_spans)
        for (i, j), weight in self.weights.items():
            gains[j] += weight if first <= i < last else -weight
        return gains

    def _project_boundary(self, source_count: int, is_end: bool = False) -> int:
        """Return the number of target words before the boundary after `source_count` words."""
        target_count = len(self.target_spans)
        if source_count in (0, len(self.source_spans)):
            return target_count if source_count else 0
        proportional = source_count * target_count / len(self.source_spans)
        # The weight of the links that cross each boundary, up to a constant.
        crossings = [
            -total for total in accumulate(self._compute_gains(0, source_count), initial=0.0)
        ]

        def compute_cost(count: int) -> tuple[float, bool, float]:
            end = self.target_spans[count - 1][1] if count else len(self.target)
            is_inside_word = self.target[end : end + 1] in [*APOSTROPHES, "-"]
            return (
                round(crossings[count], 6),
                is_inside_word,
                abs(count - proportional - is_end / 2),
            )

        return min(range(target_count + 1), key=compute_cost)


def insert_markers(
    characters: list[str],
    tokens: Sequence[Token],
    offsets: Sequence[int],
    alignment: WordAlignment,
    parentheticals: Mapping[str, str],
) -> str:
    """Join the output `characters` of `alignment.target` and the markers among `tokens`.

    `offsets` are those of `tokens` in `alignment.source`. Each marker is written once, and pairs
    are nested as in the source.
    """
    content_indices = [index for index, token in enumerate(tokens) if is_content(token)]
    indices = [index for index, token in enumerate(tokens) if token.kind in MARKER_KINDS]
    partners = _pair_markers(tokens, indices)
    target = alignment.target

    def project_marker(index: int) -> int:
        token, offset = tokens[index], offsets[index]
        if index in partners:
            start, end = sorted((offset, offsets[partners[index]]))
            position = alignment.project_range(start, end)[token.nesting < 0]
        else:
            position = alignment.project_offset(offset)
            if token.nesting > 0 and index > content_indices[0]:
                starts = (start for start, _ in alignment.target_spans if start >= position)
                position = next(starts, position)
        if index < content_indices[0] and not (index in partners and position):
            return 0
        if not position and not token.nesting and alignment.target_spans:
            position = alignment.target_spans[0][1]  # it follows a word in the source
        previous = alignment.source[:offset].rstrip()[-1:]
        if token.nesting <= 0 and previous and TRAILING_PUNCTUATION_PATTERN.fullmatch(previous):
            match = TRAILING_PUNCTUATION_PATTERN.match(target, position)
            return match.end() if match else position
        return position

    positions = {index: project_marker(index) for index in indices}
    order = sorted(indices, key=positions.__getitem__)
    if _get_ancestors(tokens, order, partners) != _get_ancestors(tokens, indices, partners):
        order = indices  # the source's order is always well-formed
        positions = dict(zip(indices, accumulate(positions.values(), max), strict=True))

    insertions: defaultdict[int, str] = defaultdict(str)
    for index in order:
        token, position = tokens[index], positions[index]
        text = parentheticals.get(token.text, token.target)
        left, right = (tokens[i] if 0 <= i < len(tokens) else None for i in (index - 1, index + 1))
        is_leading = token.nesting > 0 or position == 0
        is_capitalized_quotation = (
            token.kind == "quote"
            and token.nesting > 0
            and right
            and (right.target or right.text).istitle()
        )
        if is_capitalized_quotation and characters[position:][:1] == [target[position:][:1]]:
            characters[position] = target[position].title()  # unless it belongs to a span
        if left and left.kind == "space" and (not is_leading or insertions[position]):
            text = text if insertions[position].endswith(" ") else left.text + text
        if right and right.kind == "space" and is_leading:
            text += right.text
        elif right and is_content(right) and not token.nesting and target[position:][:1] == " ":
            characters[position] = ""  # the marker is attached to the next word, as in "and/or"
        insertions[position] += text
    return "".join(insertions[i] + text for i, text in enumerate([*characters, ""])).strip(" ")


def _pair_markers(tokens: Sequence[Token], indices: list[int]) -> dict[int, int]:
    """Map the index of each marker to that of its partner, if that is in the same segment."""
    partners: dict[int, int] = {}
    stack = []
    for index in indices:
        if tokens[index].nesting > 0:
            stack.append(index)
        elif tokens[index].nesting < 0 and stack:
            opening_index = stack.pop()
            partners |= {index: opening_index, opening_index: index}
    return partners


def _get_ancestors(
    tokens: Sequence[Token], order: list[int], partners: dict[int, int]
) -> dict[int, set[int]]:
    """Return for each marker the open pairs and the unpaired markers that precede it in `order`."""
    ancestors, preceding = {}, set[int]()
    for index in order:
        ancestors[index] = set(preceding)
        if tokens[index].nesting < 0 and index in partners:
            preceding.discard(partners[index])
        elif tokens[index].nesting:
            preceding.add(index)
    return ancestors
