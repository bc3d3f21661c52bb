"""Translation of a document's blocks, segment by segment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from dragoman.documents.breaks import insert_breaks, split_segments
from dragoman.documents.items import (
    Block,
    TranslatedBlock,
    has_letters,
    is_break,
    merge_texts,
    split_edges,
)
from dragoman.documents.tagging import TaggedLine
from dragoman.translation.postprocessing import TranslationRecord

BATCH_SEGMENT_COUNT = 500
FRAGMENTED_FLAG = "fragmented"

LineTranslator = Callable[[list[str]], list[TranslationRecord]]
ProgressCallback = Callable[[int, int], None]


@dataclass
class _Segment:
    source: Block
    translation: Block | None = None
    records: list[TranslationRecord] = field(default_factory=list)


class DocumentTranslator:
    """Translates one document, and collects the records of its segments."""

    def __init__(self, translate_lines: LineTranslator, on_progress: ProgressCallback | None):
        self._translate_lines, self._on_progress = translate_lines, on_progress
        self._cache: dict[str, TranslationRecord] = {}
        self.records: list[TranslationRecord] = []

    def translate_lines(self, lines: list[str]) -> list[TranslationRecord]:
        for batch in self._iter_batches(len(lines)):
            self.records += self._translate_lines(lines[batch])
        return self.records

    def translate_blocks(self, blocks: Sequence[Block]) -> list[TranslatedBlock]:
        layouts = [_create_layout(split_segments(merge_texts(block))) for block in blocks]
        segments = _get_segments(layouts)
        for batch in self._iter_batches(len(segments)):
            self._translate_segments(segments[batch])
            self._translate_fragments([s for s in segments[batch] if s.translation is None])
        self.records += [record for segment in segments for record in segment.records]
        return [
            TranslatedBlock(
                _join_layout(layout),
                sorted({f for s in _get_segments([layout]) for r in s.records for f in r.flags}),
            )
            for layout in layouts
        ]

    def _iter_batches(self, total_count: int) -> Iterator[slice]:
        for start in range(0, total_count, BATCH_SEGMENT_COUNT):
            yield slice(start, end := min(start + BATCH_SEGMENT_COUNT, total_count))
            if self._on_progress:
                self._on_progress(end, total_count)

    def _translate_segments(self, segments: list[_Segment]) -> None:
        """Try placeholders as typed, which the memory and the model know, and then as tags."""
        for uses_literals in (True, False):
            segments = [segment for segment in segments if segment.translation is None]
            lines = [TaggedLine(segment.source, uses_literals) for segment in segments]
            if texts := list(dict.fromkeys(i.text for i in lines if i.text not in self._cache)):
                self._cache.update(zip(texts, self._translate_lines(texts), strict=True))
            for segment, line in zip(segments, lines, strict=True):
                record = self._cache[line.text]
                # A swap of two `%s` by the model would be undetectable.
                if line.has_duplicate_labels and record.origin != "memory":
                    continue
                if items := line.parse_translation(record.translations[0].text):
                    segment.translation = insert_breaks(segment.source, items)
                    segment.records = [record]

    def _translate_fragments(self, segments: list[_Segment]) -> None:
        """Translate the text between the codes separately, for a model that loses tags."""
        layouts = [
            _create_layout(
                list(group)
                for _, group in groupby(segment.source, lambda i: isinstance(i, str) or is_break(i))
            )
            for segment in segments
        ]
        self._translate_segments(_get_segments(layouts))
        for segment, layout in zip(segments, layouts, strict=True):
            segment.translation = _join_layout(layout)
            segment.records = [
                record._replace(flags=[*record.flags, FRAGMENTED_FLAG])
                for fragment in _get_segments([layout])
                for record in fragment.records
            ]


def _create_layout(parts: Iterator[Block]) -> list[Block | _Segment]:
    layout: list[Block | _Segment] = []
    for part in parts:
        if has_letters(part):
            prefix, middle, suffix = split_edges(part)
            layout += [prefix, _Segment(middle), suffix]
        else:
            layout.append(part)
    return layout


def _get_segments(layouts: list[list[Block | _Segment]]) -> list[_Segment]:
    return [part for layout in layouts for part in layout if isinstance(part, _Segment)]


def _join_layout(layout: list[Block | _Segment]) -> Block:
    """A segment whose translation is empty keeps its source."""
    parts = (p.translation or p.source if isinstance(p, _Segment) else p for p in layout)
    return merge_texts(item for part in parts for item in part)
