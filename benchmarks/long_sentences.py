"""`dragoman translate` on 200 long sentences with a vocabulary of 32,000, against a release.

Usage: python -m benchmarks.long_sentences RELEASE_CHECKOUT [KEY=VALUE]...

The checkout needs its own `.venv`. The release trains both models on the synthetic corpus of
`interfaces.py`, so that both versions translate with the same weights, from start to exit.
"""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd

from benchmarks.corpora import PROJECTS_DIRECTORY
from benchmarks.measure import measure_command, record_result
from benchmarks.preparation import write_synthetic_corpus
from dragoman.runtime.files import read_lines, write_lines

PROJECT = PROJECTS_DIRECTORY / "long-sentences"  # reused by later runs
INPUT_PATH = PROJECT / "sources.txt"
SENTENCE_COUNT = 200
OVERRIDES = [
    "corpus.parts=[{path: long.tsv}]",
    "bpe.size=32000",
    "split.test=0.1",
    "train.epochs=1",
    "decode.max_sentences=5",  # the decode stage runs only to write the shortlist and the export
]
CASES = [("gru", "torch"), ("transformer", "torch"), ("transformer", "export")]


def train_models(release_prefix: list[str], overrides: list[str]) -> None:
    shutil.rmtree(PROJECT, ignore_errors=True)
    options = [f"--set={override}" for override in (*OVERRIDES, *overrides)]
    measure_command(*release_prefix, "dragoman", "init", PROJECT, *options)
    write_synthetic_corpus(PROJECT / "corpora/long.tsv", 20_000, length_range=(20, 45))
    measure_command(*release_prefix, "dvc", "repro", "decode", cwd=PROJECT)
    sources = pd.read_parquet(PROJECT / "data/split/test.parquet")["source"]
    write_lines(INPUT_PATH, sources[:SENTENCE_COUNT])


def main(release_checkout: str, *overrides: str) -> None:
    bin_directory = Path(release_checkout).resolve() / ".venv/bin"
    if not (bin_directory / "dragoman").exists():
        sys.exit(f"{bin_directory / 'dragoman'} does not exist; run `make install` in the checkout")
    release_prefix = ["env", f"PATH={bin_directory}{os.pathsep}{os.environ['PATH']}"]
    if not INPUT_PATH.exists():
        train_models(release_prefix, list(overrides))
    for model, engine in CASES:
        model_directory, output_path = PROJECT / "data/models" / model, PROJECT / "output.txt"
        command = ("dragoman", "translate", model_directory, INPUT_PATH, f"--engine={engine}")
        release_usage = measure_command(*release_prefix, *command, log_path=output_path)
        release_lines = read_lines(output_path)
        usage = measure_command(*command, log_path=output_path)
        record_result(
            "long_sentences",
            f"{model}, {engine}",
            release_seconds=release_usage.seconds,
            seconds=usage.seconds,
            speedup=release_usage.seconds / usage.seconds,
            cpu_speedup=release_usage.cpu_seconds / usage.cpu_seconds,
            identical_lines=sum(map(str.__eq__, release_lines, read_lines(output_path))),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
