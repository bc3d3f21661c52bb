"""The `train` section of params.yaml."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from dragoman.runtime.config import Config, Fraction
from dragoman.training.batches import BatchUnit


class TrainConfig(Config):
    seed: int = Field(ge=0, lt=2**63)
    epochs: PositiveInt
    batch_size: PositiveInt
    batch_unit: BatchUnit
    accumulate: PositiveInt  # gradient accumulation steps
    label_smoothing: Fraction
    softmax_share: float = Field(gt=0, le=1)  # sampled softmax fraction
    split_tokens: Fraction  # BPE dropout probability
    backwards: Fraction  # probability of swapping source and target
    keep: Literal["best", "last"]
    checkpoint_seconds: PositiveFloat
