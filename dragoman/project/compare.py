"""`dragoman compare`: the paired significance test between two experiments or revisions."""

from dataclasses import dataclass
from typing import Any

from dragoman.evaluation.caveats import list_caveats
from dragoman.evaluation.results import VALIDATION_SET, EvaluationResult
from dragoman.evaluation.scores import select_tokenizer
from dragoman.evaluation.significance import P_VALUE_THRESHOLD, Comparison, compare_systems
from dragoman.project.revisions import (
    Run,
    build_sentence_key,
    compute_set_checksum,
    load_runs,
    select_best_model,
)
from dragoman.project.subprocesses import find_project_root
from dragoman.project.table_formats import Table, escape_markdown, format_markdown
from dragoman.runtime.errors import DragomanError


@dataclass(frozen=True)
class SetComparison:
    """One model of revision B against one of revision A, on one set."""

    models: tuple[str, str]
    set_name: str
    is_decisive: bool  # for `--fail-if-worse`: a test set is so only without a validation set
    comparison: Comparison
    caveats: list[str]

    @property
    def is_regression(self) -> bool:
        """Whether the set is decisive and B is significantly worse on any metric."""
        name_a, name_b = self.comparison.estimates
        return self.is_decisive and name_a in self.comparison.get_winners(name_b).values()

    def format_heading(self) -> str:
        return f"{' and '.join(dict.fromkeys(self.models))}, {self.set_name}"

    def format_verdict(self) -> str:
        return self.comparison.format_verdict(list(self.comparison.estimates)[1])


def compare_revisions(spec_a: str, spec_b: str) -> list[SetComparison]:
    """Compare the models of two `REVISION[:MODEL]` on each set they share, validation first."""
    project = find_project_root()
    run_pairs = _pair_runs(load_runs(project, spec_a), load_runs(project, spec_b))
    for runs in run_pairs:
        for run in runs:
            run.validate_freshness()
    return [comparison for runs in run_pairs for comparison in _compare_runs(*runs)]


def format_comparisons_as_text(comparisons: list[SetComparison]) -> str:
    lines = []
    for item in comparisons:
        lines.append(f"{item.format_heading()}: {item.format_verdict()}")
        lines += [f"  {row}" for row in item.comparison.format_rows()]
    return "\n".join([*lines, *_list_notes(comparisons)])


def format_comparisons_as_markdown(comparisons: list[SetComparison]) -> str:
    blocks = []
    for item in comparisons:
        rows: list[dict[str, Any]] = []
        for name, estimates in item.comparison.estimates.items():
            cells = {
                metric: f"{value}"
                + ("" if value.p_value is None else f" (p = {value.p_value:.4f})")
                for metric, value in estimates.items()
            }
            length_ratio = f"{item.comparison.length_ratios[name]:.2f}"
            rows.append({"run": name, **cells, "length ratio": length_ratio})
        heading, verdict = map(escape_markdown, (item.format_heading(), item.format_verdict()))
        blocks.append(f"**{heading}{': regression' if item.is_regression else ''}.** {verdict}.\n")
        blocks.append(format_markdown(Table(["run"], list(rows[0])[1:], rows)))
    return "\n".join(
        [*blocks, *(f"- {escape_markdown(note)}" for note in _list_notes(comparisons))]
    )


def convert_comparisons_to_dict(comparisons: list[SetComparison]) -> dict[str, Any]:
    return {
        "is_regression": any(item.is_regression for item in comparisons),
        "comparisons": [
            {
                "models": item.models,
                "set": item.set_name,
                "is_regression": item.is_regression,
                **item.comparison.to_dict(),
                "caveats": item.caveats,
            }
            for item in comparisons
        ],
    }


