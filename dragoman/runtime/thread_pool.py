"""Data parallelism across CPU cores for training and beam search.

The operators of a small model are too short for intra-op parallelism: synchronization dominates.
Each worker thread therefore processes whole batches or microbatches.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # the signature of `map`
MAX_WORKER_THREADS = 4  # more would contend for the GIL


def get_worker_count(task_count: int) -> int:
    """Return the largest divisor of torch's thread count that `task_count` tasks can occupy."""
    max_count = max(1, min(MAX_WORKER_THREADS, task_count))
    return max(count for count in range(1, max_count + 1) if torch.get_num_threads() % count == 0)


@contextmanager
def create_thread_pool(worker_count: int) -> Iterator[Map]:
    """Yield a parallel `map`, dividing torch's intra-op threads among `worker_count` workers."""
    if worker_count == 1:
        yield map
        return
    thread_count = torch.get_num_threads()
    try:
        torch.set_num_threads(thread_count // worker_count)
        # Denormal flushing is a per-thread setting.
        with ThreadPoolExecutor(
            worker_count, initializer=torch.set_flush_denormal, initargs=(True,)
        ) as executor:
            yield executor.map
    finally:
        torch.set_num_threads(thread_count)
