"""The architecture base classes and their registry. Does not import torch.

The module `dragoman.models.NAME` registers the architecture NAME by defining `ARCHITECTURE`.
That class is also the schema of the section NAME of `params.yaml`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from dragoman.models.engine import Engine
from dragoman.runtime.config import Config
from dragoman.runtime.errors import DragomanError
from dragoman.text.tokenizer import BOS_ID, EOS_ID, PAD_ID, UNK_ID, Tokenizer

Weights = dict[str, NDArray[Any]]


class SpecialIds(NamedTuple):
    pad: int = PAD_ID
    bos: int = BOS_ID  # the decoder's first input
    eos: int = EOS_ID  # must be the id that the tokenizer appends to each sentence
    unk: int = UNK_ID


class Architecture(Config):
    """Subclass `interface.NeuralArchitecture` or `StatisticalArchitecture`."""

    title: ClassVar[str]  # shown in the report
    special_ids: ClassVar[SpecialIds] = SpecialIds()
    supports_export: ClassVar[bool] = False  # to CTranslate2
    # Whether it starts from a base model with its own tokenizer, which the stage `convert` writes.
    is_pretrained: ClassVar[bool] = False
    card_note: ClassVar[str] = ""  # a paragraph of the model card


class TextPair(NamedTuple):
    source: str
    target: str
    tag: str = ""


class TextCorpus(NamedTuple):
    """Normalized text, without the sentences of the test sets."""

    train: Sequence[TextPair]
    validation: Sequence[TextPair]
    monolingual: Sequence[str] = ()  # in the target language


class StatisticalArchitecture(Architecture, ABC):
    """A system that estimates its parameters without gradient descent and has its own search."""

    @abstractmethod
    def fit(self, corpus: TextCorpus) -> Weights:
        """Return the arrays to store in `model.safetensors`."""

    @abstractmethod
    def build_engine(self, weights: Weights, tokenizer: Tokenizer) -> Engine:
        """Return the search for the arrays of `fit`. It reads and writes ids of `tokenizer`."""


def find_architecture(name: str) -> type[Architecture] | None:
    """Return the class that the module `dragoman.models.NAME` registers, if there is one."""
    # Importing by name keeps each architecture's stages independent of the others' code.
    module_name = f"dragoman.models.{name}"
    if not name.isidentifier() or not find_spec(module_name):
        return None
    return getattr(import_module(module_name), "ARCHITECTURE", None)


def parse_architecture(name: str, values: Any) -> Architecture:
    """Validate `values` as the config of the architecture `name`."""
    if (config_class := find_architecture(name)) is None:
        raise DragomanError(
            f"unknown architecture {name!r}: no module dragoman.models.{name} defines ARCHITECTURE"
        )
    return config_class.parse(values, name)
