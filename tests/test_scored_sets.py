"""Scores by held-out set, the baselines' metrics, the conclusion, rare words and wins."""

import random
from collections import Counter

import pyarrow as pa
import pytest
from evaluation_support import build_multi_set_result, build_result, read_columns

from dragoman.evaluation.caveats import list_caveats
from dragoman.evaluation.conclusion import build_conclusion
from dragoman.evaluation.report import select_wins
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.scored_sets import build_baseline_metrics, rank_results, score_sets
from dragoman.evaluation.scores import ScoreConfig, Scorer
from dragoman.evaluation.word_accuracy import (
    MIN_FREQUENCY_BY_LABEL,
    compute_word_accuracy,
    count_words,
)
from dragoman.runtime.errors import DragomanError


def conclude_results(*results):
    models = rank_results(results, {})
    return build_conclusion(list(models), score_sets(models, {}))


def test_each_set_is_scored_separately_and_top_level_metrics_pool_test_sets():
    result = build_multi_set_result("toy", {"validation": 0.1, "news": 0.3, "bible": 0.6})
    assert list(result.get_sets()) == ["validation", "news", "bible"]
    assert (result.metrics["set"], result.metrics["sentences"]) == ("test", 80)
    stored = {"validation": result.metrics["validation"], **result.metrics["test_sets"]}
    for set_name, metrics in stored.items():
        subset = result.select_set(set_name)
        scorer = Scorer(subset.get_column("references"), "13a")
        assert metrics == scorer.compute_corpus_scores(subset.get_column("output"))
        assert list(subset.get_sets()) == [set_name]
    assert EvaluationResult.from_json(result.model_dump_json().encode(), "results") == result


@pytest.mark.parametrize("set_names", [["validation"], ["validation", "test"]])
def test_unnamed_sets_have_no_test_sets_key(set_names):
    result = build_multi_set_result("toy", dict.fromkeys(set_names, 0.2))
    assert list(result.get_sets()) == set_names and "test_sets" not in result.metrics
    assert result.metrics["validation"]["sentences"] == 40


def test_length_ratio_counts_characters_and_long_output_has_a_caveat():
    result = build_result(["s", "s"], ["ab cd", "efgh"], ["a b c d e f", "efghij"])
    assert result.metrics["length_ratio"] == 1.5
    assert "the length ratio is 1.50 on the test set" in list_caveats(result)[-1]


def test_conclusion_selects_on_validation_and_estimates_quality_on_test():
    conclusion = conclude_results(
        build_multi_set_result("good-on-test", {"validation": 0.4, "test": 0.0}),
        selected := build_multi_set_result("selected", {"validation": 0.05, "test": 0.5}),
    )
    assert conclusion.headline.startswith("Selected wins on validation")
    assert conclusion.verdict == "Selected is better than Good-On-Test on BLEU, chrF and chrF++"
    assert 30 < selected.metrics["chrf_pp"] < 45
    assert "expect fragments of the meaning" in conclusion.expectation
    assert "(test: chrF++ " in conclusion.expectation and conclusion.losses == []


def test_conclusion_states_loss_to_dictionary():
    conclusion = conclude_results(build_multi_set_result("toy", {"validation": 0.2}, 0.0))
    assert conclusion.headline.endswith("but loses to the word-for-word dictionary (100.0)")
    assert conclusion.verdict.startswith("The word-for-word dictionary is better than Toy")
    assert "worse results than the word-for-word dictionary" in conclusion.expectation
    assert "validation scores are optimistic" in conclusion.expectation
    assert len(conclusion.losses) == 1


def test_conclusion_does_not_praise_copying_between_similar_languages():
    targets = read_columns(row_count=30)[1]
    sources = [f"{target} x" for target in targets]
    conclusion = conclude_results(build_result(sources, targets, sources))
    assert "no measurable gain over copying the source" in conclusion.expectation


def test_baseline_metrics_cover_only_the_sets_with_outputs():
    result = build_multi_set_result("toy", {"validation": 0.1, "news": 0.3, "bible": 0.6})
    outputs = {name: [row["output"] for row in rows] for name, rows in result.get_sets().items()}
    external = {"Toy": outputs, "partial": {"news": outputs["news"]}}
    models = rank_results([result], external)
    assert list(models) == ["Toy (toy)"]

    metrics = build_baseline_metrics(score_sets(models, external), external)
    assert list(metrics) == ["Toy", "partial", "dictionary", "copy"]
    assert metrics["partial"] == {"test_sets": {"news": metrics["Toy"]["test_sets"]["news"]}}
    for key in ("bleu", "chrf", "chrf_pp", "length_ratio", "sentences"):
        assert metrics["Toy"][key] == result.metrics[key]
        assert metrics["Toy"]["validation"][key] == result.metrics["validation"][key]


@pytest.mark.parametrize(
    ("names", "message"), [(["a", "a"], "more than once"), (["copy"], "built-in baseline")]
)
def test_score_config_rejects_ambiguous_baseline_names(names, message):
    baselines = [{"name": name, "path": "output.txt", "set": "test"} for name in names]
    with pytest.raises(DragomanError, match=f"score.baselines: .*{message}"):
        ScoreConfig.parse({"tokenize": "auto", "baselines": baselines}, "score")


def test_select_wins_ranks_by_lead_over_best_other_system():
    targets = ["un chat noir", "un chien blanc", "une vache rousse"]
    results = [
        build_result(["1", "2", "3"], targets, hypotheses, model)
        for model, hypotheses in (
            ("a", ["un chat noir", "un chien blanc", "une vache rousse"]),
            ("b", ["un chat", "x", "une vache rousse"]),
        )
    ]
    wins = select_wins(score_sets(rank_results(results, {}), {})[0])
    indices = {name: [win.sentence_index for win in rows] for name, rows in wins.items()}
    assert indices == {"A": [1, 0], "B": []}


@pytest.mark.parametrize("seed", range(5))
def test_word_accuracy_equals_brute_force(seed):
    rng = random.Random(seed)
    words, weights = [f"w{index}" for index in range(60)], [0.85**index for index in range(60)]
    training, references, hypotheses = (
        [" ".join(rng.choices(words, weights, k=rng.randint(0, 9))) for _ in range(200)]
        for _ in range(3)
    )
    frequencies = Counter(" ".join(training).split())
    labels = {
        word: [label for label, low in MIN_FREQUENCY_BY_LABEL.items() if frequencies[word] >= low]
        for word in words
    }
    matches, totals = Counter(), Counter()
    for texts in zip(hypotheses, references, strict=True):
        hypothesis, reference = (Counter(text.split()) for text in texts)
        matches.update(labels[word][-1] for word in (hypothesis & reference).elements())
        totals.update(labels[word][-1] for word in (hypothesis + reference).elements())

    counts = count_words([pa.array(training[:70]), pa.array(training[70:])])
    systems = {"upper": [f"{text.upper()}!" for text in hypotheses], "empty": [""] * 200}
    buckets = compute_word_accuracy(systems, references, counts)
    assert sum(row.reference_word_count for row in buckets) == len(" ".join(references).split())
    for label, _, f1_scores in buckets:
        assert f1_scores == pytest.approx({"upper": 2 * matches[label] / totals[label], "empty": 0})
