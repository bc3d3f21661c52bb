"""CPU core counts, and file locks that divide the cores between concurrent jobs."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

MAX_DEFAULT_THREADS = 8  # models of this size gain little from more threads
POLL_INTERVAL_SECONDS = 0.5


def get_core_count() -> int:
    """Return the number of physical cores, limited by this process's CPU affinity."""
    has_affinity = hasattr(os, "sched_getaffinity")
    logical_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(logical_count, psutil.cpu_count(logical=False) or logical_count)


def get_default_thread_count(process_count: int = 1) -> int:
    """Return the thread count for each of `process_count` processes on this machine."""
    return max(1, min(get_core_count() // process_count, MAX_DEFAULT_THREADS))


@contextmanager
def acquire_cpu_locks(core_count: int, lock_directory: Path) -> Iterator[None]:
    """Block until `core_count` of the per-core locks in `lock_directory` are acquired.

    The thread count affects floating-point results, so a job waits for its cores instead of
    running with fewer threads.
    """
    lock_directory.mkdir(parents=True, exist_ok=True)
    core_locks = [FileLock(lock_directory / f"{index}.lock") for index in range(get_core_count())]
    remaining_count, is_wait_reported = min(core_count, len(core_locks)), False
    with ExitStack() as acquired_locks:
        # Two jobs that each held some of their locks could deadlock, so acquisition is serialized.
        with FileLock(lock_directory / "acquisition.lock"):
            while True:
                for lock in core_locks:
                    if remaining_count and not lock.is_locked:
                        with suppress(Timeout):
                            acquired_locks.enter_context(lock.acquire(blocking=False))
                            remaining_count -= 1
                if not remaining_count:
                    break
                if not is_wait_reported:
                    print("waiting for cores that another job has locked", flush=True)
                    is_wait_reported = True
                time.sleep(POLL_INTERVAL_SECONDS)
        yield
