"""The gain from each low-resource technique, using the commands of docs/little-data.md.

`python -m benchmarks.little_data techniques back_translation fine_tuning distillation`
"""

import json
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.corpora import (
    PROJECTS_DIRECTORY,
    Corpus,
    create_project,
    get_or_train_transformer,
    train_transformer,
)
from benchmarks.measure import WORK_DIRECTORY, measure_command, record_result
from dragoman import Translator
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.significance import compare_systems
from dragoman.models.model_directory import ModelDirectory
from dragoman.pipeline.parent_models import find_hashes_file
from dragoman.runtime.files import write_lines
from dragoman.runtime.yaml_files import read_yaml

SAMPLE_DIRECTORY = WORK_DIRECTORY / "little-data"
PAIR_COUNTS = {"train": 2000, "validation": 300, "test": 2000}
MONOLINGUAL_SENTENCE_COUNT = 10_000
MIN_LONG_SENTENCE_WORDS = 11
CORPUS_PARTS = [{"path": f"{name}.tsv", "use": name} for name in PAIR_COUNTS]
ABLATIONS = (
    *("transformer.dropout=0.0", "transformer.embedding_dropout=false"),
    *("train.split_tokens=0.0", "train.backwards=0.0", "optimiser.weight_decay=0.1"),
)
STUDENT_OVERRIDES = (
    *("transformer.encoder_layers=3", "transformer.decoder_layers=1", "transformer.dropout=0.0"),
    *("train.epochs=4", "train.batch_size=1200", "train.split_tokens=0.0", "train.backwards=0.0"),
    "decode.beam=1",
)


def write_tatoeba_sample(min_words: int) -> pd.DataFrame:
    """Write a sample of each set of the default corpus, and return the unsampled training pairs."""
    project, unsampled = PROJECTS_DIRECTORY / "default-data", {}
    if not project.exists():
        measure_command("dvc", "repro", "split", cwd=create_project(project.name, None))
    for name, pair_count in PAIR_COUNTS.items():
        pairs = pd.read_parquet(project / f"data/split/{name}.parquet")
        pairs = pairs[pairs["source"].str.count(" ") + 1 >= min_words]
        pairs = pairs.sample(frac=1, random_state=0)
        rows = pairs["source"] + "\t" + pairs["target"]
        write_lines(SAMPLE_DIRECTORY / f"{name}.tsv", rows[:pair_count])
        unsampled[name] = pairs[pair_count:]
    return unsampled["train"]


def create_sized_project(name: str, *options: str | Path, parts: list[Any] = CORPUS_PARTS) -> Path:
    """Create a project with the sizing of `init --corpus` and the sampled held-out sets."""
    project = PROJECTS_DIRECTORY / name
    shutil.rmtree(project, ignore_errors=True)
    options = ("--set=models.smt=false", f"--set=corpus.parts={json.dumps(parts)}", *options)
    measure_command(
        "dragoman", "init", project, "--corpus", SAMPLE_DIRECTORY / "train.tsv", *options
    )
    for set_name in ("validation", "test"):
        shutil.copy(SAMPLE_DIRECTORY / f"{set_name}.tsv", project / "corpora")
    return project


def add_synthetic_pairs(project: Path, model: Path, lines: "pd.Series[str]") -> None:
    """Add `lines`, their translations by `model`, and that model to the project's corpora."""
    directory = project / "corpora"
    shutil.copytree(model, directory / "parent")
    if hashes_path := find_hashes_file(ModelDirectory.open(model)):
        shutil.copy(hashes_path, directory)
    originals = lines.drop_duplicates().tolist()
    write_lines(directory / "original.txt", originals)
    write_lines(directory / "synthetic.txt", Translator.load(model).translate(originals))


def record_comparison(technique: str, project: Path, models: dict[str, Path]) -> None:
    """Test each of `models` against the first, on the test set of `project`."""
    result = EvaluationResult.load(project / "data/scores/transformer")
    sources, references = result.get_column("source"), result.get_column("references")
    hypotheses = {name: Translator.load(path).translate(sources) for name, path in models.items()}
    for name, estimates in compare_systems(
        hypotheses, references, result.tokenize
    ).estimates.items():
        metrics = {
            f"{metric}_{field}": value
            for metric, estimate in estimates.items()
            for field, value in zip(("score", "margin", "p_value"), estimate, strict=True)
            if value is not None
        }
        record_result("little_data", f"{technique}: {name}", sentences=len(sources), **metrics)


@cache
def train_baseline() -> Path:
    write_tatoeba_sample(min_words=1)
    return train_transformer(create_sized_project("baseline"))


def benchmark_ablations() -> None:
    models = {"all": train_baseline()}
    write_tatoeba_sample(min_words=1)
    for override in ABLATIONS:
        project = create_sized_project(override.split("=")[0], f"--set={override}")
        models[override] = train_transformer(project)
    record_comparison("techniques", PROJECTS_DIRECTORY / "baseline", models)


def benchmark_back_translation() -> None:
    baseline, unsampled = train_baseline(), write_tatoeba_sample(min_words=1)
    reverse_model = train_transformer(create_sized_project("reverse", "--set=corpus.reverse=true"))
    paths = ["synthetic.txt", "original.txt"]
    parts = [*CORPUS_PARTS, {"path": paths, "use": "back-translation", "made_by": "parent"}]
    project = create_sized_project("back-translated", "--set=train.epochs=20", parts=parts)
    add_synthetic_pairs(project, reverse_model, unsampled["target"][:MONOLINGUAL_SENTENCE_COUNT])
    models = {"without": baseline, "with": train_transformer(project)}
    record_comparison("back-translation", project, models)


def benchmark_fine_tuning() -> None:
    """Fine-tune a model of short sentences on long ones."""
    write_tatoeba_sample(min_words=MIN_LONG_SENTENCE_WORDS)
    initial_model = get_or_train_transformer("tatoeba-short", "tatoeba-short")
    project = create_sized_project("fine-tuned", "--start-from", initial_model)
    scratch_project = create_sized_project("from-scratch", "--set=normalise.lowercase=true")
    models = {
        "general": initial_model,
        "alone": train_transformer(scratch_project),
        "tuned": train_transformer(project),
    }
    record_comparison("fine-tuning", project, models)


def benchmark_distillation() -> None:
    teacher_model = get_or_train_transformer("multi30k", "multi30k")
    baseline = get_or_train_transformer("student", "multi30k", *STUDENT_OVERRIDES)
    corpus_project = Corpus("multi30k", 8000).project
    part = {"path": ["original.txt", "synthetic.txt"], "use": "distillation", "made_by": "parent"}
    parts = json.dumps([*read_yaml(corpus_project / "params.yaml")["corpus"]["parts"], part])
    project = create_project("distilled", "multi30k", *STUDENT_OVERRIDES, f"corpus.parts={parts}")
    sources = pd.read_parquet(corpus_project / "data/split/train.parquet")["source"]
    add_synthetic_pairs(project, teacher_model, sources)
    models = {"without": baseline, "with": train_transformer(project)}
    record_comparison("distillation", project, models)


BENCHMARKS = {
    "techniques": benchmark_ablations,
    "back_translation": benchmark_back_translation,
    "fine_tuning": benchmark_fine_tuning,
    "distillation": benchmark_distillation,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
