"""The order in which the scheduler searches concurrent jobs, without timings."""

import queue
import random
import threading

import pytest
from support import wait_until

from dragoman.models.engine import Hypothesis, SearchBatch
from dragoman.serving import scheduler as scheduler_module
from dragoman.serving.errors import HttpError
from dragoman.serving.scheduler import (
    LARGE_JOB_BYTES,
    MAX_LARGE_JOBS,
    MAX_PRIORITY_SLICES,
    Job,
    Scheduler,
    SearchOptions,
)

SOURCE_LENGTH, SOURCES_PER_BATCH = 10, 4
BOOK_BYTES, LINE_BYTES = 1_000_000, 50


class SteppedEngine:
    """Copies its sources. Each slice blocks until the test releases it."""

    def __init__(self):
        self.slices, self.permits = queue.Queue(), threading.Semaphore(0)

    def search(self, batches, beam_size, length_penalty, n_best):
        sources = [source for batch in batches for source in batch.sources]
        self.slices.put([source[0] for source in sources])
        self.permits.acquire()
        assert all(len(set(map(len, batch.sources))) == 1 for batch in batches)
        if any(source[0] == "invalid" for source in sources):
            raise RuntimeError("the search failed")
        return [[Hypothesis(source, beam_size)] for source in sources]

    def get_next_slice(self):
        self.permits.release()
        return self.slices.get(timeout=60)

    def release_slices(self):
        self.permits.release(10_000)


@pytest.fixture
def engine():
    return SteppedEngine()


@pytest.fixture
def scheduler(engine, monkeypatch):
    """A scheduler with a fixed batch size, which is in the first slice of a book."""
    for name in ("MIN_BATCH_TOKENS", "MAX_BATCH_TOKENS"):
        monkeypatch.setattr(scheduler_module, name, SOURCE_LENGTH * SOURCES_PER_BATCH)
    scheduler = Scheduler(batches_per_slice=1)
    submit_search(scheduler, engine, "book", BOOK_BYTES, 400)
    assert engine.slices.get(timeout=60) == ["book"] * SOURCES_PER_BATCH
    yield scheduler
    engine.release_slices()
    scheduler.close()


def submit_search(scheduler, engine, name, size, source_count=1, beam_size=1):
    job, options = Job(size), SearchOptions(engine, beam_size, 1.0, 1)
    batches = [SearchBatch([[name] * SOURCE_LENGTH] * source_count, 20)]
    future = scheduler.submit_job(job, lambda: scheduler.search(job, options, batches))
    wait_until(lambda: job.search or future.done())
    return future


def test_smallest_job_is_searched_next(scheduler, engine):
    submit_search(scheduler, engine, "chapter", BOOK_BYTES // 10, 5)
    line = submit_search(scheduler, engine, "line", LINE_BYTES)
    slices = [engine.get_next_slice() for _ in range(4)]
    assert slices == [["line"], ["chapter"] * 4, ["chapter"], ["book"] * 4]
    assert line.result() == [[Hypothesis(["line"] * SOURCE_LENGTH, 1)]]


def test_small_jobs_with_equal_options_share_batch(scheduler, engine):
    for name, beam_size in (("first", 1), ("other beam", 2), ("second", 1), ("third", 1)):
        submit_search(scheduler, engine, name, LINE_BYTES, beam_size=beam_size)
    assert engine.get_next_slice() == ["first", "second", "third"]
    assert engine.get_next_slice() == ["other beam"]


def test_large_job_is_not_starved(scheduler, engine):
    submit_search(scheduler, engine, "chapter", BOOK_BYTES // 10, 400)
    expected = (["chapter"] * MAX_PRIORITY_SLICES + ["book"]) * 2
    assert [engine.get_next_slice()[0] for _ in expected] == expected


def test_cancelled_job_gets_no_further_slice(scheduler, engine):
    chapter = submit_search(scheduler, engine, "chapter", BOOK_BYTES // 10, 400)
    assert engine.get_next_slice()[0] == "chapter"
    scheduler.cancel_job(scheduler.jobs[-1])
    assert isinstance(chapter.exception(timeout=60), HttpError)
    assert engine.get_next_slice()[0] == "book"


def test_engine_error_fails_only_its_job(scheduler, engine):
    invalid = submit_search(scheduler, engine, "invalid", LINE_BYTES, 100)
    assert [engine.get_next_slice()[0] for _ in range(2)] == ["invalid", "book"]
    assert str(invalid.exception(timeout=60)) == "the search failed"


def test_large_job_limit_admits_small_job(scheduler, engine):
    for _ in range(MAX_LARGE_JOBS - 1):
        submit_search(scheduler, engine, "book", LARGE_JOB_BYTES + 1)
    with pytest.raises(HttpError, match=f"{MAX_LARGE_JOBS} over 100,000 bytes") as error:
        submit_search(scheduler, engine, "book", LARGE_JOB_BYTES + 1)
    assert error.value.status == 429
    submit_search(scheduler, engine, "line", LINE_BYTES)
    assert engine.get_next_slice() == ["line"]


@pytest.mark.parametrize("seed", range(3))
def test_random_jobs_get_their_own_results_in_order(scheduler, engine, seed):
    rng, scheduler.batches_per_slice = random.Random(seed), 1 + seed
    engine.release_slices()

    def submit_random_job(job_index):
        job, beam_size = Job(rng.choice([10, 500, 5000])), rng.randint(1, 2)
        batches = [
            SearchBatch([[(job_index, i)] * length for i in range(rng.randint(1, 9))], length)
            for length in rng.choices(range(1, 6), k=rng.randint(1, 4))
        ]
        options = SearchOptions(engine, beam_size, 1.0, 1)
        expected = [[Hypothesis(ids, beam_size)] for batch in batches for ids in batch.sources]
        return scheduler.submit_job(job, lambda: scheduler.search(job, options, batches)), expected

    for future, expected in list(map(submit_random_job, range(60))):
        assert future.result(timeout=60) == expected
