"""Searching segments with an engine: batching, detokenization and n-best lists."""

from collections import defaultdict
from dataclasses import dataclass

from dragoman.models.engine import Engine, SearchBatch
from dragoman.models.model_directory import PreprocessingConfig
from dragoman.text.tokenizer import Tokenizer
from dragoman.translation.manifest import MAX_BEAM_SIZE, SearchConfig
from dragoman.translation.postprocessing import (
    Translation,
    deduplicate_translations,
    is_valid_utf8,
    remove_invalid_utf8,
    trim_surplus_sentences,
)

MAX_BATCH_TOKENS = 3000  # source tokens times the beam size
MIN_SOURCE_LIMIT = 10  # in tokens
MIN_RETRY_BEAM_SIZE = 4  # for a segment whose best hypothesis is not valid UTF-8


@dataclass(frozen=True)
class SegmentSearch:
    engine: Engine
    tokenizer: Tokenizer
    preprocessing: PreprocessingConfig
    multi_sentence_training: bool
    config: SearchConfig
    tag: str

    def translate_segments(
        self, segments: list[str], n: int, *, returns_beam: bool = False
    ) -> dict[str, list[Translation]]:
        """Return each segment's n-best list. Its first entry is independent of `n`.

        With `returns_beam`, a list has all valid hypotheses of one search instead.
        """
        config, segments = self.config, list(dict.fromkeys(segments))
        results = {
            segment: list(filter(is_valid_utf8, hypotheses)) or hypotheses
            for segment, hypotheses in self._search(
                segments, config.beam, config.beam if returns_beam else 1
            ).items()
        }

        pending = [segment for segment in segments if not is_valid_utf8(results[segment][0])]
        beam_size = max(config.beam, MIN_RETRY_BEAM_SIZE)
        retried = self._search(pending, beam_size, beam_size)
        for segment, candidates in retried.items():
            fallback = remove_invalid_utf8(results[segment][0])
            results[segment] = [next(filter(is_valid_utf8, candidates), fallback)]

        # Duplicates occupy entries of the beam, so it is doubled until `n` translations remain.
        pending, beam_size = segments if n > 1 else [], max(config.beam, n)
        while pending:
            searched = self._search(pending, beam_size, beam_size)
            pending = []
            for segment, candidates in searched.items():
                best, *alternatives = results[segment]
                alternatives += [
                    candidate
                    for candidate in candidates
                    if candidate.score <= best.score and is_valid_utf8(candidate)
                ]
                alternatives.sort(key=lambda translation: -translation.score)
                results[segment] = deduplicate_translations([best, *alternatives])[:n]
                if len(results[segment]) < n and len(candidates) == beam_size < MAX_BEAM_SIZE:
                    pending.append(segment)
            beam_size = min(2 * beam_size, MAX_BEAM_SIZE)
        return results

    def _search(
        self, segments: list[str], beam_size: int, n_best: int
    ) -> dict[str, list[Translation]]:
        # A batch has sources of one length and one maximum output length, so that the export's
        # translation of a sentence is independent of the other sentences in its batch.
        encoded = self.tokenizer.encode_sources(segments, [self.tag] * len(segments))
        # An export has a fixed number of positions. Segmentation leaves a margin below this limit.
        limit = max(self.preprocessing.longest_source, MIN_SOURCE_LIMIT)
        encoded = [ids if len(ids) <= limit else [*ids[: limit - 1], ids[-1]] for ids in encoded]
        sources = dict(zip(segments, encoded, strict=True))
        segments_by_length = defaultdict(list)
        for segment, source in sources.items():
            segments_by_length[len(source)].append(segment)
        ordered_segments, batches = [], []
        for length, group in sorted(segments_by_length.items(), reverse=True):
            batch_size = max(1, MAX_BATCH_TOKENS // (length * beam_size))
            ordered_segments += group
            batches += [
                SearchBatch(
                    [sources[segment] for segment in group[start : start + batch_size]],
                    self.preprocessing.get_max_output_length(length),
                )
                for start in range(0, len(group), batch_size)
            ]
        results = (
            self.engine.search(batches, beam_size, self.config.length_penalty, n_best)
            if batches
            else []
        )
        return {
            segment: [
                Translation(self._detokenize(tokens, segment, len(sources[segment])), score)
                for tokens, score in hypotheses
            ]
            for segment, hypotheses in zip(ordered_segments, results, strict=True)
        }

    def _detokenize(self, token_ids: list[int], segment: str, source_length: int) -> str:
        return trim_surplus_sentences(
            segment,
            self.tokenizer.decode(token_ids),
            self.preprocessing.length_ratio * source_length,
            lambda text: len(self.tokenizer.target.encode(text)) + 1,  # the ratio counts EOS
            self.multi_sentence_training,
        )
