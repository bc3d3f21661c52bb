"""Confidence intervals, p-values and the verdict's error rates."""

import tracemalloc

import numpy as np
import pytest
from evaluation_support import corrupt_words, read_columns
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from dragoman.evaluation.metrics import METRIC_NAMES, compute_scores, extract_statistics
from dragoman.evaluation.significance import (
    Comparison,
    Estimate,
    compare_systems,
    compute_ci_half_widths,
    compute_p_values,
)

TARGETS = read_columns(row_count=150)[1]
REFERENCES = [[target] for target in TARGETS]


@pytest.fixture(scope="module")
def statistics():
    """[system, sentence, statistic] of 8 systems with 20% word errors and 4 with 35%."""
    systems = [corrupt_words(TARGETS, 0.2 if seed < 8 else 0.35, seed) for seed in range(12)]
    return extract_statistics(systems, REFERENCES, "13a", False)


def simulate_winner_rate(pool_a, pool_b, sentence_count, comparison_count):
    """Draw each hypothesis from a pool of systems; return how often the verdict names a winner."""
    rng, winner_count = np.random.default_rng(0), 0
    for _ in range(comparison_count):
        indices = rng.choice(len(TARGETS), sentence_count, replace=False)
        a, b = (
            pool[rng.integers(len(pool), size=len(indices)), indices] for pool in (pool_a, pool_b)
        )
        estimates = {
            name: {
                metric: Estimate(score, None, p_value)
                for metric, score, p_value in zip(
                    METRIC_NAMES, compute_scores(rows.sum(0)), p_values, strict=True
                )
            }
            for name, rows, p_values in (
                ("a", a, [None] * 3),
                ("b", b, compute_p_values(a, b, 400)),
            )
        }
        winner_count += "is better" in Comparison(estimates, []).format_verdict("b")
    return winner_count / comparison_count


@pytest.mark.parametrize("sentence_count", [5, 100])
def test_verdict_false_positive_rate_is_at_most_5_percent(statistics, sentence_count):
    assert simulate_winner_rate(statistics[:8], statistics[:8], sentence_count, 1500) <= 0.05


def test_verdict_detects_real_difference(statistics):
    assert simulate_winner_rate(statistics[:8], statistics[8:], 100, 100) >= 0.9


def test_intervals_and_p_values_equal_sacrebleu(statistics, monkeypatch):
    monkeypatch.delenv("SACREBLEU_SEED", raising=False)
    systems = [(str(seed), corrupt_words(TARGETS, 0.2, seed)) for seed in (0, 1)]
    metrics = {"BLEU": BLEU(references=[TARGETS]), "chrF2": CHRF(references=[TARGETS])}
    metrics["chrF2++"] = CHRF(word_order=2, references=[TARGETS])
    _, randomization = PairedTest(systems, metrics, None, "ar", n_samples=500)()
    _, bootstrap = PairedTest(systems, metrics, None, "bs")()
    assert compute_p_values(statistics[0], statistics[1], 500) == pytest.approx(
        [randomization[name][1].p_value for name in metrics]
    )
    assert compute_ci_half_widths(statistics[1]) == pytest.approx(
        [bootstrap[name][1].ci for name in metrics], abs=1e-3
    )


def test_resampling_memory_is_bounded(statistics):
    a, b = (np.tile(statistics[index], (27, 1)) for index in (0, 1))  # 4,050 sentences
    tracemalloc.start()
    compute_ci_half_widths(a)
    compute_p_values(a, b)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 30e6


def test_format_verdict():
    good = corrupt_words(TARGETS, 0.1, seed=1)
    systems = {
        "good": good,
        "same": good,
        "similar": ["x", *good[1:]],
        "bad": corrupt_words(TARGETS, 0.5, seed=1),
        "best": TARGETS,
    }
    verdicts = map(compare_systems(systems, REFERENCES, "13a").format_verdict, list(systems)[1:])
    assert list(verdicts) == [
        "No significant difference between good and same",
        "No significant difference between good and similar",
        "good is better than bad on BLEU, chrF and chrF++",
        "best is better than good on BLEU, chrF and chrF++",
    ]


def test_format_verdict_when_metrics_disagree():
    estimates = {
        "a": {"BLEU": Estimate(30, 1, None), "chrF": Estimate(50, 1, None)},
        "b": {"BLEU": Estimate(20, 1, 0.001), "chrF": Estimate(60, 1, 0.001)},
    }
    verdict = Comparison(estimates, []).format_verdict("b")
    assert verdict == "a is better on BLEU, but b is better on chrF"


@pytest.mark.parametrize(("sentence_count", "error_rate"), [(1, 0.3), (5, 0.3), (150, 0)])
def test_degenerate_interval_is_omitted(sentence_count, error_rate):
    hypotheses = corrupt_words(TARGETS[:sentence_count], error_rate, seed=0)
    estimates = compare_systems({"a": hypotheses}, REFERENCES[:sentence_count], "13a").estimates[
        "a"
    ]
    assert [str(value) for value in estimates.values()] == [
        f"{value.score:.1f}" for value in estimates.values()
    ]
