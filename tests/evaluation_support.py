"""Builders of evaluation results that need no trained model."""

import random
from pathlib import Path

import pyarrow as pa

from dragoman.evaluation.model_card import render_model_card
from dragoman.evaluation.report import CorpusSummary
from dragoman.evaluation.results import EvaluationResult
from dragoman.models.model_directory import ModelDirectory

RESULTS_DIRECTORY = Path(__file__).parent / "results"
SAMPLE_PATH = Path(__file__).parent.parent / "sample" / "en-fr.tsv"
PARAMS = {
    "recipe": None,
    "corpus": {"parts": [{"path": "corpus.tsv"}], "reverse": False},
    "normalise": {"lowercase": False},
    "split": {"by": "group"},
    "score": {"tokenize": "auto"},
}
DATA_METRICS = {
    "read": 100,
    "dropped": {"duplicate": 10},
    "kept": 90,
    "split": {
        "train": {"pairs": 60},
        "validation": {"pairs": 30, "sources_in_train": 0.0},
        "test": {"pairs": 30, "sources_in_train": 0.0},
    },
}
CORPUS_SUMMARY = CorpusSummary(DATA_METRICS)
CURVE = [{"epoch": epoch, "train_loss": 3 / epoch, "validation_loss": 2.5} for epoch in (1, 2)]


def read_columns(path=SAMPLE_PATH, row_count=None):
    """Return the sources and the targets of a TSV file with a header."""
    rows = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()[1:]]
    return [list(column) for column in zip(*rows[:row_count], strict=True)]


def corrupt_words(texts, probability, seed):
    """Replace or delete each word with `probability`."""
    rng = random.Random(seed)
    return [
        " ".join(
            rng.choice(["x", ""]) if rng.random() < probability else word for word in text.split()
        )
        for text in texts
    ]


def build_sentences(set_name, sources, targets, hypotheses, dictionary_outputs=None):
    """Return one set's sentences as the decode stage writes them."""
    rows = zip(sources, targets, hypotheses, dictionary_outputs or sources, strict=True)
    return [
        {"source": source, "tag": "", "references": [target], "output": hypothesis}
        | {"set_name": set_name, "row_index": index, "baselines": {"dictionary": baseline}}
        for index, (source, target, hypothesis, baseline) in enumerate(rows)
    ]


def build_multi_set_result(model, error_rates, dictionary_error_rate=1.0, **translations):
    """`error_rates` has the word error rate of each set, starting with validation."""
    sources, targets = read_columns(row_count=40 * len(error_rates))
    sets = []
    for index, (set_name, error_rate) in enumerate(error_rates.items()):
        rows = slice(40 * index, 40 * (index + 1))
        outputs = [
            corrupt_words(targets[rows], rate, seed)
            for rate, seed in ((error_rate, model), (dictionary_error_rate, 0))
        ]
        sets.append(build_sentences(set_name, sources[rows], targets[rows], *outputs))
    return build_result(
        *([], [], [], model),
        set="test" if sets[1:] else "validation",
        sentences=[sentence for sentences in sets[1:] or sets for sentence in sentences],
        validation_sentences=sets[0],
        **translations,
    )


def build_result(
    sources,
    targets,
    hypotheses,
    model="toy",
    tag="",
    training_sources=(),
    params=None,
    curve=(),
    **translations,
):
    sentences = [
        {"source": source, "tag": tag, "references": [target], "output": hypothesis}
        for source, target, hypothesis in zip(sources, targets, hypotheses, strict=True)
    ]
    defaults = {"set": "test", "title": model.title(), "engine": "torch", "attention": []}
    return EvaluationResult.from_translations(
        model,
        defaults | {"sentences": sentences} | translations,
        list(curve),
        PARAMS | (params or {}),
        {"weights": "ab" * 32},
        [pa.array(training_sources, pa.string())],
    )


def render_card(result, languages=(None, None)):
    model = ModelDirectory.open(Path(__file__).parent / "stored" / "format-1" / "gru")
    return render_model_card(result, model.config, 60, list(languages))
