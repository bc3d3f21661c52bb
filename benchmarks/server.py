"""The latency and throughput of `dragoman serve`. Prints the table of docs/serving.md.

    python -m benchmarks.server [MODEL_DIR]...

The default is the models of the project in the current directory. The text is that project's
training sources, since a test set is shorter than a book, or the lines of `--text`.
"""

import argparse
import html
import http.client
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, cycle
from pathlib import Path
from select import select
from typing import NamedTuple

from benchmarks.corpora import load_distinct_lines
from benchmarks.measure import measure_seconds, record_result
from dragoman.translation.project_models import list_project_models

CLIENT_COUNT, LARGE_LINE_COUNT, BOOK_LINE_COUNT = 50, 3000, 30_000
LATENCY_SECONDS, CONCURRENCY_SECONDS, PAUSE_SECONDS = 5, 4, 0.05
ROW_LABELS = {
    "line_ms": "One line, ms: median",
    "line_max_ms": "One line, ms: maximum",
    "during_text_ms": "One line during a book as text, ms: median",
    "during_text_max_ms": "One line during a book as text, ms: maximum",
    "during_html_ms": "One line during a book as HTML, ms: median",
    "during_html_max_ms": "One line during a book as HTML, ms: maximum",
    "large_lines_per_second": f"{LARGE_LINE_COUNT:,} lines in one request, lines/s",
    "concurrent_lines_per_second": f"{CLIENT_COUNT} clients with one line each, lines/s",
    "concurrent_ms": f"{CLIENT_COUNT} clients with one line each, ms: median",
}


class ServerInfo(NamedTuple):
    address: str
    model_name: str
    engine_name: str
    pid: int


class Client(http.client.HTTPConnection):
    def __init__(self, server: ServerInfo) -> None:
        super().__init__(server.address)
        self.model_name = server.model_name

    def send_text(self, text: str, format: str = "text") -> None:
        body = json.dumps({"q": text, "model": self.model_name, "format": format}).encode()
        self.request("POST", "/translate", body, {"content-type": "application/json"})

    def translate_text(self, text: str) -> None:
        self.send_text(text)
        result = json.load(self.getresponse())
        assert "translatedText" in result, result


@contextmanager
def start_server(model: Path, *options: str) -> Iterator[ServerInfo]:
    command = [sys.executable, "-m", "dragoman", "serve", str(model), "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            output = process.stdout.readline() + process.stdout.readline()
            if not (match := re.match(r"(.+?): .*\((\w+) engine\)\n.*//(\S+)", output)):
                sys.exit(f"{command} failed")
            yield ServerInfo(match[3], match[1], match[2], process.pid)
        finally:
            process.terminate()


def measure_latencies(
    server: ServerInfo, lines: list[str], seconds: float, pause_seconds: float
) -> list[float]:
    """Send one line at a time for `seconds`, and return the latencies in milliseconds."""
    latencies, deadline = [], time.perf_counter() + seconds
    with closing(Client(server)) as client:
        for line in cycle(lines):
            latencies.append(1000 * measure_seconds(client.translate_text, line))
            time.sleep(pause_seconds)
            if time.perf_counter() > deadline:
                break
    return latencies


def summarize_latencies(name: str, latencies: list[float]) -> dict[str, float]:
    return {f"{name}_ms": statistics.median(latencies), f"{name}_max_ms": max(latencies)}


def benchmark_server(server: ServerInfo, lines: list[str]) -> dict[str, float]:
    metrics = summarize_latencies("line", measure_latencies(server, lines, LATENCY_SECONDS / 2, 0))
    with closing(Client(server)) as client:
        seconds = measure_seconds(client.translate_text, "\n".join(lines[:LARGE_LINE_COUNT]))
    metrics["large_lines_per_second"] = LARGE_LINE_COUNT / seconds

    def run_client(index: int) -> list[float]:
        return measure_latencies(server, lines[index::CLIENT_COUNT], CONCURRENCY_SECONDS, 0)

    start_time = time.perf_counter()
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        latencies = list(chain.from_iterable(executor.map(run_client, range(CLIENT_COUNT))))
    metrics["concurrent_lines_per_second"] = len(latencies) / (time.perf_counter() - start_time)
    metrics |= summarize_latencies("concurrent", latencies)

    html_book = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
    for format, book in (("text", "\n".join(lines)), ("html", html_book)):
        with closing(Client(server)) as client:  # closing cancels the book
            client.send_text(book, format)
            latencies = measure_latencies(server, lines[::-1], LATENCY_SECONDS, PAUSE_SECONDS)
            assert not select([client.sock], [], [], 0)[0], "the book ended before the measurement"
        metrics |= summarize_latencies(f"during_{format}", latencies)
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL_DIR")
    parser.add_argument("--text", type=Path, help="a file with one source on each line")
    arguments = parser.parse_args()
    lines = load_distinct_lines(arguments.text or Path("data/split/train.parquet"))
    if len(lines) < BOOK_LINE_COUNT:
        sys.exit(f"the text has {len(lines):,} distinct lines, below {BOOK_LINE_COUNT:,}")
    columns = {}
    for model in arguments.models or list_project_models(Path()):
        with start_server(model) as server:
            name = f"{server.model_name}, {server.engine_name}"
            columns[name] = benchmark_server(server, lines[:BOOK_LINE_COUNT])
        record_result("server", name, **columns[name])
    print(f"\n| model, engine | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for key, label in ROW_LABELS.items():
        print(f"| {label} | {' | '.join(f'{column[key]:,.0f}' for column in columns.values())} |")


if __name__ == "__main__":
    main()
