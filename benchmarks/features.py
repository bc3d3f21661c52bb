"""The cases of interfaces.py that time each feature on a small, a usual and a large input."""

import shutil
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil

from benchmarks.corpora import (
    PROJECTS_DIRECTORY,
    create_project,
    format_overrides,
    load_distinct_lines,
)
from benchmarks.documents import build_documents, split_sentence
from benchmarks.measure import WORK_DIRECTORY, measure_command, record_result
from benchmarks.server import Client, start_server
from dragoman import Translator
from dragoman.project.subprocesses import ensure_git_identity, run_git
from dragoman.runtime.files import write_lines
from dragoman.translation.project_models import resolve_model_path

INPUT_DIRECTORY = WORK_DIRECTORY / "features"
FORMAT_1_COMMIT = "8cad726"
MATCHING_TERM_COUNT = 200
MEMORY_HIT_INTERVAL = 4  # in lines
SPAN_TEMPLATES = (
    "{} Call {index} before 10:30.",
    "Ms Okonkwo{index} said: {}",
    "{} See https://example.org/{index}.",
    "<b>{}</b> Hello, {{name}}, you owe %d euros.",
)


class InputSize(NamedTuple):
    line_count: int  # to translate
    entry_count: int  # of a glossary or a translation memory
    test_pair_count: int
    training_pair_count: int
    revision_count: int


SIZES = {
    "small": InputSize(10, 100, 10, 300, 1),
    "usual": InputSize(300, 10_000, 1000, 3000, 3),
    "large": InputSize(3000, 100_000, 10_000, 30_000, 30),
}


def record_command(name: str, *command: str | Path, **options: Any) -> None:
    record_result("interfaces", name, **measure_command(*command, **options)._asdict())


def record_call(name: str, function: Callable[[], Any], pid: int | None = None) -> Any:
    """Record the duration of `function` and the CPU time of process `pid`, by default this one."""
    process, start_time = psutil.Process(pid), time.perf_counter()
    start_cpu_seconds = sum(process.cpu_times()[:2])
    result = function()
    seconds = time.perf_counter() - start_time
    cpu_seconds = sum(process.cpu_times()[:2]) - start_cpu_seconds
    record_result("interfaces", name, seconds=seconds, cpu_seconds=cpu_seconds)
    return result


def benchmark_interfaces(name: str, model: Path, lines: list[str], **files: Path) -> None:
    """Translate `lines` through each interface. `files` are arguments of `Translator.load`."""
    name = f"{name}, {len(lines):,} lines"
    options = [f"--{key.replace('_', '-')}={path}" for key, path in files.items()]
    write_lines(input_path := INPUT_DIRECTORY / "lines.txt", lines)
    record_command(
        f"{name}: dragoman translate", "dragoman", "translate", model, input_path, *options
    )

    arguments: dict[str, Any] = files
    translator = record_call(
        f"{name}: Translator.load", lambda: Translator.load(model, **arguments)
    )
    record_call(f"{name}: Translator.translate", lambda: translator.translate(lines))
    # documents.py compares the formats. A new Translator has empty caches, like the first.
    translator, document_path = Translator.load(model, **arguments), INPUT_DIRECTORY / "input.docx"
    sentences = [split_sentence(*pair) for pair in enumerate(lines)]
    document_path.write_bytes(build_documents(sentences)["docx"])
    record_call(
        f"{name}: Translator.translate_file, docx",
        lambda: translator.translate_file(document_path, INPUT_DIRECTORY / "output.docx"),
    )

    start_time = time.perf_counter()
    with start_server(model, *options) as server, closing(Client(server)) as client:
        record_result(
            "interfaces",
            f"{name}: dragoman serve, start",
            seconds=time.perf_counter() - start_time,
            cpu_seconds=sum(psutil.Process(server.pid).cpu_times()[:2]),
        )
        text = "\n".join(lines)
        record_call(f"{name}: POST /translate", lambda: client.translate_text(text), server.pid)


