"""Fine-tuning t5-small, and its speed beside `transformers`, whose trainer needs `accelerate`.

`python -m benchmarks.pretrained tatoeba speed pidgin`
"""

import shutil
import sys
from pathlib import Path

import pandas as pd
import torch

from benchmarks.corpora import PROJECTS_DIRECTORY, create_project
from benchmarks.low_resource import DOWNLOAD_DIRECTORY, TASKS, download_part
from benchmarks.measure import WORK_DIRECTORY, measure_command, record_result
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.significance import compare_systems
from dragoman.models.model_directory import ModelDirectory
from dragoman.pipeline.config import validate_params
from dragoman.pipeline.convert import copy_for_inference
from dragoman.project.timing import measure_step_times
from dragoman.runtime.files import read_json, read_lines, write_lines
from dragoman.runtime.yaml_files import read_yaml
from dragoman.text.token_arrays import TokenPairs
from dragoman.training.batches import sample_epoch_batches
from dragoman.translation.held_out import format_reference_lines, load_held_out_sentences

BASE_NAME = "google-t5/t5-small"
SAMPLE_DIRECTORY = WORK_DIRECTORY / "pretrained"
TATOEBA_PROJECT = PROJECTS_DIRECTORY / "pretrained-tatoeba"
TRAIN_PAIR_COUNT, SENTENCE_COUNTS = 2000, {"validation": 300, "test": 1000}
WARMUP_STEP_COUNT, TIMED_STEP_COUNT = 2, 20


def run_project(project: Path, *options: str | Path) -> None:
    """Run `init` and `dvc repro`, and record the times and the test scores."""
    shutil.rmtree(project, ignore_errors=True)
    log_path = SAMPLE_DIRECTORY / f"{project.name}-init.log"
    init_usage = measure_command(
        "dragoman", "init", project, "--start-from", BASE_NAME, *options, log_path=log_path
    )
    usage = measure_command("dvc", "repro", cwd=project)
    record_result(
        "pretrained",
        f"{project.name}: time",
        estimated_minutes=int(log_path.read_text().partition("will take about ")[2].split()[0]),
        init_seconds=init_usage.seconds,
        repro_seconds=usage.seconds,
        gigabytes=max(usage.gigabytes, init_usage.gigabytes),
    )
    result = EvaluationResult.load(project / "data/scores/pretrained")
    base_lines = read_json(project / "data/base-outputs/outputs.json")[-1]["lines"]
    systems = {
        "fine-tuned": result.get_column("output"),
        "before": [base_lines[index] for index in result.get_column("row_index")],
    }
    record_scores(project.name, systems, result.get_column("references"))


def record_scores(name: str, systems: dict[str, list[str]], references: list[list[str]]) -> None:
    comparison = compare_systems(systems, references, "13a")
    for system, estimates in comparison.estimates.items():
        metrics = {"length_ratio": comparison.length_ratios[system]}
        for key, metric in (("bleu", "BLEU"), ("chrf_pp", "chrF++")):
            metrics |= {key: estimates[metric].score}
            metrics |= {f"{key}_margin": estimates[metric].ci_half_width or 0}
        record_result("pretrained", f"{name}: {system}", **metrics)


def run_tatoeba() -> None:
    """Use samples of the default corpus's three sets, with all references."""
    data_project = PROJECTS_DIRECTORY / "default-data"
    if not data_project.exists():
        measure_command("dvc", "repro", "split", cwd=create_project(data_project.name, None))
    train = pd.read_parquet(data_project / "data/split/train.parquet")
    train = train.sample(frac=1, random_state=0)[:TRAIN_PAIR_COUNT]
    files = {"corpus": {"train.en": train["source"].tolist(), "train.fr": train["target"].tolist()}}
    for name, count in SENTENCE_COUNTS.items():
        pairs = pd.read_parquet(data_project / f"data/split/{name}.parquet")
        sentences = load_held_out_sentences(pairs, count)
        streams = zip(*(row.split("\t") for row in format_reference_lines(sentences)), strict=True)
        files[name] = {f"{name}.en": [sentence["source"] for sentence in sentences]}
        files[name] |= {f"{name}.{index}.fr": list(lines) for index, lines in enumerate(streams)}
    options: list[str | Path] = []
    for option, lines_by_name in files.items():
        options += [f"--{option}", *(SAMPLE_DIRECTORY / name for name in lines_by_name)]
        for name, lines in lines_by_name.items():
            write_lines(SAMPLE_DIRECTORY / name, lines)
    run_project(TATOEBA_PROJECT, *options)


