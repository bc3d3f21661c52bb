"""Bootstrap confidence intervals and the paired approximate randomization test.

Both draw the same random numbers as sacreBLEU's `--confidence` and `--paired-ar`, in chunks, so
memory does not grow with the product of the sample count and the sentence count.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dragoman.evaluation.metrics import (
    METRIC_KEYS,
    METRIC_NAMES,
    FloatArray,
    References,
    build_signatures,
    compute_length_ratio,
    compute_scores,
    extract_statistics,
)

BOOTSTRAP_RESAMPLE_COUNT = 1000
RANDOMIZATION_TRIAL_COUNT = 10_000
# A multiple of 32: NumPy draws booleans 32 at a time and discards the remainder after each call.
TRIAL_CHUNK_SIZE = 64
SEED = 12345  # sacreBLEU's default
SIGNIFICANCE_LEVEL = 0.05  # of a verdict, which may rest on any of the metrics
# The Bonferroni correction, rounded down to the printed precision of p-values.
P_VALUE_THRESHOLD = math.floor(1e4 * SIGNIFICANCE_LEVEL / len(METRIC_NAMES)) / 1e4
MIN_INTERVAL_SENTENCES = 20  # resamples of fewer sentences give intervals that are too narrow
SCORE_EPSILON = 1e-9


class Estimate(NamedTuple):
    score: float
    ci_half_width: float | None  # of the 95% interval; None if the sentences cannot give one
    p_value: float | None  # against the first system

    def __str__(self) -> str:
        if self.ci_half_width is None:
            return f"{self.score:.1f}"
        half_width = "<0.1" if self.ci_half_width < 0.05 else f"{self.ci_half_width:.1f}"
        return f"{self.score:.1f} ± {half_width}"


@dataclass(frozen=True)
class Comparison:
    estimates: dict[str, dict[str, Estimate]]  # by system, then by metric
    signatures: list[str]
    length_ratios: dict[str, float] = field(default_factory=dict)  # by system

    def get_winners(self, system: str) -> dict[str, str]:
        """Map each metric with a significant difference to `system` or to the first system."""
        first = next(iter(self.estimates))
        return {
            metric: system if estimate.score > self.estimates[first][metric].score else first
            for metric, estimate in self.estimates[system].items()
            if estimate.p_value is not None and estimate.p_value < P_VALUE_THRESHOLD
        }

    def format_verdict(self, system: str) -> str:
        """State whether `system` is significantly better or worse than the first system."""
        first, winners = next(iter(self.estimates)), self.get_winners(system)
        if not winners:
            return f"No significant difference between {first} and {system}"
        metrics_by_winner = {
            winner: _join_names([metric for metric, name in winners.items() if name == winner])
            for winner in winners.values()
        }
        if len(metrics_by_winner) > 1:
            return ", but ".join(
                f"{name} is better on {metrics}" for name, metrics in metrics_by_winner.items()
            )
        winner, loser = (first, system) if first in metrics_by_winner else (system, first)
        return f"{winner} is better than {loser} on {metrics_by_winner[winner]}"

    def format_rows(self, show_p_values: bool = True) -> list[str]:
        """Return one aligned line for each system: scores, intervals, p-values and length ratio."""
        name_width, lines = max(map(len, self.estimates)), []
        for name, estimates in self.estimates.items():
            line = f"{name:<{name_width}}"
            for metric, estimate in estimates.items():
                p_value = "" if estimate.p_value is None else f"(p = {estimate.p_value:.4f})"
                line += f"  {metric} {estimate!s:<11}"
                line += f" {p_value:<12}" if show_p_values and len(self.estimates) > 1 else ""
            lines.append(f"{line}  length ratio {self.length_ratios[name]:.2f}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form. The p-values and verdicts are against the first system."""
        systems = [
            {
                "name": name,
                **{METRIC_KEYS[metric]: value._asdict() for metric, value in estimates.items()},
                "length_ratio": self.length_ratios[name],
                "verdict": self.format_verdict(name) if index else None,
            }
            for index, (name, estimates) in enumerate(self.estimates.items())
        ]
        return {
            "systems": systems,
            "p_value_threshold": P_VALUE_THRESHOLD,
            "signatures": self.signatures,
        }


