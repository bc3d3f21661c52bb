"""Running the stages without DVC, for machines on which it is not installed."""

import shutil
import sys
from pathlib import Path

from benchmarks.measure import measure_command
from dragoman.project.params_file import dump_yaml
from dragoman.project.recipes import (
    TEMPLATE_DIRECTORY,
    Overrides,
    apply_overrides,
    load_default_params,
    load_recipe_overrides,
)
from dragoman.runtime.files import write_text

DATA_STAGES = ("check", "download", "normalise", "split", "bpe")


def write_stage_directory(directory: Path, recipe: str | None, overrides: Overrides) -> None:
    """Replace `directory` by one with the entry points of the stages and a params.yaml."""
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(TEMPLATE_DIRECTORY / "stages", directory / "stages")
    shutil.copytree(TEMPLATE_DIRECTORY / "sample", directory / "sample")
    (directory / "corpora").mkdir()
    recipe_overrides = load_recipe_overrides(recipe, TEMPLATE_DIRECTORY) if recipe else {}
    params = apply_overrides(load_default_params(), recipe_overrides | overrides)
    write_text(directory / "params.yaml", dump_yaml(params))


def build_stage_command(stage_name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"stages.{stage_name}", *arguments]


def run_stage_command(directory: Path, stage_name: str, *arguments: str) -> float:
    """Run a stage in `directory`, and return its duration in seconds."""
    log_path = directory / "logs" / f"{'-'.join([stage_name, *arguments])}.log"
    command = build_stage_command(stage_name, *arguments)
    return measure_command(*command, cwd=directory, log_path=log_path).seconds
