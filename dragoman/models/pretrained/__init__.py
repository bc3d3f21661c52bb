"""A pretrained Marian, M2M-100, NLLB or T5 model, fine-tuned with low-rank adapters.

Only the stage `convert` needs `transformers`. Training and inference run `network.py`.
"""

from collections.abc import Sequence

from pydantic import Field, PositiveFloat

from dragoman.models.adapted import AdaptedArchitecture
from dragoman.models.interface import Model
from dragoman.models.pretrained.adapters import add_adapters, merge_adapters
from dragoman.models.pretrained.network import PretrainedNetwork
from dragoman.models.pretrained.network_config import NetworkConfig
from dragoman.runtime.errors import DragomanError


class PretrainedConfig(AdaptedArchitecture):
    title = "Pretrained"
    supports_export = True

    base: str | None  # a Hugging Face model name, or a directory in `corpus.folder`
    revision: str | None = Field(pattern="^[0-9a-f]{40}$")  # None for a directory
    source_language: str | None
    target_language: str | None
    prefix: str | None
    rank: int = Field(gt=0, le=512)
    scale: PositiveFloat
    # Derived from the base model by `convert`, so they are in config.json but not in params.yaml.
    license: str | None = None
    network: NetworkConfig | None = None

    def build(self, vocabulary_sizes: Sequence[int]) -> PretrainedNetwork:
        if self.network is None:
            raise DragomanError("pretrained: the base model is not converted; run `dvc repro`")
        return PretrainedNetwork(self.network, vocabulary_sizes[0])

    def add_adapters(self, model: Model) -> None:
        assert isinstance(model, PretrainedNetwork)
        add_adapters(model, self.rank, self.scale)

    def merge_adapters(self, model: Model) -> None:
        assert isinstance(model, PretrainedNetwork)
        merge_adapters(model)


ARCHITECTURE = PretrainedConfig