def compare_systems(
    systems: Mapping[str, Sequence[str]],
    references: References,
    tokenize: str,
    lowercase: bool = False,
) -> Comparison:
    """Score the hypotheses of each system, and test each system against the first."""
    statistics = extract_statistics(list(systems.values()), references, tokenize, lowercase)
    return compare_statistics(
        dict(zip(systems, statistics, strict=True)), references, tokenize, lowercase
    )


def compare_statistics(
    statistics: Mapping[str, FloatArray], references: References, tokenize: str, lowercase: bool
) -> Comparison:
    """`compare_systems`, for a caller that has each system's `extract_statistics`."""
    first_rows = next(iter(statistics.values()))
    estimates, length_ratios = {}, {}
    for index, (name, rows) in enumerate(statistics.items()):
        scores = compute_scores(rows.sum(axis=0)).tolist()
        p_values = compute_p_values(first_rows, rows) if index else [None] * len(scores)
        values = map(Estimate, scores, compute_ci_half_widths(rows), p_values)
        estimates[name] = dict(zip(METRIC_NAMES, values, strict=True))
        length_ratios[name] = compute_length_ratio(rows.sum(axis=0))
    fields = {"bs": BOOTSTRAP_RESAMPLE_COUNT, "ar": RANDOMIZATION_TRIAL_COUNT, "seed": SEED}
    signatures = build_signatures(references, tokenize, lowercase, **fields)
    return Comparison(estimates, signatures, length_ratios)


def compute_ci_half_widths(statistics: FloatArray) -> list[float | None]:
    """Return half the width of each metric's 95% percentile bootstrap interval."""
    sentence_count = len(statistics)
    if sentence_count < MIN_INTERVAL_SENTENCES:
        return [None] * len(METRIC_NAMES)
    rng = np.random.default_rng(SEED)
    totals = [
        np.bincount(rng.integers(sentence_count, size=sentence_count), minlength=sentence_count)
        @ statistics
        for _ in range(BOOTSTRAP_RESAMPLE_COUNT)
    ]
    scores = np.sort(compute_scores(np.array(totals)), axis=0)
    tail_count = BOOTSTRAP_RESAMPLE_COUNT // 40
    half_widths = (scores[-1 - tail_count] - scores[tail_count]) / 2
    # If all resamples have one score, such as 0 or 100, the bootstrap says nothing about the error.
    return [width if width > SCORE_EPSILON else None for width in half_widths.tolist()]


def compute_p_values(
    statistics_a: FloatArray, statistics_b: FloatArray, trial_count: int = RANDOMIZATION_TRIAL_COUNT
) -> list[float]:
    """Return each metric's two-sided p-value. A trial swaps each sentence with probability 0.5."""
    differences = statistics_b - statistics_a
    shifts = np.concatenate(
        [swaps @ differences for swaps in _iter_swap_masks(trial_count, len(differences))]
    )
    totals_a, totals_b = statistics_a.sum(axis=0), statistics_b.sum(axis=0)
    observed = np.abs(compute_scores(totals_a) - compute_scores(totals_b))
    permuted = np.abs(compute_scores(totals_a + shifts) - compute_scores(totals_b - shifts))
    # Unlike in sacreBLEU, ties count. Otherwise systems that differ in one sentence, or in none,
    # would get the smallest possible p-value.
    extreme_counts = (permuted >= observed - SCORE_EPSILON).sum(axis=0)
    return list(map(float, (extreme_counts + 1) / (trial_count + 1)))


def _iter_swap_masks(trial_count: int, sentence_count: int) -> Iterator[FloatArray]:
    rng = np.random.default_rng(SEED)
    for start in range(0, trial_count, TRIAL_CHUNK_SIZE):
        shape = (min(TRIAL_CHUNK_SIZE, trial_count - start), sentence_count)
        yield rng.integers(2, size=shape, dtype=bool).astype(np.float64)


def _join_names(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
