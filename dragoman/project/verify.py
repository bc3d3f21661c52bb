"""`dragoman verify`: rerun the last commit in a clone and compare with the committed metrics."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from dvc.repo import Repo

from dragoman.pipeline.code_record import FINGERPRINTS_DIRECTORY
from dragoman.pipeline.local_corpus import SNAPSHOT_DIRECTORY, copy_missing_files, is_subdirectory
from dragoman.project.subprocesses import find_project_root, run_dvc, run_git
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import flatten_dict, read_json
from dragoman.runtime.yaml_files import read_yaml

# Other processors round differently, and training amplifies the difference.
SCORE_TOLERANCE = 1.0


class MetricComparison(NamedTuple):
    name: str
    committed: Any
    rerun: Any
    tolerance: float

    @property
    def is_within_tolerance(self) -> bool:
        if isinstance(self.committed, int | float) and isinstance(self.rerun, int | float):
            return round(abs(self.committed - self.rerun), 6) <= self.tolerance
        return bool(self.committed == self.rerun)


def verify_project() -> None:
    project = find_project_root()
    if run_git("status", "--porcelain", "--untracked-files=no", cwd=project):
        raise DragomanError("verify reruns the last commit, and there are uncommitted changes")
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # keep the rerun off the team's server
    # Unlike `shutil.rmtree`, this also deletes git's read-only files on Windows.
    with tempfile.TemporaryDirectory(prefix="dragoman-verify-") as temporary_directory:
        clone = Path(temporary_directory).resolve() / "project"
        run_git("clone", "--quiet", str(project), str(clone))
        _copy_untracked_inputs(project, clone)
        _raise_if_stale(_find_stale_definitions(clone))
        committed_metrics, committed_hashes = read_metrics(clone), _read_output_hashes(clone)
        for stage_name in ("check", "download"):
            _reproduce(clone, stage_name)
            _raise_if_stale(_find_stale_generated_inputs(clone))
        _reproduce(clone, "--force", "--no-run-cache")
        comparisons = compare_metrics(committed_metrics, read_metrics(clone))
        is_identical = _read_output_hashes(clone) == committed_hashes

    summary = format_table(comparisons)
    summary += f"\nThe bytes are {'' if is_identical else 'not '}the same as committed.\n"
    print(summary)
    if summary_path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary_path).open("a", encoding="utf-8") as file:
            file.write(summary)
    if failed := [metric.name for metric in comparisons if not metric.is_within_tolerance]:
        raise DragomanError(f"the rerun does not reproduce {', '.join(failed)}")


def _reproduce(clone: Path, *arguments: str) -> None:
    if run_dvc("repro", *arguments, cwd=clone):
        raise DragomanError("the pipeline failed")


def _raise_if_stale(entries: list[str]) -> None:
    if entries:
        raise DragomanError(
            f"dvc.lock is stale against {', '.join(dict.fromkeys(entries))}; "
            "run `dvc repro` and commit"
        )


def _copy_untracked_inputs(project: Path, clone: Path) -> None:
    """Copy the local corpus and the data of `.dvc` files, which a git clone lacks."""
    pointers = run_git("ls-files", "-z", "*.dvc", cwd=clone).split("\0")[:-1]
    paths = [SNAPSHOT_DIRECTORY, *(Path(pointer.removesuffix(".dvc")) for pointer in pointers)]
    corpus_directory = Path(read_yaml(clone / "params.yaml")["corpus"]["folder"])
    if not corpus_directory.is_absolute() and is_subdirectory(project / corpus_directory, project):
        paths.append(corpus_directory)
    for path in paths:
        if (project / path).is_dir():
            copy_missing_files(project / path, clone / path)
        elif (project / path).exists():
            shutil.copyfile(project / path, clone / path)


def _find_stale_definitions(project: Path) -> list[str]:
    """List the stages, params and source files that differ from dvc.lock.

    The files that `check` and `download` depend on are compared through those stages' outputs,
    which a comment or an unused corpus file does not change.
    """
    entries = []
    with Repo(str(project)) as repo:
        stages = [stage for stage in repo.index.stages if not stage.is_data_source]
        outputs = [Path(output.fs_path) for output in repo.index.outs]
        for stage in stages:
            if stage.changed_stage():
                entries.append(f"the stage {stage.name}")
            for dependency in stage.params if stage.name in ("check", "download") else stage.deps:
                path = Path(dependency.fs_path)
                is_generated = any(
                    path.is_relative_to(output) or output.is_relative_to(path) for output in outputs
                )
                if not is_generated and dependency.status():
                    entries.append(str(dependency.def_path))
    return entries


def _find_stale_generated_inputs(project: Path) -> list[str]:
    """List the fingerprints and downloads generated so far that differ from dvc.lock."""
    entries = []
    with Repo(str(project)) as repo:
        for dependency in (entry for stage in repo.index.stages for entry in stage.deps):
            path = Path(dependency.def_path)
            if path.parts[:1] == ("data",) and dependency.exists and dependency.status():
                is_code = path.parent == FINGERPRINTS_DIRECTORY
                entries.append(f"the code of {path.name}" if is_code else path.as_posix())
    return entries


def _read_output_hashes(project: Path) -> dict[str, Any]:
    stages = read_yaml(project / "dvc.lock")["stages"]
    return {name: stage.get("outs") for name, stage in stages.items() if name != "check"}


def read_metrics(project: Path) -> dict[str, Any]:
    return flatten_dict(
        {path.stem: read_json(path) for path in sorted(project.glob("metrics/*.json"))}
    )


def compare_metrics(committed: dict[str, Any], rerun: dict[str, Any]) -> list[MetricComparison]:
    """Compare counts exactly, and BLEU, chrF and chrF++ within `SCORE_TOLERANCE`."""
    comparisons = []
    for name in committed | rerun:
        if name.startswith("data.") or name.endswith(".sentences"):
            tolerance = 0.0
        elif name.endswith((".bleu", ".chrf", ".chrf_pp")) and ".by_" not in name:
            tolerance = SCORE_TOLERANCE
        else:
            continue
        comparisons.append(MetricComparison(name, committed.get(name), rerun.get(name), tolerance))
    return comparisons


def format_table(comparisons: list[MetricComparison]) -> str:
    name_width = max(len(metric.name) for metric in comparisons)
    rows = [
        ("metric", "committed", "rerun", "tolerance", "result"),
        ("---", "--:", "--:", "--:", "---"),
    ]
    rows += [
        (*metric[:3], f"{metric.tolerance:g}", "ok" if metric.is_within_tolerance else "DRIFT")
        for metric in comparisons
    ]
    return "".join(
        f"| {name:<{name_width}} | {committed!s:>9} | {rerun!s:>9} | {tolerance:>9} "
        f"| {result:<6} |\n"
        for name, committed, rerun, tolerance, result in rows
    )
