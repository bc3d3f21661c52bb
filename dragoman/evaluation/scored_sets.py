"""The comparison of all models and baselines on each held-out set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dragoman.evaluation.baseline_config import BUILT_IN_BASELINES
from dragoman.evaluation.metrics import (
    METRIC_NAMES,
    FloatArray,
    compute_scores,
    extract_statistics,
)
from dragoman.evaluation.results import VALIDATION_SET, EvaluationResult, ScoredSentence
from dragoman.evaluation.scores import aggregate_statistics
from dragoman.evaluation.significance import Comparison, compare_statistics

SELECTION_METRIC = "chrF++"
# By baseline name, then by set name: one hypothesis for each row of the set.
ExternalOutputs = Mapping[str, Mapping[str, Sequence[str]]]


@dataclass(frozen=True)
class ScoredSet:
    """Each mapping has the ranked models first, then the external and the built-in baselines."""

    name: str
    sentences: list[ScoredSentence]
    hypotheses: dict[str, list[str]]
    statistics: dict[str, FloatArray]  # [sentence, statistic]
    comparison: Comparison

    def get_score(self, system: str) -> float:
        return self.comparison.estimates[system][SELECTION_METRIC].score

    def compute_sentence_scores(self) -> FloatArray:
        """Return the `SELECTION_METRIC` of each [system, sentence]."""
        scores = compute_scores(np.array(list(self.statistics.values())))
        return scores[..., METRIC_NAMES.index(SELECTION_METRIC)]


def rank_results(
    results: Sequence[EvaluationResult], external_outputs: ExternalOutputs
) -> dict[str, EvaluationResult]:
    """Name `results` uniquely, and sort them by chrF++ on validation, or else on their only set."""
    set_name = next(iter(results[0].get_sets()))
    ranked = sorted(
        results, key=lambda result: (-result.get_set_metrics(set_name)["chrf_pp"], result.model)
    )
    name_counts = Counter(
        [*(result.title for result in ranked), *external_outputs, *BUILT_IN_BASELINES.values()]
    )
    return {
        result.title + (f" ({result.model})" if name_counts[result.title] > 1 else ""): result
        for result in ranked
    }


def score_sets(
    models: Mapping[str, EvaluationResult], external_outputs: ExternalOutputs
) -> list[ScoredSet]:
    """Test every system against the first of `models`, on each set; validation comes first."""
    best = next(iter(models.values()))
    sets_by_model = {name: result.get_sets() for name, result in models.items()}
    scored_sets = []
    for set_name, sentences in best.get_sets().items():
        hypotheses = {
            name: [sentence["output"] for sentence in sets[set_name]]
            for name, sets in sets_by_model.items()
        }
        hypotheses |= {
            name: [outputs[set_name][sentence["row_index"]] for sentence in sentences]
            for name, outputs in external_outputs.items()
            if set_name in outputs
        }
        hypotheses |= {
            BUILT_IN_BASELINES[key]: [sentence["baselines"][key] for sentence in sentences]
            for key in sentences[0].get("baselines", {})
        }
        hypotheses[BUILT_IN_BASELINES["copy"]] = [sentence["source"] for sentence in sentences]
        options = (
            [sentence["references"] for sentence in sentences],
            best.tokenize,
            best.lowercase,
        )
        rows = extract_statistics(list(hypotheses.values()), *options)
        statistics = dict(zip(hypotheses, rows, strict=True))
        comparison = compare_statistics(statistics, *options)
        scored_sets.append(ScoredSet(set_name, sentences, hypotheses, statistics, comparison))
    return scored_sets


def build_baseline_metrics(
    scored_sets: Sequence[ScoredSet], external_outputs: ExternalOutputs
) -> dict[str, Any]:
    """Return metrics/baselines.json: each baseline's scores, in the layout of a model's metrics."""
    pooled_names = [entry.name for entry in scored_sets[1:] or scored_sets]
    pooled_set = "test" if scored_sets[1:] else VALIDATION_SET
    metrics: dict[str, Any] = {}
    for key, system in ({name: name for name in external_outputs} | BUILT_IN_BASELINES).items():
        statistics = {
            entry.name: entry.statistics[system]
            for entry in scored_sets
            if system in entry.statistics
        }
        if not statistics:
            continue
        metrics[key] = {}
        if statistics.keys() >= set(pooled_names):
            pooled_rows = np.concatenate([statistics[name] for name in pooled_names])
            metrics[key] = aggregate_statistics(pooled_rows) | {"set": pooled_set}
        for set_name, rows in statistics.items():
            if set_name == VALIDATION_SET:
                metrics[key][VALIDATION_SET] = aggregate_statistics(rows)
            elif pooled_names != ["test"]:
                metrics[key].setdefault("test_sets", {})[set_name] = aggregate_statistics(rows)
    return metrics
