"""`dvc repro` after a change of `decode.beam` and from scratch, side by side with a release.

`interfaces.py` reuses the default project of the benchmark `scratch`.
"""

import argparse
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.corpora import PROJECTS_DIRECTORY
from benchmarks.measure import measure_command, record_result
from dragoman.runtime.files import read_json, write_text

BEAM_SIZES = (3, 5, 2)  # all distinct, so that DVC's run cache has none of the results
SCORED_MODELS = ("gru", "transformer")


@dataclass(frozen=True)
class Installation:
    name: str
    checkout: Path
    bin_directory: Path

    def measure_seconds(self, *command: str | Path, cwd: Path = Path()) -> float:
        search_path = f"{self.bin_directory}{os.pathsep}{os.environ['PATH']}"
        return measure_command("env", f"PATH={search_path}", *command, cwd=cwd).seconds

    def create_project(self, name: str, *options: str) -> Path:
        project = PROJECTS_DIRECTORY / (name if self.name == "current" else f"{name}-{self.name}")
        shutil.rmtree(project, ignore_errors=True)
        self.measure_seconds("dragoman", "init", project, *options)
        # As after `pip install`, even if PYTHONDONTWRITEBYTECODE is set.
        packages = [project / "stages", project / "dragoman"]
        if not packages[1].exists():
            packages[1] = self.checkout / "dragoman"
        self.measure_seconds("python", "-m", "compileall", *packages)
        return project


def measure_beam_change(installations: list[Installation]) -> dict[str, dict[str, float]]:
    """Return each installation's median duration on the sample recipe, from alternating runs."""
    projects = {entry: entry.create_project("beam", "--recipe=sample") for entry in installations}
    durations: dict[str, list[float]] = {entry.name: [] for entry in installations}
    for installation, project in projects.items():
        installation.measure_seconds("dvc", "repro", cwd=project)
    for beam_size in BEAM_SIZES:
        for installation, project in projects.items():
            params = (project / "params.yaml").read_text("utf-8")
            params = re.sub(r"(?m)^  beam: \d+", f"  beam: {beam_size}", params)
            write_text(project / "params.yaml", params)
            seconds = installation.measure_seconds("dvc", "repro", cwd=project)
            durations[installation.name].append(seconds)
    return {name: {"seconds": median(values)} for name, values in durations.items()}


def measure_default_run(installations: list[Installation]) -> dict[str, dict[str, float]]:
    """Return each installation's duration and BLEU scores in a new default project."""
    results = {}
    for installation in installations:
        project = installation.create_project("default")
        seconds = installation.measure_seconds("dvc", "repro", cwd=project)
        results[installation.name] = {"seconds": seconds} | {
            f"{model}_bleu": read_json(project / f"metrics/{model}.json")["bleu"]
            for model in SCORED_MODELS
        }
    return results


def main() -> None:
    benchmarks = {"beam": measure_beam_change, "scratch": measure_default_run}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", nargs="?", choices=benchmarks, help="default: both")
    parser.add_argument("--release", type=Path, help="a release's checkout, with its own .venv")
    arguments = parser.parse_args()
    installations = [Installation("current", Path.cwd(), Path(sys.executable).parent)]
    if arguments.release:
        checkout = arguments.release.resolve()
        if not (checkout / ".venv/bin/dragoman").exists():
            parser.error(f"{checkout} has no .venv/bin/dragoman")
        installations.append(Installation("release", checkout, checkout / ".venv/bin"))
    for name in [arguments.benchmark] if arguments.benchmark else benchmarks:
        results = benchmarks[name](installations)
        if "release" in results:
            speedup = results["release"]["seconds"] / results["current"]["seconds"]
            results["current"]["speedup"] = speedup
        for installation_name, metrics in results.items():
            record_result("pipeline", f"{name}, {installation_name}", **metrics)


if __name__ == "__main__":
    main()
