"""The sizing rule and the time budget of `init`."""

from itertools import pairwise

import numpy as np
import pytest
from support import SAMPLE_PATH, load_cleaned_pairs, load_config, load_raw_params

from dragoman.project.planning import fit_time_budget, plan_run
from dragoman.project.sizing import CorpusSize, get_size_overrides
from dragoman.project.timing import RunEstimate
from dragoman.runtime.errors import DragomanError

SMALL, LARGE = CorpusSize(5000, 40), CorpusSize(500_000, 40)


@pytest.mark.parametrize(
    ("recipe", "size"),
    [
        ("darija", CorpusSize(12_020, 42)),
        ("multi30k", CorpusSize(29_000, 67.6)),
        (None, CorpusSize(135_710, 33.8)),
    ],
)
def test_size_overrides_match_tuned_recipe_of_same_size(recipe, size):
    sized = load_raw_params(None, get_size_overrides(size, fine_tuning=False))
    tuned = load_raw_params(recipe)
    for section in ("bpe", "transformer", "train", "optimiser"):
        assert sized[section] == tuned[section]


@pytest.mark.parametrize("sentence_letters", [5, 35, 130, 1000])
def test_overrides_are_valid_and_continuous_in_pair_count(sentence_letters):
    pair_counts = np.geomspace(20, 1e7, 1400).astype(int).tolist()  # steps of 1%
    rows = [get_size_overrides(CorpusSize(n, sentence_letters), False) for n in pair_counts]
    for previous, current in pairwise(rows):
        epochs = previous["train.epochs"]
        assert abs(current["train.epochs"] - epochs) <= max(1, 0.07 * epochs)
        assert abs(current["transformer.width"] - previous["transformer.width"]) <= 16
        assert abs(current["transformer.dropout"] - previous["transformer.dropout"]) < 0.06
    for overrides in rows[::100]:
        assert load_config(None, overrides).train.epochs >= 2


def test_longer_sentences_get_fewer_epochs_and_less_regularization():
    short, long = (get_size_overrides(CorpusSize(4000, letters), False) for letters in (35, 140))
    assert long["train.epochs"] == pytest.approx(short["train.epochs"] / 4, abs=1)
    assert long["train.backwards"] < short["train.backwards"]


def fit_budget(minutes, size, fixed_overrides=None):
    """Fit on a simulated machine; return the overrides and the duration on that machine."""

    def estimate_overrides(overrides):
        params = load_config(None, overrides)
        pair_count = params.clean.max_pairs or size.pair_count
        fixed_seconds = 30 + 30 * sum(params.models.values())
        return RunEstimate(fixed_seconds, params.models["transformer"] * pair_count / 200)

    fixed_overrides = fixed_overrides or {}
    overrides = get_size_overrides(size, False) | {"models.gru": False} | fixed_overrides
    overrides, _ = fit_time_budget(
        minutes, overrides, fixed_overrides, size, estimate_overrides, True
    )
    return overrides, estimate_overrides(overrides).get_minutes(overrides["train.epochs"])


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("minutes", [2, 7, 60, 600])
def test_time_budget_is_met(size, minutes):
    assert fit_budget(minutes, size)[1] == pytest.approx(minutes, rel=0.15)


def test_time_budget_samples_only_a_corpus_that_is_too_large():
    assert "clean.max_pairs" in fit_budget(10, LARGE)[0]
    assert "clean.max_pairs" not in fit_budget(10, SMALL)[0]


def test_time_budget_keeps_fixed_values():
    assert fit_budget(60, SMALL, {"transformer.dropout": 0.4})[0]["transformer.dropout"] == 0.4


@pytest.mark.parametrize(
    ("minutes", "size", "fixed_overrides", "message"),
    [
        (0.5, SMALL, {}, "at least 1"),
        (0.5, LARGE, {}, "at least 1"),
        (10, LARGE, {"clean.max_pairs": 400_000}, "at least 34"),
        (10, SMALL, {"train.epochs": 3}, "train.epochs"),
        *((minutes, SMALL, {}, "above 0") for minutes in (0, -1, float("nan"), float("inf"))),
    ],
)
def test_impossible_time_budget_is_refused(minutes, size, fixed_overrides, message):
    with pytest.raises(DragomanError, match=message):
        fit_budget(minutes, size, fixed_overrides)


def test_plan_without_budget_is_the_sizing_rule(capsys):
    pairs = load_cleaned_pairs(SAMPLE_PATH)[:200]
    fixed_overrides = {"train.batch_size": 100, "machine.device": "cpu", "machine.threads": 1}
    overrides = plan_run(fixed_overrides, fixed_overrides, pairs, {}, None, None)
    assert overrides == get_size_overrides(CorpusSize.measure(pairs), False) | fixed_overrides
    assert "min on this machine" in capsys.readouterr().out
