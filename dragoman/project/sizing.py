"""Initial hyperparameters for a corpus of a given size, or for fine-tuning a parent model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dragoman.corpus.sentence_keys import SIDES
from dragoman.models.model_directory import ModelDirectory
from dragoman.project.recipes import Overrides, load_default_params
from dragoman.text.unicode_scripts import measure_length

LENGTH_SAMPLE_PAIRS = 20_000
# Values are interpolated between these corpora: 2,000 pairs of the default corpus; the size up to
# which a Transformer gets no more compute than that, since `smt` usually wins; the recipes darija
# and multi30k; the default; a large corpus.
ANCHOR_PAIR_COUNTS = (2000, 8000, 12_000, 29_000, 135_000, 1_000_000)
ANCHOR_SENTENCE_LETTERS = (35, 35, 43, 68, 35, 35)
ANCHOR_EPOCHS = (50, 13, 24, 46, 4, 2)
# Each key's rounding unit, and its values at the anchors.
ANCHOR_SIZES = {
    "bpe.size": (100, (1500, 2000, 3000, 8000, 8000, 16_000)),
    "gru.width": (16, (96, 96, 128, 128, 128, 192)),
    "transformer.encoder_layers": (1, (3, 3, 3, 4, 3, 3)),
    "transformer.decoder_layers": (1, (2, 2, 2, 3, 2, 2)),
    "transformer.width": (16, (96, 96, 128, 128, 128, 192)),
    "transformer.feed_forward": (16, (144, 144, 192, 256, 192, 288)),
    "train.batch_size": (100, (800, 1000, 1500, 3000, 2000, 5000)),
}
# For a long run; a shorter one gets values nearer to the last anchor's, which are the defaults.
ANCHOR_REGULARIZATION = {
    "gru.dropout": (0.2, 0.2, 0.2, 0.2, 0.0, 0.0),
    "transformer.dropout": (0.1, 0.1, 0.1, 0.2, 0.0, 0.0),
    "train.split_tokens": (0.1, 0.1, 0.1, 0.05, 0.0, 0.0),
    "train.backwards": (0.3, 0.2, 0.2, 0.2, 0.0, 0.0),
    "optimiser.weight_decay": (0.7, 0.3, 0.3, 0.1, 0.1, 0.1),
}
REGULARIZATION_UNIT = 0.05  # a smaller dropout would only cost time
SHORT_RUN_EPOCHS, LONG_RUN_EPOCHS = 4, 24
MAX_SMT_PAIRS = 25_000
MAX_SMT_SENTENCE_LETTERS = 500  # `smt` does not align longer pairs
FINE_TUNING_SIZED_SUFFIXES = (".dropout", ".batch_size")
FINE_TUNING_LEARNING_RATES = {
    "optimiser.learning_rate": 0.002,
    "optimiser.muon_learning_rate": 0.004,
}
MAX_FINE_TUNING_EPOCHS = 8


@dataclass(frozen=True)
class CorpusSize:
    pair_count: int
    sentence_letters: float  # the mean over both sides, in Latin-script equivalents

    @classmethod
    def measure(cls, pairs: pd.DataFrame) -> Self:
        sample = pairs.sample(min(len(pairs), LENGTH_SAMPLE_PAIRS), random_state=0)
        lengths = [measure_length(text)[1] for side in SIDES for text in sample[side].tolist()]
        return cls(len(pairs), sum(lengths) / max(1, len(lengths)))

    @property
    def letter_count(self) -> float:
        """The size of one side."""
        return self.pair_count * self.sentence_letters


def get_size_overrides(size: CorpusSize, fine_tuning: bool) -> Overrides:
    overrides: Overrides = {
        key: unit * round(_interpolate_geometrically(size, values) / unit)
        for key, (unit, values) in ANCHOR_SIZES.items()
    }
    epochs = _compute_epochs(size)
    if fine_tuning:
        overrides |= get_epoch_overrides(size, epochs=LONG_RUN_EPOCHS)
        return {
            **{
                k: value for k, value in overrides.items() if k.endswith(FINE_TUNING_SIZED_SUFFIXES)
            },
            **FINE_TUNING_LEARNING_RATES,
            "train.epochs": min(epochs, MAX_FINE_TUNING_EPOCHS),
        }
    # On a small corpus the GRU loses to both other systems.
    has_smt = size.pair_count <= MAX_SMT_PAIRS and size.sentence_letters <= MAX_SMT_SENTENCE_LETTERS
    models = {"models.gru": not has_smt, "models.smt": has_smt}
    return overrides | get_epoch_overrides(size, epochs) | models


def get_epoch_overrides(size: CorpusSize, epochs: int) -> Overrides:
    """Return `epochs` with its regularization: a run of few epochs does not overfit."""
    strength = np.interp(epochs, (SHORT_RUN_EPOCHS, LONG_RUN_EPOCHS), (0, 1))
    overrides: Overrides = {"train.epochs": epochs}
    for key, values in ANCHOR_REGULARIZATION.items():
        value = float(values[-1] + strength * (_interpolate(size, values) - values[-1]))
        overrides[key] = round(REGULARIZATION_UNIT * round(value / REGULARIZATION_UNIT), 2)
    return overrides


def get_inherited_overrides(parent: ModelDirectory) -> Overrides:
    """Return the values that fine-tuning must take from `parent`."""
    architecture = parent.config.architecture
    return {
        "start_from": parent.path.name,
        **{f"models.{name}": name == architecture for name in load_default_params()["models"]},
        **{f"normalise.{key}": value for key, value in parent.config.text.normalise.items()},
        **{f"{architecture}.{key}": value for key, value in parent.architecture_config.items()},
    }


def _compute_epochs(size: CorpusSize) -> int:
    """Sentences that are longer than the anchors' get fewer epochs, for the same compute."""
    epochs = _interpolate_geometrically(size, ANCHOR_EPOCHS)
    anchor_letter_count = max(size.pair_count, ANCHOR_PAIR_COUNTS[0]) * _interpolate_geometrically(
        size, ANCHOR_SENTENCE_LETTERS
    )
    return round(
        min(epochs, max(SHORT_RUN_EPOCHS, epochs * anchor_letter_count / size.letter_count))
    )


def _interpolate(size: CorpusSize, values: Sequence[float]) -> float:
    return float(np.interp(np.log(size.pair_count), np.log(ANCHOR_PAIR_COUNTS), values))


def _interpolate_geometrically(size: CorpusSize, values: Sequence[float]) -> float:
    return float(np.exp(_interpolate(size, np.log(values).tolist())))
