"""`dragoman table`: one row for each configuration, with the params that differ and the scores."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from dragoman.evaluation.results import VALIDATION_SET
from dragoman.project.revisions import (
    WORKSPACE,
    Run,
    compute_set_checksum,
    load_baseline_metrics,
    load_runs,
)
from dragoman.project.subprocesses import find_project_root, run_git
from dragoman.project.table_formats import Score, Table
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_json_hash
from dragoman.tracking.runs import redact_params

SEED_KEY, BASELINES_KEY = "train.seed", "score.baselines"
# By key in the metrics: the column's name and its number of decimals.
SCORE_COLUMNS = {
    "chrf_pp": ("chrF++", 1),
    "bleu": ("BLEU", 1),
    "chrf": ("chrF", 1),
    "length_ratio": ("length ratio", 2),
}
# The prefixes of the dependencies that are code. Format 1 listed modules instead of fingerprints.
CODE_PATH_PREFIXES = ("data/fingerprints/", "dragoman/", "stages/")
DIGEST_LENGTH = 8


@dataclass(frozen=True)
class Record:
    """What the table needs of a run or a baseline, without its sentences."""

    revision: str
    model: str
    settings: dict[str, str]  # the params except the seed, and digests of the code and the data
    seed: int | None
    weights_checksum: str | None  # None for a baseline
    scores: dict[str, dict[str, Any]]  # by set name, then by metric key


def load_table(specs: list[str]) -> Table:
    """Tabulate each `REVISION[:MODEL]`, or else the workspace and the experiments of HEAD."""
    project, records = find_project_root(), []
    for spec in specs or [*_list_experiments(project), WORKSPACE]:
        try:
            records += _load_records(project, spec)
        except DragomanError as error:
            if specs:
                raise
            print(f"warning: {spec} is omitted: {error}", file=sys.stderr)
    if not records:
        raise DragomanError("no run has scores; run `dvc repro`, or name a revision")
    return build_table(records)


def build_table(records: list[Record]) -> Table:
    groups = sorted(_group_seeds(records), key=_get_sort_key)
    setting_keys = _list_differing_settings(records)
    has_seed_column = len({record.seed for record in records} - {None}) > 1
    set_names = list(dict.fromkeys(name for record in records for name in record.scores))
    set_names.sort(key=lambda name: name != VALIDATION_SET)
    score_columns: dict[str, tuple[str, str, int]] = {
        f"{set_name} {metric_name}": (set_name, key, decimal_count)
        for set_name in set_names
        for key, (metric_name, decimal_count) in SCORE_COLUMNS.items()
    }
    rows = []
    for group in groups:
        row: dict[str, str | Score] = {
            "run": ", ".join(record.revision for record in group),
            "model": group[0].model,
            SEED_KEY: ", ".join(str(record.seed) for record in group if record.seed is not None),
            **group[0].settings,
        }
        for column, (set_name, key, decimal_count) in score_columns.items():
            if key in group[0].scores.get(set_name, {}):
                values = [record.scores[set_name][key] for record in group]
                deviation = stdev(values) if len(values) > 1 else None
                row[column] = Score(fmean(values), deviation, decimal_count)
        rows.append(row)
    text_columns = ["run", "model", *setting_keys, *([SEED_KEY] if has_seed_column else [])]
    return Table(text_columns, list(score_columns), rows)


def _group_seeds(records: list[Record]) -> list[list[Record]]:
    """Group the records that differ only in their seed, without those that repeat another."""
    groups: list[list[Record]] = []
    for record in records:
        candidates = [
            group
            for group in groups
            if (group[0].model, group[0].settings) == (record.model, record.settings)
        ]
        if any(
            (other.weights_checksum, other.scores) == (record.weights_checksum, record.scores)
            for group in candidates
            for other in group
        ):
            continue
        # A seed that gave other weights, as on other hardware, is no independent sample.
        for group in candidates:
            if all(other.seed != record.seed for other in group):
                group.append(record)
                group.sort(key=lambda member: member.seed or 0)
                break
        else:
            groups.append([record])
    return groups


def _get_sort_key(group: list[Record]) -> tuple[bool, float]:
    """Sort by descending validation chrF++, with the baselines last."""
    scores = [record.scores.get(VALIDATION_SET, {}).get("chrf_pp", 0) for record in group]
    return group[0].weights_checksum is None, -fmean(scores)


def _list_differing_settings(records: list[Record]) -> list[str]:
    """A key is compared among the records that have its section: `gru.width` among the GRUs."""
    settings_by_section = defaultdict(list)
    for record in records:
        for section in {_get_section(key) for key in record.settings}:
            settings_by_section[section].append(record.settings)
    return [
        key
        for key in sorted({key for record in records for key in record.settings})
        if len({settings.get(key) for settings in settings_by_section[_get_section(key)]}) > 1
    ]


def _get_section(key: str) -> str:
    return (
        key if " " in key else key.partition(".")[0]
    )  # a digest, such as "a.b sentences", has none


def _list_experiments(project: Path) -> list[str]:
    commit = run_git("rev-parse", "HEAD", cwd=project).strip()
    prefix = f"refs/exps/{commit[:2]}/{commit[2:]}"
    return run_git("for-each-ref", "--format=%(refname:lstrip=4)", prefix, cwd=project).split()


def _load_records(project: Path, spec: str) -> list[Record]:
    revision, runs = spec.partition(":")[0], list(load_runs(project, spec).values())
    for run in runs:
        run.validate_freshness()
    set_digests = {
        name: compute_set_checksum(sentences)[:DIGEST_LENGTH]
        for name, sentences in runs[0].result.get_sets().items()
    }
    records = [_build_record(revision, run, set_digests) for run in runs]
    baselines = runs[0].params.get(BASELINES_KEY, [])
    if baseline_names := [entry["name"] for entry in baselines if entry["set"] in set_digests]:
        baseline_metrics = load_baseline_metrics(project, revision)
        for name in dict.fromkeys(baseline_names):
            if name not in baseline_metrics:
                print(f"warning: {spec} has no current scores of {name}", file=sys.stderr)
            elif scores := _select_baseline_scores(baseline_metrics[name], list(set_digests)):
                settings = {f"{key} sentences": set_digests[key] for key in scores}
                records.append(Record("baseline", name, settings, None, None, scores))
    return records


def _build_record(revision: str, run: Run, set_digests: dict[str, str]) -> Record:
    result, input_hashes = run.result, run.input_hashes
    settings = {
        key: value
        for name, section in redact_params(run.params).items()
        if name != BASELINES_KEY and not name.startswith("models.")
        for key, value in _iter_param_values(name, section)
    }
    seed = settings.pop(SEED_KEY, None)
    code = [item for item in sorted(input_hashes.items()) if item[0].startswith(CODE_PATH_PREFIXES)]
    training_data = [result.hashes.get("train"), input_hashes.get("data/parent")]
    settings |= {
        "BLEU tokenizer": result.tokenize,
        f"{run.model} code": compute_json_hash(code)[:DIGEST_LENGTH],
        "training data": compute_json_hash(training_data)[:DIGEST_LENGTH],
        **{f"{name} sentences": digest for name, digest in set_digests.items()},
    }
    scores = {name: result.get_set_metrics(name) for name in set_digests}
    weights_checksum = result.hashes["weights"]
    return Record(
        revision, run.model, settings, int(seed) if seed else None, weights_checksum, scores
    )


def _iter_param_values(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield dotted keys and values as text. A list of mappings is numbered from 1."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _iter_param_values(f"{key}.{name}", item)
    else:
        yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _select_baseline_scores(metrics: dict[str, Any], set_names: list[str]) -> dict[str, Any]:
    """Return the scores by set name, for those of `set_names` that the baseline covers."""
    scores = {VALIDATION_SET: metrics.get(VALIDATION_SET)}
    scores |= metrics.get("test_sets") or {"test": metrics if "bleu" in metrics else None}
    return {name: scores[name] for name in set_names if scores.get(name)}