def compare_results(results: dict[str, EvaluationResult]) -> Comparison:
    """Test the named results against the first. They must have the same test set."""
    names = " and ".join(results)
    keys = [list(map(build_sentence_key, result.sentences)) for result in results.values()]
    test_sets = [sorted(key[:2] for key in result_keys) for result_keys in keys]
    if any(test_set != test_sets[0] for test_set in test_sets):
        counts = " and ".join(f"{len(test_set):,}" for test_set in test_sets)
        raise DragomanError(
            f"{names} were scored on different sentences or references ({counts} sentences): "
            "their test sets differ; `dragoman freeze-split` keeps them fixed as a corpus grows"
        )

    # Resampling depends on the sentence order; the first result's order reproduces its report.
    orders = [sorted(range(len(result_keys)), key=result_keys.__getitem__) for result_keys in keys]
    hypotheses = {}
    for (name, result), order in zip(results.items(), orders, strict=True):
        sentences = (
            result.sentences[index] for _, index in sorted(zip(orders[0], order, strict=True))
        )
        # The engine that `dragoman translate` uses, also in results of format 1.
        hypotheses[name] = [row.get("export_output", row["output"]) for row in sentences]
    references = next(iter(results.values())).get_column("references")
    # `auto` is resolved again, because an older release may have selected another tokenizer.
    tokenizers = {
        select_tokenizer(result.params["score"]["tokenize"], references)
        for result in results.values()
    }
    if len(tokenizers) > 1:
        raise DragomanError(f"{names} differ in score.tokenize: {', '.join(sorted(tokenizers))}")
    lowercase = any(result.lowercase for result in results.values())
    return compare_systems(hypotheses, references, tokenizers.pop(), lowercase)


def _compare_runs(run_a: Run, run_b: Run) -> list[SetComparison]:
    # Sets are matched by their content, since a set may have been renamed.
    sets_a, sets_b = (
        {compute_set_checksum(rows): name for name, rows in run.result.get_sets().items()}
        for run in (run_a, run_b)
    )
    result_pairs = [
        (run_a.result.select_set(sets_a[checksum]), run_b.result.select_set(name))
        for checksum, name in sets_b.items()
        if checksum in sets_a
    ] or [(run_a.result, run_b.result)]  # format 1 pooled the test sets
    set_names = [result_b.metrics["set"] for _, result_b in result_pairs]
    notes = [
        f"{run.spec}'s set {name} is not compared: the other run was not scored on its sentences."
        for run, sets, other_sets in ((run_a, sets_a, sets_b), (run_b, sets_b, sets_a))
        for checksum, name in sets.items()
        if checksum not in other_sets and (name == VALIDATION_SET or sets.keys() & other_sets)
    ]
    names = (run_a.spec, run_b.spec if run_b.spec != run_a.spec else f"{run_b.spec} again")
    return [
        SetComparison(
            (run_a.model, run_b.model),
            set_name,
            set_name == VALIDATION_SET or VALIDATION_SET not in set_names,
            compare_results(dict(zip(names, results, strict=True))),
            list(dict.fromkeys([*list_caveats(results[0]), *list_caveats(results[1]), *notes])),
        )
        for set_name, results in zip(set_names, result_pairs, strict=True)
    ]


def _pair_runs(runs_a: dict[str, Run], runs_b: dict[str, Run]) -> list[tuple[Run, Run]]:
    pairs = [(run, runs_b[model]) for model, run in runs_a.items() if model in runs_b]
    spec_a, spec_b = (next(iter(runs.values())).spec for runs in (runs_a, runs_b))
    best_a, best_b = select_best_model(runs_a), select_best_model(runs_b)
    # Disabling the best model is a regression that the remaining models would not show.
    if best_a and best_b and best_a not in runs_b and not (pairs and ":" in spec_b):
        pairs.insert(0, (runs_a[best_a], runs_b[best_b]))
    if not pairs:
        raise DragomanError(
            f"{spec_a} ({', '.join(runs_a)}) and {spec_b} ({', '.join(runs_b)}) have no model "
            "in common; select one of each with REVISION:MODEL"
        )
    return pairs


def _list_notes(comparisons: list[SetComparison]) -> list[str]:
    signatures = [line for item in comparisons for line in item.comparison.signatures]
    caveats = [line for item in comparisons for line in item.caveats]
    return list(dict.fromkeys([f"significant: p < {P_VALUE_THRESHOLD}", *signatures, *caveats]))
