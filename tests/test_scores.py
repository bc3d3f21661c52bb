"""Metrics, tokenizer selection, near-duplicates and the stored results."""

import math
import random

import pyarrow as pa
import pytest
from evaluation_support import CURVE, RESULTS_DIRECTORY, build_result, corrupt_words, read_columns
from sacrebleu.metrics import BLEU, CHRF

from dragoman.evaluation.metrics import build_signatures, compute_scores, extract_statistics
from dragoman.evaluation.near_duplicates import find_near_duplicates
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.scores import Scorer, compute_sentence_bleu2, select_tokenizer
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_json, write_json


@pytest.mark.parametrize("seed", range(40))
def test_scores_and_signatures_equal_sacrebleu(seed):
    """Short random sentences reach the smoothing, brevity penalty and undefined cases."""
    rng = random.Random(seed)
    max_length, lowercase = rng.choice([1, 3, 5, 12]), seed % 2 == 0
    tokenize, sentence_count = rng.choice(["13a", "char"]), rng.choice([1, 2, 5, 300])

    def sample_sentence(min_length):
        words = ["a", "A", "bc", "def.", "ghij", "(é", "😀"]
        return " ".join(rng.choices(words, k=rng.randint(min_length, max_length)))

    hypotheses = [sample_sentence(0) for _ in range(sentence_count)]
    references = [
        [sample_sentence(seed % 3 > 0) for _ in range(rng.randint(1, 2))] for _ in hypotheses
    ]
    streams = list(zip(*([*texts, None][:2] for texts in references), strict=True))
    metrics = [
        BLEU(lowercase, tokenize=tokenize),
        CHRF(lowercase=lowercase),
        CHRF(lowercase=lowercase, word_order=2),
    ]
    expected = [metric.corpus_score(hypotheses, streams) for metric in metrics]

    statistics = extract_statistics([hypotheses], references, tokenize, lowercase)[0]
    assert compute_scores(statistics.sum(0)) == pytest.approx([score.score for score in expected])
    assert build_signatures(references, tokenize, lowercase) == [
        f"{score.name}|{metric.get_signature()}"
        for score, metric in zip(expected, metrics, strict=True)
    ]


@pytest.mark.parametrize(
    ("hypothesis", "reference", "expected"),
    [
        ("a b c", "a b c", 1),
        ("", "a", 0),
        ("a", "a", 1),
        ("a", "a b", math.exp(-1)),
        ("a a a", "a b", (1 / 3 + 0) / 2),
        ("a b d", "a b c d", math.exp(1 - 4 / 3) * (1 + 1 / 2) / 2),
    ],
)
def test_compute_sentence_bleu2(hypothesis, reference, expected):
    assert compute_sentence_bleu2(hypothesis.split(), reference.split()) == pytest.approx(expected)


def test_sentence_scores_use_closest_reference():
    scores = Scorer([["a b", "c d"], ["e f"]], "13a").compute_corpus_scores(["c d", "g h"])
    assert (scores["exact_match"], scores["sentence_bleu2"]) == (0.5, 0.5)


@pytest.mark.parametrize("tokenize", ["13a", "intl", "zh", "char", "none"])
def test_scores_ignore_kind_of_space(tokenize):
    plain, no_break = (
        "Il a 1 000 chats ! « Vraiment »",
        "Il a 1\u202f000 chats\xa0! «\xa0Vraiment »",
    )
    expected = {"bleu": 100, "chrf": 100, "chrf_pp": 100, "length_ratio": 1}
    expected |= {"exact_match": 1, "sentence_bleu2": 1, "sentences": 2}
    assert (
        Scorer([[plain], [no_break]], tokenize).compute_corpus_scores([no_break, plain]) == expected
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Le chat.", "13a"),
        ("« L’été… » — ¿qué? „Ja“", "13a"),
        ("Кошка спит.", "13a"),
        ("123", "13a"),
        ("汤姆 likes 这只猫。", "zh"),
        ("猫が好きです。", "char"),
        ("ฉันรักแมว", "char"),
        ("ང་བོད་པ་ཡིན།", "char"),
        ("나는 고양이를 좋아한다.", "char"),
        ("ድመቷ፡ወተት፡ትጠጣለች።", "intl"),
        ("बिल्ली सो रही है।", "intl"),
        ("هل تحب القطط؟", "intl"),
        ("Կատուն քնած է։", "intl"),
    ],
)
def test_select_tokenizer_follows_script(text, expected):
    assert select_tokenizer("auto", [[text]]) == expected
    assert select_tokenizer("none", [[text]]) == "none"


def test_geez_words_are_scored_separately():
    reference = "ድመቷ፡ዛሬ፡ጠዋት፡ወተት፡ጠጣች።"
    perfect, partial = (
        build_result(["s"], [reference], [hypothesis]).metrics
        for hypothesis in (reference, reference.replace("ወተት", "ውሃ"))
    )
    assert perfect["bleu"] == 100
    assert 50 < partial["bleu"] < 100 and 0.5 < partial["sentence_bleu2"] < 1


