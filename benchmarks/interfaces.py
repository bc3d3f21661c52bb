"""Latency of each stage and feature through the command line, the Python API and the servers.

`tiny` and `large` time the stages. The tiny input is the sample recipe. The large one is synthetic,
so nothing is tuned to it: sentences of 20 to 45 words, a vocabulary of 32,000, one epoch, and 200
test sentences. The other cases read a finished default project; features.py has their sizes.
"""

import argparse
import os
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
import requests

from benchmarks.corpora import PROJECTS_DIRECTORY, create_project, load_distinct_lines
from benchmarks.features import FEATURES, SIZES, FeatureBenchmarks, record_command
from benchmarks.measure import WORK_DIRECTORY, measure_seconds, record_result
from benchmarks.preparation import write_synthetic_corpus
from dragoman import Translator
from dragoman.runtime.files import write_lines
from dragoman.runtime.yaml_files import read_yaml

LATENCY_CALL_COUNT = 200
DEFAULT_PROJECT = PROJECTS_DIRECTORY / "default"  # created by pipeline.py
TRANSLATE_CASES: list[tuple[str, int, list[str]]] = [  # model, line count, options
    ("transformer", 1, []),
    ("transformer", 100_000, []),
    ("transformer", 20_000, ["--beam=1"]),
    ("transformer", 3000, ["--engine=torch"]),
    ("gru", 1, []),
    ("gru", 3000, []),
]


def record_latency(name: str, translate: Callable[[list[str]], Any], lines: list[str]) -> None:
    seconds = fmean(measure_seconds(translate, [line]) for line in lines[:LATENCY_CALL_COUNT])
    record_result("interfaces", f"{name}, one line", milliseconds=1000 * seconds)


def get_model_names(project: Path) -> list[str]:
    models = read_yaml(project / "params.yaml")["models"]
    return [name for name, is_enabled in models.items() if is_enabled]


def benchmark_stages(name: str, project: Path) -> None:
    model_stages = [
        f"{prefix}{model}"
        for prefix in ("train-", "decode@", "score@")
        for model in get_model_names(project)
    ]
    for stage in ("check", "download", "normalise", "split", "bpe", *model_stages, "report"):
        record_command(f"{name}: dvc repro {stage}", "dvc", "repro", stage, cwd=project)
    record_command(f"{name}: dvc repro, nothing to do", "dvc", "repro", cwd=project, repeat_count=3)


def benchmark_tiny_corpus() -> None:
    benchmark_stages("tiny", create_project("tiny", "sample"))


def benchmark_large_corpus() -> None:
    overrides = ["corpus.parts=[{path: long.tsv}]", "bpe.size=32000", "split.test=0.1"]
    project = create_project(
        "large", None, *overrides, "train.epochs=1", "decode.max_sentences=200"
    )
    write_synthetic_corpus(project / "corpora/long.tsv", 20_000, length_range=(20, 45))
    benchmark_stages("large", project)


def benchmark_translation(project: Path) -> None:
    """Translate distinct training sources with the default models."""
    lines = load_distinct_lines(project / "data/split/train.parquet")
    lines += [f"So, {line}" for line in lines]
    models_directory, input_path = project / "data/models", WORK_DIRECTORY / "lines.txt"
    record_command("dragoman --help", "dragoman", "--help", repeat_count=5)
    for model, line_count, options in TRANSLATE_CASES:
        write_lines(input_path, lines[:line_count])
        record_command(
            f"{' '.join(['dragoman translate', model, *options])}, {line_count:,} lines",
            "dragoman",
            "translate",
            models_directory / model,
            input_path,
            *options,
            repeat_count=3 if line_count == 1 else 1,
        )
    for model in get_model_names(project):
        translator = Translator.load(models_directory / model)
        record_latency(f"Translator.translate, {model}", translator.translate, lines)
    benchmark_rest(project, lines)


def benchmark_rest(project: Path, lines: list[str]) -> None:
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{project}/mlflow.db"
    import mlflow

    runs = mlflow.search_runs(
        experiment_names=["dragoman"],
        filter_string="params.model = 'transformer'",
        output_format="list",
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    model_uri = f"runs:/{runs[0].info.run_id}/model"
    server = psutil.Popen(
        ["mlflow", "models", "serve", "-m", model_uri, "--env-manager=local", f"--port={port}"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def post_request(inputs: list[str]) -> None:
        url = f"http://127.0.0.1:{port}/invocations"
        requests.post(url, json={"inputs": inputs}, timeout=100).raise_for_status()

    try:
        while server.poll() is None:
            with suppress(requests.ConnectionError):
                post_request(lines[:1])
                break
            time.sleep(0.5)
        record_latency("REST", post_request, lines)
        seconds = measure_seconds(post_request, lines[:3000])
        record_result("interfaces", "REST, 3,000 lines", milliseconds=1000 * seconds)
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def main() -> None:
    stage_cases: dict[str, Callable[[], None]] = {
        "tiny": benchmark_tiny_corpus,
        "large": benchmark_large_corpus,
        "translating": lambda: benchmark_translation(project),
    }
    case_names = [*stage_cases, *FEATURES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: {' '.join(case_names)}")
    parser.add_argument("--project", type=Path, default=DEFAULT_PROJECT)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument(
        "--model", type=Path, help="another English model to time; then no case runs by default"
    )
    arguments = parser.parse_args()
    project, names = arguments.project.resolve(), arguments.cases
    if unknown_names := set(names) - set(case_names):
        parser.error(f"unknown case {min(unknown_names)!r}; the cases are {', '.join(case_names)}")
    for name in names or ([] if arguments.model else case_names):
        if name in stage_cases:
            stage_cases[name]()
        else:
            for size in arguments.sizes:
                FEATURES[name](FeatureBenchmarks(project, SIZES[size]))
    for size in arguments.sizes if arguments.model else ():
        FeatureBenchmarks(project, SIZES[size]).benchmark_model(arguments.model)


if __name__ == "__main__":
    main()