class FeatureBenchmarks:
    """`project` is a finished run of the default configuration, and is not modified."""

    def __init__(self, project: Path, size: InputSize) -> None:
        self.project, self.size, self.model = project, size, resolve_model_path(project)
        pairs = pd.read_parquet(project / "data/split/train.parquet", columns=["source", "target"])
        self.pairs = pairs.sample(frac=1, random_state=0)
        self.lines = load_distinct_lines(project / "data/split/test.parquet")[: size.line_count]

    def benchmark_plain(self) -> None:
        benchmark_interfaces("plain", self.model, self.lines)

    def benchmark_spans(self) -> None:
        lines = [
            SPAN_TEMPLATES[index % len(SPAN_TEMPLATES)].format(line, index=index)
            for index, line in enumerate(self.lines)
        ]
        benchmark_interfaces("protected spans", self.model, lines)

    def benchmark_glossary(self) -> None:
        """Most terms are random word pairs; the others are frequent long words, which do occur."""
        rng, count, columns = np.random.default_rng(0), self.size.entry_count, {}
        for side, texts in self.pairs.items():
            words = texts.str.findall(r"\b[a-z]{6,}\b").explode().value_counts().index.to_numpy()
            terms = list(map(" ".join, rng.choice(words, (count, 2))))
            columns[side] = [*words[:MATCHING_TERM_COUNT], *terms][:count]
        path = self._write_pairs("glossary", pd.DataFrame(columns))
        benchmark_interfaces(f"glossary of {count:,}", self.model, self.lines, glossary=path)

    def benchmark_memory(self) -> None:
        count, lines = self.size.entry_count, self.lines.copy()
        entries = self.pairs.head(count)
        lines[::MEMORY_HIT_INTERVAL] = entries["source"].head(len(lines[::MEMORY_HIT_INTERVAL]))
        path = self._write_pairs("memory", entries)
        benchmark_interfaces(f"memory of {count:,}", self.model, lines, translation_memory=path)

    def benchmark_model(self, model: Path) -> None:
        benchmark_interfaces(model.name, model, self.lines)

    def benchmark_smt(self) -> None:
        overrides: dict[str, Any] = {"corpus.parts": [{"path": "pairs.csv"}], "models.smt": True}
        project = create_project("smt", None, *format_overrides(overrides))
        name = f"smt on {self.size.training_pair_count:,} pairs"
        shutil.copy(self._write_training_pairs(), project / "corpora/pairs.csv")
        measure_command("dvc", "repro", "bpe", cwd=project)
        for stage in ("train-smt", "decode@smt"):
            record_command(f"{name}: dvc repro {stage}", "dvc", "repro", stage, cwd=project)
        benchmark_interfaces(name, project / "data/models/smt", self.lines)

    def benchmark_score(self) -> None:
        """The two hypothesis files are the references without their first or their last word."""
        pairs = self.pairs.head(self.size.test_pair_count)
        command = ("dragoman", "score", self._write_pairs("test", pairs))
        paths = [INPUT_DIRECTORY / f"hypotheses-{index}.txt" for index in range(2)]
        for path, pattern in zip(paths, (r"^\S+ ", r" \S+$"), strict=True):
            write_lines(path, pairs["target"].str.replace(pattern, "", regex=True))
        cases: dict[str, list[str | Path]] = {
            "--hypothesis": ["--hypothesis", *paths],
            "--hypothesis --report": ["--hypothesis", *paths, "--report", INPUT_DIRECTORY],
            "--model": ["--model", self.model],
        }
        for name, options in cases.items():
            record_command(f"{len(pairs):,} pairs: dragoman score {name}", *command, *options)

    def benchmark_table(self) -> None:
        """Each revision is a commit with the project's scores."""
        copy = PROJECTS_DIRECTORY / "table"
        shutil.rmtree(copy, ignore_errors=True)
        ignore = shutil.ignore_patterns(".venv", "build", "mlartifacts")
        shutil.copytree(self.project, copy, ignore=ignore)
        revisions = [f"revision-{index}" for index in range(self.size.revision_count)]
        for revision in revisions:
            _commit_all(copy, revision)
            run_git("tag", revision, cwd=copy)
        name = f"{len(revisions)} revisions: dragoman table"
        record_command(name, "dragoman", "table", *revisions, cwd=copy)

    def benchmark_upgrade(self) -> None:
        """The last release, from this repository's history, creates the project."""
        release, project = INPUT_DIRECTORY / "release", PROJECTS_DIRECTORY / "upgrade"
        corpus_path, archive_path = self._write_training_pairs(), INPUT_DIRECTORY / "release.tar"
        measure_command("git", "archive", "--output", archive_path, FORMAT_1_COMMIT)
        shutil.unpack_archive(archive_path, release)
        shutil.rmtree(project, ignore_errors=True)
        command = (sys.executable, "-m", "dragoman", "init", project, "--corpus", corpus_path)
        measure_command(*command, cwd=release)
        name = f"{self.size.training_pair_count:,} pairs: dragoman upgrade"
        record_command(name, "dragoman", "upgrade", cwd=project)

    def _write_training_pairs(self) -> Path:
        return self._write_pairs("pairs", self.pairs.head(self.size.training_pair_count))

    def _write_pairs(self, name: str, pairs: pd.DataFrame) -> Path:
        INPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
        pairs.to_csv(path := INPUT_DIRECTORY / f"{name}.csv", index=False)
        return path


FEATURES = {
    "plain": FeatureBenchmarks.benchmark_plain,
    "spans": FeatureBenchmarks.benchmark_spans,
    "glossary": FeatureBenchmarks.benchmark_glossary,
    "memory": FeatureBenchmarks.benchmark_memory,
    "score": FeatureBenchmarks.benchmark_score,
    "table": FeatureBenchmarks.benchmark_table,
    "upgrade": FeatureBenchmarks.benchmark_upgrade,
    "smt": FeatureBenchmarks.benchmark_smt,
}


def _commit_all(project: Path, message: str) -> None:
    ensure_git_identity(project)
    run_git("add", "--all", cwd=project)
    run_git("commit", "--quiet", "--allow-empty", "--message", message, cwd=project)