@pytest.mark.parametrize(("lowercase", "case"), [(True, "lc"), (False, "mixed")])
def test_signature_states_lowercasing(lowercase, case):
    result = build_result(["a"], ["b"], ["B"], params={"normalise": {"lowercase": lowercase}})
    assert [f"|case:{case}|" in text for text in result.metrics["signatures"]] == [True] * 3
    assert result.metrics["exact_match"] == lowercase


def test_find_near_duplicates_equals_brute_force():
    rng = random.Random(0)
    sources, training = (
        [rng.choices("abcd", k=rng.randint(0, 8)) for _ in range(300)] for _ in range(2)
    )

    def is_within_one_edit(first, second):
        shorter, longer = sorted((first, second), key=len)
        if len(shorter) == len(longer):
            return sum(a != b for a, b in zip(shorter, longer, strict=True)) <= 1
        return any(longer[:index] + longer[index + 1 :] == shorter for index in range(len(longer)))

    expected = [
        len(source) >= 5 and any(is_within_one_edit(source, other) for other in training)
        for source in sources
    ]
    batches = [pa.array(map(" ".join, training[start : start + 70])) for start in range(0, 300, 70)]
    assert 30 < sum(expected) < 130
    assert find_near_duplicates(list(map(" ".join, sources)), batches).tolist() == expected


@pytest.mark.parametrize(
    ("source", "training_source", "expected"),
    [
        ("« She likes the red car ! »", "she likes THE blue car.", True),
        ("She likes the red car.", "He likes the blue car.", False),
        ("我喜欢这只猫。", "我喜欢这只狗。", True),
        ("我喜欢这只猫。", "他喜欢这只狗。", False),
        ("ድመቷ፡ዛሬ፡ጠዋት፡ወተት፡ጠጣች።", "ድመቷ ዛሬ ጠዋት ውሃ ጠጣች", True),
        ("?!", "...", False),
    ],
)
def test_find_near_duplicates_ignores_case_and_punctuation(source, training_source, expected):
    assert find_near_duplicates([source], [pa.array([training_source])]).tolist() == [expected]


def test_metrics_score_near_duplicates_separately():
    result = build_result(
        ["she likes the red car", "nobody has ever seen this"],
        ["elle aime la voiture rouge", "personne ne l'a jamais vu"],
        ["elle aime la voiture rouge", "x x x x"],
        training_sources=["she likes the blue car"],
    )
    groups = result.metrics["by_similarity"]
    assert {key: (row["sentences"], row["bleu"]) for key, row in groups.items()} == {
        "near_duplicate": (1, 100),
        "other": (1, 0),
    }


def test_export_metrics_are_headline_metrics():
    sources, targets = read_columns(row_count=10)
    hypotheses = corrupt_words(targets, 0.2, seed=0)
    metrics = build_result(sources, targets, hypotheses, engine="export").metrics
    assert metrics["export"]["bleu"] == metrics["bleu"] > 0
    assert "export" not in build_result(sources, targets, hypotheses).metrics


@pytest.mark.parametrize("curve", [CURVE, []])
def test_results_round_trip(tmp_path, curve):
    sources, targets = read_columns(row_count=10)
    result = build_result(sources, targets, corrupt_words(targets, 0.2, seed=0), curve=curve)
    result.save(tmp_path)
    assert EvaluationResult.load(tmp_path) == result
    assert (tmp_path / "curves.png").exists() == bool(curve)


def test_format_1_results_load_without_loss():
    stored = read_json(RESULTS_DIRECTORY / "format-1" / "results.json")
    result = EvaluationResult.load(RESULTS_DIRECTORY / "format-1")
    assert result.model_dump(include=set(stored)) == stored
    assert (result.format_version, result.engine, result.lowercase) == (2, "torch", False)
    scorer = Scorer(result.get_column("references"), result.tokenize)
    scores = scorer.compute_corpus_scores(result.get_column("export_output"))
    assert scores.items() >= stored["metrics"]["export"].items()
    assert result.validation_sentences is None
    assert result.get_sets() == {stored["metrics"]["set"]: result.sentences}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format_version": 99}, "upgrade Dragoman"),
        ({"params": {}}, "is corrupt"),
        ({"sentences": [{"source": "a"}]}, "is corrupt: results.sentences.0"),
    ],
)
def test_load_rejects_invalid_results(tmp_path, overrides, message):
    stored = read_json(RESULTS_DIRECTORY / "format-1" / "results.json")
    write_json(tmp_path / "results.json", stored | overrides)
    with pytest.raises(DragomanError, match=message):
        EvaluationResult.load(tmp_path)
