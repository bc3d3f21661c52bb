"""Scheduling of concurrent requests: one search thread, short slices, the smallest request first.

Each request is a job with its own thread, in which an ordinary `Translator` segments and restores
its text. Only that translator's engine is replaced, by one that queues the sources for the search
thread. A job is therefore preempted and cancelled within a line, however long the line is.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple, TypeVar

from dragoman.models.engine import Engine, Hypothesis, SearchBatch
from dragoman.serving.errors import HttpError

MAX_JOBS = 256
LARGE_JOB_BYTES, MAX_LARGE_JOBS = 100_000, 8  # bounds the memory, and leaves room for small jobs
MAX_MERGED_JOB_BYTES = 2000  # a larger job would fill the slice and delay the job that it joins
SLICE_SECONDS = 0.05
# Source tokens times the beam size. Below the minimum, a batch's fixed cost dominates its duration.
MIN_BATCH_TOKENS, MAX_BATCH_TOKENS = 300, 3000
MAX_PRIORITY_SLICES = 8  # in a row, before the job that has waited longest gets one
# A line needs up to three searches, and would wait for a larger job's slice before each of them.
NEXT_SEARCH_TIMEOUT_SECONDS = 0.01

Result = TypeVar("Result")


class SearchOptions(NamedTuple):
    engine: Engine
    beam_size: int
    length_penalty: float
    n_best: int


class QueuedSource(NamedTuple):
    position: int  # in the results of its search
    token_ids: list[int]
    max_output_length: int


@dataclass
class PendingSearch:
    options: SearchOptions
    queue: deque[QueuedSource]
    results: dict[int, list[Hypothesis]] = field(default_factory=dict)
    future: Future[None] = field(default_factory=Future)


@dataclass(eq=False)
class Job:
    size: int  # of the request, in bytes
    search: PendingSearch | None = None
    last_slice_index: int = 0
    is_cancelled: bool = False
    on_cancel: Callable[[], None] | None = None

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "the server is shutting down")


SliceBatch = list[tuple[Job, QueuedSource]]


class Scheduler:
    def __init__(self, batches_per_slice: int) -> None:
        """The engines search the batches of a slice in parallel, so give one for each core."""
        self.batches_per_slice = batches_per_slice
        self.jobs: list[Job] = []
        self._condition = threading.Condition()
        self._batch_tokens: dict[Engine, float] = defaultdict(lambda: MIN_BATCH_TOKENS)
        self._slice_count = self._priority_slice_count = 0
        self._is_closed = False
        self._executor = ThreadPoolExecutor(MAX_JOBS)
        self._search_thread = threading.Thread(target=self._run_slices, daemon=True)
        self._search_thread.start()

    def submit_job(self, job: Job, function: Callable[[], Result]) -> Future[Result]:
        """Call `function` in a thread of its own, or raise if there are too many jobs."""

        def run_job() -> Result:
            try:
                return function()
            finally:
                with self._condition:
                    self.jobs.remove(job)
                    self._condition.notify()

        with self._condition:
            large_count = sum(other.size > LARGE_JOB_BYTES for other in (*self.jobs, job))
            if len(self.jobs) == MAX_JOBS or large_count > MAX_LARGE_JOBS:
                raise HttpError(
                    HTTPStatus.TOO_MANY_REQUESTS,
                    f"the server is at its limit of {MAX_JOBS} concurrent requests, or of "
                    f"{MAX_LARGE_JOBS} over {LARGE_JOB_BYTES:,} bytes; retry later",
                )
            job.last_slice_index, job.is_cancelled = self._slice_count, self._is_closed
            self.jobs.append(job)
            return self._executor.submit(run_job)

    def cancel_job(self, job: Job) -> None:
        with self._condition:
            job.is_cancelled = True
            self._finish_search(job)
        if job.on_cancel:
            job.on_cancel()

    def close(self) -> None:
        """Cancel all current and later jobs, and wait for the current slice."""
        with self._condition:
            self._is_closed = True
            for job in self.jobs:
                self.cancel_job(job)
            self._condition.notify()
        self._search_thread.join()

    def search(
        self, job: Job, options: SearchOptions, batches: list[SearchBatch]
    ) -> list[list[Hypothesis]]:
        """Queue the sources of `batches`, and block until all have been searched."""
        pairs = [(ids, batch.max_output_length) for batch in batches for ids in batch.sources]
        search = PendingSearch(options, deque(QueuedSource(i, *p) for i, p in enumerate(pairs)))
        with self._condition:
            job.raise_if_cancelled()
            job.search = search
            self._condition.notify()
        search.future.result()
        job.raise_if_cancelled()
        return [search.results[position] for position in range(len(pairs))]

    def _run_slices(self) -> None:
        def is_smallest_job_ready() -> bool:
            return not self.jobs or min(self.jobs, key=lambda job: job.size).search is not None

        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._is_closed or self._list_ready_jobs())
                self._condition.wait_for(is_smallest_job_ready, NEXT_SEARCH_TIMEOUT_SECONDS)
                if self._is_closed:
                    return
                selected = self._select_slice()
            if selected:
                self._search_slice(*selected)

    def _list_ready_jobs(self) -> list[Job]:
        return sorted((job for job in self.jobs if job.search), key=lambda job: job.size)

    def _select_slice(self) -> tuple[SearchOptions, list[SliceBatch]] | None:
        """Dequeue sources of the job whose turn it is, and of the small jobs that can join it."""
        if not (ready_jobs := self._list_ready_jobs()):
            return None
        first_job = ready_jobs[0]
        self._priority_slice_count += 1
        if len(ready_jobs) == 1 or self._priority_slice_count > MAX_PRIORITY_SLICES:
            first_job = min(ready_jobs, key=lambda job: job.last_slice_index)
            self._priority_slice_count = 0
        self._slice_count += 1

        assert first_job.search
        options, batches = first_job.search.options, list[SliceBatch]()
        for job in (first_job, *(job for job in ready_jobs if job.size <= MAX_MERGED_JOB_BYTES)):
            assert job.search
            queue = job.search.queue if job.search.options == options else deque()
            while queue and (batch := self._find_batch(batches, queue[0], options)) is not None:
                batch.append((job, queue.popleft()))
                job.last_slice_index = self._slice_count
        return options, batches

    def _find_batch(
        self, batches: list[SliceBatch], source: QueuedSource, options: SearchOptions
    ) -> SliceBatch | None:
        """Return a batch with room for `source`, appending one to `batches` if that is allowed."""
        for batch in batches:
            # Equal lengths keep a translation independent of the other sources in its batch.
            if len(batch[0][1].token_ids) == len(source.token_ids) and (
                _count_tokens(batch, options) < self._batch_tokens[options.engine]
            ):
                return batch
        if len(batches) == self.batches_per_slice:
            return None
        batches.append([])
        return batches[-1]

    def _search_slice(self, options: SearchOptions, batches: list[SliceBatch]) -> None:
        entries = [entry for batch in batches for entry in batch]
        search_batches = [
            SearchBatch([source.token_ids for _, source in batch], batch[0][1].max_output_length)
            for batch in batches
        ]
        start_time, results, error = time.perf_counter(), [], None
        try:
            results = options.engine.search(search_batches, *options[1:])
        except Exception as search_error:
            error = search_error
        self._adapt_batch_tokens(options, batches, time.perf_counter() - start_time)
        with self._condition:
            for (job, source), hypotheses in zip(entries, results, strict=False):
                if job.search:
                    job.search.results[source.position] = hypotheses
            for job, _ in entries:
                if job.search and (error or not job.search.queue):
                    self._finish_search(job, error)

    def _adapt_batch_tokens(
        self, options: SearchOptions, batches: list[SliceBatch], seconds: float
    ) -> None:
        """Move the engine's batch size halfway to the one whose slice takes `SLICE_SECONDS`."""
        limit = self._batch_tokens[options.engine]
        token_count = max(_count_tokens(batch, options) for batch in batches)
        if token_count >= limit or seconds > SLICE_SECONDS:  # a short, partial slice tells nothing
            estimate = (limit + token_count * SLICE_SECONDS / seconds) / 2
            limit = min(max(estimate, MIN_BATCH_TOKENS), MAX_BATCH_TOKENS)
            self._batch_tokens[options.engine] = limit

    def _finish_search(self, job: Job, error: Exception | None = None) -> None:
        search, job.search = job.search, None
        if search and error:
            search.future.set_exception(error)
        elif search:
            search.future.set_result(None)


def _count_tokens(batch: SliceBatch, options: SearchOptions) -> int:
    return len(batch) * len(batch[0][1].token_ids) * options.beam_size
