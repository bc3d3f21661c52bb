"""The selection of the length penalty on validation sentences."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from support import REPOSITORY_ROOT

from dragoman.models.model_directory import ModelDirectory
from dragoman.translation import length_tuning
from dragoman.translation.length_tuning import tune_length_penalty, write_tuned_length_penalty
from dragoman.translation.translator import Translator

TEXTS = ["".join(row) for row in np.random.default_rng(0).choice(list("abcdefgh"), (30, 100))]
SENTENCES = [{"source": text, "tag": "", "references": [text]} for text in TEXTS]


class ScalingTranslator:
    """Outputs a prefix of the repeated source, whose length depends on the penalty."""

    manifest = SimpleNamespace(search=SimpleNamespace(beam=4))
    preprocessing = SimpleNamespace(tags=[""])
    engine_name = "torch"

    def __init__(self, lengths):
        self.lengths, self.penalties = lengths, []

    def translate(self, lines, length_penalty, tag):
        self.penalties.append(length_penalty)
        return [(2 * line)[: self.lengths[length_penalty]] for line in lines]


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ({1.0: 99}, 1.0),
        ({1.0: 108}, 1.0),
        ({1.0: 70, 1.5: 85, 2.5: 99}, 2.5),
        ({1.0: 70, 1.5: 91, 2.5: 115}, 1.5),  # 115 has the best chrF++
        ({1.0: 60, 1.5: 65, 2.5: 70, 4.0: 75}, 4.0),
        ({1.0: 70, 1.5: 70}, 1.0),
        ({1.0: 130, 0.5: 104}, 0.5),
    ],
)
def test_penalty_gives_fair_length_in_fewest_trials(lengths, expected):
    translator = ScalingTranslator(lengths)
    assert tune_length_penalty(translator, SENTENCES) == expected
    assert translator.penalties == list(lengths)


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ({1.0: 95, 1.15: 100}, 1.36),
        ({1.0: 100, 1.15: 105}, 1.0),  # longer output has a lower chrF++
        ({1.0: 109, 1.15: 112}, 0.9),
        ({1.0: 60, 1.15: 61}, 2.0),
        ({1.0: 80, 1.15: 80}, 1.0),
    ],
)
def test_statistical_penalty_is_interpolated_from_two_trials(lengths, expected):
    translator = ScalingTranslator(lengths)
    translator.engine_name = "statistical"
    assert tune_length_penalty(translator, SENTENCES) == expected


def test_insignificant_gain_keeps_neutral_penalty():
    class OneGainTranslator(ScalingTranslator):
        def translate(self, lines, length_penalty, tag):
            return [lines[0][: 95 if length_penalty == 1 else 100]] + [x[:95] for x in lines[1:]]

    assert tune_length_penalty(OneGainTranslator({}), SENTENCES) == 1.0


def test_tuned_penalty_is_stored_in_manifest(tmp_path, monkeypatch):
    path = shutil.copytree(
        REPOSITORY_ROOT / "tests/stored/format-1/transformer", tmp_path / "model"
    )
    translator = Translator.load(path)
    # A reference of twice the output's length forces further trials.
    (output,) = translator.translate(["I like the dog."])
    sentences = [{"source": "I like the dog.", "tag": "", "references": [f"{output} {output}"]}]
    penalty = write_tuned_length_penalty(ModelDirectory.open(path), translator, sentences)
    assert Translator.load(path).manifest.search.length_penalty == penalty
    monkeypatch.setattr(length_tuning, "tune_length_penalty", lambda *_: 2.5)
    write_tuned_length_penalty(ModelDirectory.open(path), translator, sentences)
    assert Translator.load(path).manifest.search.length_penalty == 2.5
