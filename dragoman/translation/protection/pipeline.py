"""The translation of text with protected spans: segment, mask, search, restore and join."""

import re
from collections.abc import Iterator, Sequence

from dragoman.text.normalization import Normalizer
from dragoman.text.segmentation import join_segments
from dragoman.text.spans import find_list_marker
from dragoman.translation.postprocessing import (
    SearchResult,
    TextResult,
    Translation,
    combine_n_best_lists,
    deduplicate_translations,
)
from dragoman.translation.protection.labels import correct_label
from dragoman.translation.protection.masking import Masker, Variant
from dragoman.translation.protection.restoration import Draft, build_draft, restore_translation
from dragoman.translation.protection.segments import Segment, Segmenter
from dragoman.translation.protection.selection import SearchFunction, Selector

CONTROL_PATTERN = re.compile("[\x00-\x08\n-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff]")


class ProtectedPipeline:
    """Translates lines for one target tag. The results have no indentation."""

    def __init__(
        self,
        segmenter: Segmenter,
        normalizer: Normalizer,
        search: SearchFunction,
        length_penalty: float = 1.0,
    ) -> None:
        self.length_penalty = length_penalty
        self.segmenter, self.conventions, self.search = segmenter, segmenter.conventions, search
        # Lowercasing and compatibility forms would alter spans, so they follow the masking.
        self.line_normalizer = normalizer.model_copy(
            update={"lowercase": False, "unicode_form": normalizer.unicode_form and "NFC"}
        )
        masked_normalizer = normalizer.model_copy(update={"strip": []})
        self.masker = Masker(self.conventions, segmenter.target, masked_normalizer)

    def translate_lines(self, lines: Sequence[str], n: int) -> list[TextResult]:
        texts = [self.line_normalizer(line, is_target=True) for line in lines]
        results = self._translate_texts(texts, n)
        for index, (line, text) in enumerate(zip(lines, texts, strict=True)):
            if line != text and not results[index].is_from_memory and _is_wordless(line):
                results[index] = TextResult([Translation(line.lstrip(), 0.0)], [])
        return results

    def _translate_texts(self, texts: Sequence[str], n: int) -> list[TextResult]:
        markers, segment_lists = [], []
        for text in texts:
            segments = self.segmenter.lookup_memory(text)
            markers.append(marker := "" if segments else find_list_marker(text))
            segment_lists.append(segments or self.segmenter.segment_text(text[len(marker) :]))
        unique_segments = list(dict.fromkeys(s for segments in segment_lists for s in segments))
        results = self._translate_segments(unique_segments, n)
        return [
            _join_results(marker, segments, [results[segment] for segment in segments], n)
            for marker, segments in zip(markers, segment_lists, strict=True)
        ]

    def _translate_segments(self, segments: list[Segment], n: int) -> dict[Segment, TextResult]:
        tokens = [token for segment in segments for token in segment.tokens]
        # A parenthetical is shorter than its text, so the recursion ends.
        texts = list(dict.fromkeys(t.target for t in tokens if t.kind == "parenthetical"))
        parentheticals = {
            text: result.translations[0].text
            for text, result in zip(
                texts, self._translate_texts(texts, 1) if texts else [], strict=True
            )
        }
        results, variants = {}, {}
        for segment in segments:
            if any(token.kind == "word" for token in segment.tokens):
                variants[segment] = self._iter_variants(segment)
            else:
                targets = (parentheticals.get(t.target, t.target or t.text) for t in segment.tokens)
                is_from_memory = segment.tokens[0].kind == "memory"
                results[segment] = TextResult(
                    [Translation("".join(targets), 0.0)], [], is_from_memory
                )

        def restore(segment: Segment, variant: Variant, draft: Draft) -> str:
            if _is_unchanged(segment):
                return draft.text
            return restore_translation(
                segment, variant, draft, self.conventions, self.segmenter.target, parentheticals
            )

        selector = Selector(self.conventions, self.search, self.length_penalty, self._build_draft)
        attempts = selector.select_attempts(variants)
        sources = [attempt.variant.text for attempt in attempts.values()]
        n_best_lists = self.search(sources, n) if n > 1 else {}
        for segment, (variant, hypothesis, draft, *_) in attempts.items():
            translations = [Translation(restore(segment, variant, draft), hypothesis.score)]
            for text, score in n_best_lists.get(variant.text, []):
                other = self._build_draft(segment, variant, text)
                if other and other.repair_count <= draft.repair_count:
                    restored = restore(segment, variant, other)
                    translations.append(Translation(restored, min(score, hypothesis.score)))
            search = SearchResult(variant.text, hypothesis, draft.repair_count > 0)
            results[segment] = TextResult(deduplicate_translations(translations)[:n], [search])
        return results

    def _iter_variants(self, segment: Segment) -> Iterator[tuple[int, Variant]]:
        if len(segment.tokens) == 1:
            return enumerate([Variant(self.masker.normalizer(segment.tokens[0].text), ())])
        return enumerate(self.masker.iter_variants(segment, self.segmenter.max_token_count))

    def _build_draft(self, segment: Segment, variant: Variant, text: str) -> Draft | None:
        if _is_unchanged(segment):
            return Draft(text)
        if segment.is_label and not variant.stand_ins and not variant.keeps_markers:
            can_copy = self.segmenter.target.copies_names
            text = correct_label(variant.text, text, self.conventions, can_copy)
        return build_draft(segment, variant, text, self.conventions)


def _is_unchanged(segment: Segment) -> bool:
    """Whether `segment` is one token whose translation needs no restoration."""
    return len(segment.tokens) == 1 and segment == Segment(segment.tokens)


def _is_wordless(line: str) -> bool:
    """Whether `line` has no letter, and no control character or line break to normalize."""
    return not any(map(str.isalpha, line)) and not CONTROL_PATTERN.search(line)


def _join_results(
    list_marker: str, segments: list[Segment], results: list[TextResult], n: int
) -> TextResult:
    if len(results) == 1 and not list_marker:
        return results[0]

    def join_texts(texts: list[str]) -> str:
        groups: list[list[str]] = []
        for segment, text in zip(segments, texts, strict=True):
            if segment.is_attached or not groups:
                groups.append([])
            groups[-1].append(text)
        return list_marker + "".join(map(join_segments, groups))

    return TextResult(
        combine_n_best_lists([result.translations for result in results], n, join_texts),
        [search for result in results for search in result.searches],
        bool(results) and all(result.is_from_memory for result in results),
    )