def run_pidgin() -> None:
    """One epoch and greedy search, since the sentences are three times as long as Tatoeba's."""
    options: list[str | Path] = ["-Strain.epochs=1", "-Sdecode.beam=1", "-Smodels.smt=false"]
    options.append("-Spretrained.scale=0.3")
    for option, part in TASKS["pidgin"]["sets"].items():
        options += [f"--{option}", *download_part(part, DOWNLOAD_DIRECTORY / "pidgin" / option)]
    run_project(PROJECTS_DIRECTORY / "pretrained-pidgin", *options)


def compare_speed() -> None:
    """Needs the project of `run_tatoeba`. Both sides use all cores."""
    params = validate_params(read_yaml(TATOEBA_PROJECT / "params.yaml"))
    token_directory = TATOEBA_PROJECT / "data/converted"
    pairs, train = TokenPairs.load(token_directory / "train"), params.train
    step_count = WARMUP_STEP_COUNT + TIMED_STEP_COUNT
    batches = sample_epoch_batches(pairs, train.batch_size, train.batch_unit, (train.seed, 0), 0.3)
    token_count = sum(pairs.target.lengths[b].sum() for b in batches[WARMUP_STEP_COUNT:step_count])
    times = measure_step_times(params, "pretrained", token_directory, step_count)
    seconds = times[-1] - times[WARMUP_STEP_COUNT - 1]
    record_result("pretrained", "training: Dragoman", tokens_per_second=token_count / seconds)
    peer = (sys.executable, "-m", "benchmarks.peers.transformers_t5")
    base_directory, thread_count = TATOEBA_PROJECT / "data/base", str(torch.get_num_threads())
    train_paths = (SAMPLE_DIRECTORY / "train.en", SAMPLE_DIRECTORY / "train.fr")
    measure_command(*peer, "train", base_directory, thread_count, *train_paths)

    # The base model on both sides, since `transformers` cannot load the fine-tuned one.
    model_path = SAMPLE_DIRECTORY / "base"
    shutil.rmtree(model_path, ignore_errors=True)
    copy_for_inference(
        ModelDirectory.open(token_directory / "initial_model"), model_path, params.decode
    )
    source_path, output_path = SAMPLE_DIRECTORY / "test.en", SAMPLE_DIRECTORY / "output.txt"
    systems = {}
    for beam in ("1", "4"):
        commands: dict[str, list[str | Path]] = {
            "Dragoman": ["dragoman", "translate", model_path, "--beam", beam],
            "generate": [*peer, "translate", base_directory, thread_count, beam],
        }
        for system, command in commands.items():
            script = f'"$@" < "{source_path}" > "{output_path}"'
            usage = measure_command("sh", "-c", script, "sh", *command)
            systems[name := f"{system}, beam {beam}"] = read_lines(output_path)
            rate = len(systems[name]) / usage.seconds
            record_result("pretrained", f"translation: {name}", sentences_per_second=rate)
    result = EvaluationResult.load(TATOEBA_PROJECT / "data/scores/pretrained")
    record_scores("translation quality", systems, result.get_column("references"))


if __name__ == "__main__":
    benchmarks = {"tatoeba": run_tatoeba, "speed": compare_speed, "pidgin": run_pidgin}
    for benchmark_name in sys.argv[1:] or benchmarks:
        benchmarks[benchmark_name]()
