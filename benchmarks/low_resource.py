"""Four shared tasks in small languages, with `dragoman init` and `dvc repro` alone.

`python -m benchmarks.low_resource wixarika bribri wolof pidgin`
"""

import re
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks.corpora import PROJECTS_DIRECTORY
from benchmarks.measure import RESULTS_DIRECTORY, WORK_DIRECTORY, measure_command, record_result
from dragoman.corpus.config import CorpusConfig, get_download_paths
from dragoman.corpus.download import download_corpus
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.significance import compare_systems
from dragoman.models.model_directory import WEIGHTS_FILENAME
from dragoman.runtime.files import compute_sha256, read_json
from dragoman.runtime.yaml_files import read_yaml
from dragoman.translation.project_models import list_project_models

TASKS = read_yaml(RESULTS_DIRECTORY.parent / "low_resource.yaml")
DOWNLOAD_DIRECTORY = WORK_DIRECTORY / "low-resource"


def download_part(part: dict[str, Any], output_directory: Path) -> list[Path]:
    corpus = CorpusConfig.parse({"parts": [part], "folder": ".", "reverse": False}, "task")
    download_corpus(corpus, output_directory, DOWNLOAD_DIRECTORY / "cache")
    return [output_directory / name for name in get_download_paths(corpus.parts)[0]]


def run_task(task_name: str) -> None:
    options: list[str | Path] = []
    for option, part in TASKS[task_name]["sets"].items():
        options += [f"--{option}", *download_part(part, DOWNLOAD_DIRECTORY / task_name / option)]
    project = PROJECTS_DIRECTORY / task_name
    shutil.rmtree(project, ignore_errors=True)
    init_log = WORK_DIRECTORY / "logs" / f"{task_name}-init.log"
    init_usage = measure_command("dragoman", "init", project, *options, log_path=init_log)
    (estimated_minutes,) = re.findall(r"take about (\d+) min", init_log.read_text(encoding="utf-8"))
    repro_log = init_log.with_stem(f"{task_name}-repro")
    repro_usage = measure_command("dvc", "repro", cwd=project, log_path=repro_log)
    record_result(
        "low_resource",
        f"{task_name}: time",
        init_seconds=init_usage.seconds,
        estimated_seconds=60 * int(estimated_minutes),
        repro_seconds=repro_usage.seconds,
        gigabytes=repro_usage.gigabytes,
    )
    record_model_times(task_name, project)
    record_scores(task_name, project)


def record_model_times(task_name: str, project: Path) -> None:
    """The speed is that of the decode stage's Translator, on the validation and test sets."""
    for model in list_project_models(project):
        checksum = compute_sha256(project / "data/models" / model.name / WEIGHTS_FILENAME)
        metadata = read_json(project / ".dragoman/metadata" / f"{checksum}.json")
        translations = read_json(project / "data/translations" / model.name / "translations.json")
        sentence_count = len(translations["sentences"]) + len(translations["validation_sentences"])
        record_result(
            "low_resource",
            f"{task_name} time: {model.name}",
            train_seconds=metadata["train_seconds"],
            sentences_per_second=sentence_count / metadata["decode_seconds"],
        )


def record_scores(task_name: str, project: Path) -> None:
    """Score every system on each set. The p-values are against the winner on validation."""
    task = TASKS[task_name]
    results = {
        model.name: EvaluationResult.load(project / "data/scores" / model.name)
        for model in list_project_models(project)
    }
    winner_name, winner = next(iter(results.items()))
    for set_name, sentences in winner.get_sets().items():
        systems = {
            name: result.select_set(set_name).get_column("output")
            for name, result in results.items()
        }
        systems["dictionary"] = [sentence["baselines"]["dictionary"] for sentence in sentences]
        systems["copy"] = [sentence["source"] for sentence in sentences]
        for name, part in task["published"].items() if set_name == task["published_set"] else ():
            (path,) = download_part(part, DOWNLOAD_DIRECTORY / task_name / name)
            lines = path.read_text(encoding="utf-8").split("\n")  # may lack a final newline
            systems[name] = [lines[sentence["row_index"]] for sentence in sentences]
        references = [sentence["references"] for sentence in sentences]
        comparison = compare_systems(systems, references, winner.tokenize)
        for name, estimates in comparison.estimates.items():
            chrf_pp = estimates["chrF++"]
            metrics = {
                "chrf_pp": chrf_pp.score,
                "chrf_pp_margin": chrf_pp.ci_half_width,
                "chrf_pp_p_value": chrf_pp.p_value,
                "bleu": estimates["BLEU"].score,
                "length_ratio": comparison.length_ratios[name],
                "sentences": len(sentences),
                "is_winner": name == winner_name,
            }
            known_metrics = {key: value for key, value in metrics.items() if value is not None}
            record_result("low_resource", f"{task_name} {set_name}: {name}", **known_metrics)


if __name__ == "__main__":
    if unknown_names := set(sys.argv[1:]) - set(TASKS):
        sys.exit(f"unknown task {unknown_names.pop()!r}; the tasks are {', '.join(TASKS)}")
    for requested_name in sys.argv[1:] or TASKS:
        run_task(requested_name)
