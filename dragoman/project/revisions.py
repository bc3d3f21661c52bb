"""Reading the scored runs of the workspace, a git revision or a DVC experiment."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dvc.dependency import ParamsDependency
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.repo.graph import collect_pipeline
from dvc.stage import Stage
from dvc_data.index import DataIndexDirError

from dragoman.evaluation.results import (
    RESULTS_FILENAME,
    VALIDATION_SET,
    EvaluationResult,
    ScoredSentence,
)
from dragoman.project.staleness import find_modified_outputs, find_stale_inputs
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_json_hash
from dragoman.text.normalization import collapse_whitespace

WORKSPACE = "workspace"
BASELINE_METRICS_PATH = "/metrics/baselines.json"
MAX_LISTED_INPUTS = 5


@dataclass(frozen=True)
class Run:
    """One scored model of one revision."""

    spec: str  # REVISION[:MODEL], as the user wrote it
    model: str
    result: EvaluationResult
    results_checksum: str
    stale_inputs: list[str]
    # From dvc.lock: the params that the stages from `download` to `decode` read, by their key in
    # dvc.yaml, and the hash of each dependency of these stages and of `score`, by its path.
    params: dict[str, Any]
    input_hashes: dict[str, str]

    def validate_freshness(self) -> None:
        if self.stale_inputs:
            listed = ", ".join(self.stale_inputs[:MAX_LISTED_INPUTS])
            raise DragomanError(
                f"the {self.model} scores of {self.spec} are stale: dvc.lock differs from {listed}"
                f"{', ...' if len(self.stale_inputs) > MAX_LISTED_INPUTS else ''}; "
                "run `dvc repro` there, and commit dvc.lock if it is a git revision"
            )


def load_runs(project: Path, spec: str, check_model_files: bool = False) -> dict[str, Run]:
    """Return the runs of `REVISION[:MODEL]` by model name; there is at least one.

    With `check_model_files`, a model directory that differs from dvc.lock makes its run stale.
    """
    revision, _, requested_model = spec.partition(":")
    runs = {}
    with _open_repo(project, revision) as repo:
        stages = {
            stage.name.removeprefix("score@"): stage
            for stage in repo.index.stages
            if getattr(stage, "name", "").startswith("score@")
        }
        if requested_model and requested_model not in stages:
            raise DragomanError(f"{spec}: the model must be one of {', '.join(stages)}")
        for model in [requested_model] if requested_model else stages:
            path, stage = f"data/scores/{model}/{RESULTS_FILENAME}", stages[model]
            if not repo.dvcfs.exists(f"/{path}"):
                # Skipping scores that were not fetched would let a regression pass the gate.
                is_locked = revision != WORKSPACE and bool(stage.outs[0].hash_info)
                if is_locked and not repo.dvcfs.exists(f"/data/scores/{model}/.empty"):
                    raise DragomanError(
                        f"cannot read the scores of {revision}:{model}; download them with "
                        "`dvc fetch`"
                    )
                continue
            content = repo.dvcfs.read_bytes(f"/{path}")
            stale_inputs = find_stale_inputs(repo, stage)
            if revision == WORKSPACE:
                directories = [f"data/scores/{model}"]
                directories += [f"data/models/{model}"] if check_model_files else []
                stale_inputs[:0] = find_modified_outputs(repo, directories, check_model_files)
            result = EvaluationResult.from_json(content, f"{path} of {revision}")
            checksum = hashlib.sha256(content).hexdigest()
            runs[model] = Run(spec, model, result, checksum, stale_inputs, *_read_lock(repo, stage))
    if not runs:
        raise DragomanError(f"{spec} has no scores; run it, or download them with `dvc fetch`")
    return runs


def load_baseline_metrics(project: Path, revision: str) -> dict[str, Any]:
    """Return the metrics of each baseline by name, or nothing if the stage `report` is stale."""
    with _open_repo(project, revision) as repo:
        if not repo.dvcfs.exists(BASELINE_METRICS_PATH):
            return {}
        if find_stale_inputs(repo, repo.stage.get_target("report")):
            return {}
        return dict(json.loads(repo.dvcfs.read_bytes(BASELINE_METRICS_PATH)))


def select_best_model(runs: dict[str, Run]) -> str | None:
    """Return the model with the best validation chrF++; None if the runs do not determine one."""
    scores = {
        model: run.result.metrics.get(VALIDATION_SET, {}).get("chrf_pp")
        for model, run in runs.items()
    }
    if len(scores) > 1 and None in scores.values():
        return None
    return max(sorted(scores), key=scores.__getitem__)


def build_sentence_key(sentence: ScoredSentence) -> tuple[str, list[str], str]:
    references = set(map(collapse_whitespace, sentence["references"]))
    return collapse_whitespace(sentence["source"]), sorted(references), sentence["tag"]


def compute_set_checksum(sentences: list[ScoredSentence]) -> str:
    """Hash the sources and references of `sentences`, independently of their order."""
    return compute_json_hash(sorted(build_sentence_key(row)[:2] for row in sentences))


@contextmanager
def _open_repo(project: Path, revision: str) -> Iterator[Repo]:
    try:
        # DVC resolves stage names against the current directory.
        with (
            chdir(project),
            Repo(str(project), rev=None if revision == WORKSPACE else revision) as repo,
        ):
            yield repo
    except (DvcException, DataIndexDirError, FileNotFoundError) as error:
        raise DragomanError(
            f"cannot read the scores of {revision}; `dvc fetch` may help: {error}"
        ) from None


def _read_lock(repo: Repo, score_stage: Stage) -> tuple[dict[str, Any], dict[str, str]]:
    params: dict[str, Any] = {}
    input_hashes: dict[str, str] = {}
    for stage in collect_pipeline(score_stage, repo.index.graph):
        if stage.is_data_source or stage.name == "check":  # which depends on everything
            continue
        for dependency in stage.deps:
            if not isinstance(dependency, ParamsDependency):
                input_hashes[dependency.def_path] = dependency.hash_info.value
            elif stage != score_stage:  # which lists the params that it only records
                params |= dependency.hash_info.value or {}
    return params, input_hashes
