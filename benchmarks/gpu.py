"""Checks and timings of the default pipeline on a GPU. Requires neither DVC nor MLflow."""

import argparse
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from benchmarks.corpora import PROJECTS_DIRECTORY
from benchmarks.measure import measure_seconds, record_result
from benchmarks.stage_commands import (
    DATA_STAGES,
    build_stage_command,
    run_stage_command,
    write_stage_directory,
)
from dragoman import Translator
from dragoman.project.recipes import Overrides, load_default_params, parse_assignments
from dragoman.runtime.devices import DeviceName
from dragoman.runtime.files import compute_checksums, read_json

PRECISIONS = ("bfloat16", "float16")
MAX_BLEU_DIFFERENCE = 1.0
RESUME_CHECKPOINT_SECONDS = 1.0
TRANSLATION_REPEAT_COUNT = 3


@dataclass
class GpuBenchmark:
    recipe: str | None
    overrides: Overrides
    cpu_metrics_directory: Path

    def run(self) -> list[str]:
        """Record all timings, and return a description of each failed check."""
        data_project = PROJECTS_DIRECTORY / "gpu-data"
        write_stage_directory(data_project, self.recipe, self.overrides)
        seconds = {name: run_stage_command(data_project, name) for name in DATA_STAGES}
        record_result("gpu", "data stages, seconds", **seconds)

        models = load_default_params()["models"]
        model_names = [name for name, is_enabled in models.items() if is_enabled]
        cases, failures = list(product(model_names, PRECISIONS)), []
        for model_name, precision in cases:
            failures += self._measure_pipeline(model_name, precision)
        for model_name in model_names:
            self._measure_translation(model_name)
        # These runs are not timed, so they can share the GPU.
        with ThreadPoolExecutor(2 * len(cases)) as executor:
            futures = {
                f"{model_name}, {precision}: {kind} run differs": executor.submit(
                    self._reproduces_model, model_name, precision, kind
                )
                for (model_name, precision), kind in product(cases, ("repeated", "resumed"))
            }
        failed_reruns = [message for message, future in futures.items() if not future.result()]
        identical_count = len(futures) - len(failed_reruns)
        record_result("gpu", "reruns", count=len(futures), byte_identical=identical_count)
        return failures + failed_reruns

    def _create_project(self, model_name: str, precision: str, kind: str) -> Path:
        project = _get_project_path(model_name, precision, kind)
        overrides = self.overrides | {"machine.precision": precision}
        if kind == "resumed":
            overrides["train.checkpoint_seconds"] = RESUME_CHECKPOINT_SECONDS
        write_stage_directory(project, self.recipe, overrides)
        for name in ("data", "metrics"):
            shutil.copytree(PROJECTS_DIRECTORY / "gpu-data" / name, project / name)
        return project

    def _measure_pipeline(self, model_name: str, precision: str) -> list[str]:
        project = self._create_project(model_name, precision, "timed")
        seconds = {
            f"{stage_name}_seconds": run_stage_command(project, stage_name, model_name)
            for stage_name in ("train", "decode", "score")
        }
        (metadata_path,) = (project / ".dragoman/metadata").iterdir()
        seconds["loop_seconds"] = read_json(metadata_path)["train_seconds"]
        bleu = read_json(project / f"metrics/{model_name}.json")["bleu"]
        cpu_bleu = read_json(self.cpu_metrics_directory / f"{model_name}.json")["bleu"]
        record_result("gpu", f"{model_name}, {precision}", bleu=bleu, cpu_bleu=cpu_bleu, **seconds)
        if abs(bleu - cpu_bleu) > MAX_BLEU_DIFFERENCE:
            return [f"{model_name}, {precision}: BLEU is {bleu}, and {cpu_bleu} on a CPU"]
        return []

    def _measure_translation(self, model_name: str) -> None:
        """Time the test sentences and a single one on each device, with the model loaded."""
        project = _get_project_path(model_name, PRECISIONS[0], "timed")
        translations = read_json(project / f"data/translations/{model_name}/translations.json")
        lines = [sentence["source"] for sentence in translations["sentences"]]
        devices: list[DeviceName] = ["auto", "cpu", self.overrides["machine.device"]]
        for device in dict.fromkeys(devices):
            translator = Translator.load(project / "data/models" / model_name, device=device)
            all_lines_seconds, one_line_seconds = (
                min(
                    measure_seconds(translator.translate, batch)
                    for _ in range(TRANSLATION_REPEAT_COUNT)
                )
                for batch in (lines, lines[-1:])
            )
            record_result(
                "gpu",
                f"{model_name}, translate, device {device}, {translator.engine_name}",
                sentences_per_second=len(lines) / all_lines_seconds,
                one_line_milliseconds=1000 * one_line_seconds,
            )

    def _reproduces_model(self, model_name: str, precision: str, kind: str) -> bool:
        project = self._create_project(model_name, precision, kind)
        if kind == "resumed":
            _kill_training_after_checkpoint(project, model_name)
        run_stage_command(project, "train", model_name)
        log = (project / f"logs/train-{model_name}.log").read_text()
        # Resuming after the last step would repeat no computation.
        if kind == "resumed" and not ("resuming after step" in log and ": epoch" in log):
            sys.exit(f"training in {project} was not interrupted between two steps")
        model_path = Path("data/models") / model_name
        expected = compute_checksums(_get_project_path(model_name, precision, "timed") / model_path)
        return compute_checksums(project / model_path).items() <= expected.items()


def _get_project_path(model_name: str, precision: str, kind: str) -> Path:
    return PROJECTS_DIRECTORY / f"gpu-{model_name}-{precision}-{kind}"


def _kill_training_after_checkpoint(project: Path, model_name: str) -> None:
    command = build_stage_command("train", model_name)
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        next((line for line in process.stdout if ": epoch" in line), None)
        while process.poll() is None and not any(project.glob(".dragoman/checkpoints/*.pt")):
            time.sleep(0.05)
        process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--cpu-metrics", type=Path, default=Path("metrics"), metavar="DIRECTORY")
    arguments = parser.parse_args()
    overrides = {"machine.device": "cuda"} | parse_assignments(arguments.set)
    if failures := GpuBenchmark(arguments.recipe, overrides, arguments.cpu_metrics).run():
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
