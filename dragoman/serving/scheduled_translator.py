"""The translator of one request, whose searches go through the scheduler."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dragoman.models.engine import Engine, Hypothesis, SearchBatch
from dragoman.serving.scheduler import Job, Scheduler, SearchOptions
from dragoman.translation.translator import TranslationRecord, Translator

CHUNK_CHARACTERS = 30_000  # bounds the time for which a job competes for the GIL between searches


@dataclass(frozen=True)
class ScheduledEngine:
    engine: Engine
    scheduler: Scheduler
    job: Job

    def search(
        self, batches: list[SearchBatch], beam_size: int, length_penalty: float, n_best: int
    ) -> list[list[Hypothesis]]:
        options = SearchOptions(self.engine, beam_size, length_penalty, n_best)
        return self.scheduler.search(self.job, options, batches)


class ScheduledTranslator:
    def __init__(self, translator: Translator, scheduler: Scheduler, job: Job) -> None:
        self.job, self._translator = job, copy.copy(translator)
        self._translator.engine = ScheduledEngine(translator.engine, scheduler, job)

    def translate_records(
        self, lines: Iterable[str], n: int = 1, **options: Any
    ) -> list[TranslationRecord]:
        records = []
        for chunk in _iter_chunks(lines):
            self.job.raise_if_cancelled()
            records += self._translator.translate_records(chunk, n, **options)
        return records


def _iter_chunks(lines: Iterable[str]) -> Iterator[list[str]]:
    chunk, character_count = [], 0
    for line in lines:
        chunk.append(line)
        character_count += len(line) + 1
        if character_count >= CHUNK_CHARACTERS:
            yield chunk
            chunk, character_count = [], 0
    yield chunk
