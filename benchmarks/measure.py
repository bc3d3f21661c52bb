"""Measurement of commands, and the files in `benchmarks/results/`."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from dragoman.runtime.files import read_json, write_json

WORK_DIRECTORY = Path("build/bench").resolve()
RESULTS_DIRECTORY = Path("benchmarks/results")
PR_SET_CHILD_SUBREAPER = 36


class ResourceUsage(NamedTuple):
    seconds: float
    gigabytes: float  # the peak RSS of any one process; at least that of the benchmark itself
    cpu_seconds: float  # of the command and its descendants


def measure_command(
    *command: str | Path, cwd: Path = Path(), repeat_count: int = 1, log_path: Path | None = None
) -> ResourceUsage:
    """Return the usage of the run with the median duration. Exit if the command fails."""
    log_path = log_path or WORK_DIRECTORY / "logs" / f"{os.getpid()}.log"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    if sys.platform == "linux":  # adopt the stages' fork server, which DVC does not wait for
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    measurements, other_children = [], set(psutil.Process().children())
    for _ in range(repeat_count):
        with log_path.open("w") as log_file:
            start_time = time.perf_counter()
            process = subprocess.Popen(command, cwd=cwd, stdout=log_file, stderr=log_file)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed; see {log_path}")
        seconds = time.perf_counter() - start_time
        orphans = set(psutil.Process().children()) - other_children
        usages = [usage, *(os.wait4(orphan.pid, 0)[2] for orphan in orphans)]
        gigabytes = max(usage.ru_maxrss for usage in usages) * bytes_per_unit / 1e9
        cpu_seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
        measurements.append(ResourceUsage(seconds, gigabytes, cpu_seconds))
    return sorted(measurements)[repeat_count // 2]


def measure_seconds(function: Callable[..., Any], *args: Any) -> float:
    start_time = time.perf_counter()
    function(*args)
    return time.perf_counter() - start_time


def load_results(benchmark: str) -> dict[str, Any]:
    path = RESULTS_DIRECTORY / f"{benchmark}.json"
    return dict(read_json(path)) if path.exists() else {}


def record_result(benchmark: str, name: str, **metrics: Any) -> None:
    """Print `metrics`, and store them under `name` in the results file of `benchmark`."""
    numbers = {key: round(value, 3) for key, value in metrics.items() if isinstance(value, Real)}
    print(f"{name}: {', '.join(f'{key} {value:,}' for key, value in numbers.items())}", flush=True)
    row = metrics | numbers
    write_json(RESULTS_DIRECTORY / f"{benchmark}.json", load_results(benchmark) | {name: row})
