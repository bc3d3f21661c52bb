"""Translation without protection (`decode.protect_text: false`): segment, search and join."""

from collections.abc import Sequence
from dataclasses import dataclass

from dragoman.text.normalization import Normalizer
from dragoman.text.segmentation import split_long_segment, split_sentences, truecase_sentence
from dragoman.translation.postprocessing import (
    SearchResult,
    TextResult,
    Translation,
    combine_n_best_lists,
)
from dragoman.translation.segment_search import SegmentSearch
from dragoman.translation.translation_memory import TranslationMemory


@dataclass(frozen=True)
class PlainPipeline:
    search: SegmentSearch
    normalizer: Normalizer
    max_token_count: int  # in a segment
    memory: TranslationMemory | None

    def translate_lines(self, lines: Sequence[str], n: int) -> list[TextResult]:
        approved = [self.memory.lookup(line) if self.memory else None for line in lines]
        segment_lists = [
            [] if target else self._segment_line(line)
            for line, target in zip(lines, approved, strict=True)
        ]
        segments = [text for texts in segment_lists for text in texts]
        n_best_lists = self.search.translate_segments(segments, n)
        return [
            TextResult([Translation(target, 0.0)], [], is_from_memory=True)
            if target
            else TextResult(
                combine_n_best_lists([n_best_lists[text] for text in texts], n),
                [SearchResult(text, n_best_lists[text][0], False) for text in texts],
            )
            for target, texts in zip(approved, segment_lists, strict=True)
        ]

    def _segment_line(self, line: str) -> list[str]:
        def count_tokens(text: str) -> int:
            return len(self.search.tokenizer.source.encode(text))

        text = self.normalizer(line)
        sentences = split_sentences(text) if self.search.config.split_sentences else [text]
        return [
            segment
            for sentence in filter(None, sentences)
            for segment in split_long_segment(
                truecase_sentence(sentence, count_tokens), count_tokens, self.max_token_count
            )
        ]
