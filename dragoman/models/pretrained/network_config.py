"""The structure of a converted pretrained model."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from dragoman.runtime.config import Config

Family = Literal["marian", "m2m_100", "t5"]
Activation = Literal["relu", "silu", "gelu", "gelu_tanh"]


class NetworkConfig(Config):
    """The families differ in normalization, biases and positions.

    | family  | normalization   | biases | positions       | decoder input starts with  |
    | marian  | post-LayerNorm  | yes    | sinusoidal      | BOS                        |
    | m2m_100 | pre-LayerNorm   | yes    | sinusoidal      | PAD, then BOS              |
    | t5      | pre-RMSNorm     | no     | relative biases | BOS                        |

    The embedding of BOS is the base model's start token, or for m2m_100 its target language code,
    with the start token stored as PAD.
    """

    family: Family
    encoder_layers: PositiveInt
    decoder_layers: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    head_size: PositiveInt
    encoder_feed_forward: PositiveInt
    decoder_feed_forward: PositiveInt
    activation: Activation
    gated: bool
    tied: bool
    embedding_scale: PositiveFloat
    norm_epsilon: PositiveFloat
    relative_buckets: PositiveInt | None = None  # for t5
    relative_max_distance: PositiveInt | None = None
    trainable_tokens: PositiveInt  # the lowest ids: special tokens, tags and added characters
