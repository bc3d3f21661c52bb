"""The interface between a neural architecture and the training loop and beam search.

Tensor shapes, here and in every model:
B batch size, S source length, T target length, L either length,
N non-padding tokens of a batch, D hidden size, H attention heads, V target vocabulary size.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from dragoman.models.architecture import Architecture
from dragoman.runtime.config import Fraction

# The decoder state. Every tensor is batch-first, unless the model overrides `reorder_state`.
State = tuple[Tensor, ...]
Dropout = Callable[[Tensor], Tensor]


def skip_dropout(x: Tensor) -> Tensor:
    return x


@dataclass(frozen=True)
class PackedBatch:
    """Sentences without padding. Layers compute on [N, D] and pad only to attend or recur."""

    tokens: Tensor  # [N]
    positions: Tensor  # [N], within the sentence
    flat_indices: Tensor  # [N], into the flattened [B, L] padded layout
    token_mask: Tensor  # [B, L], false at padding
    dropout: Dropout  # [N, D] -> [N, D]; the identity outside training

    @classmethod
    def from_arrays(
        cls,
        tokens: ArrayLike,
        lengths: ArrayLike,
        device: torch.device,
        dropout: Dropout = skip_dropout,
    ) -> Self:
        token_mask = np.arange(np.max(lengths)) < np.asarray(lengths)[:, None]
        flat_indices = np.flatnonzero(token_mask)

        def to_device(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device, non_blocking=True)

        return cls(
            to_device(np.asarray(tokens, np.int64)),
            to_device(flat_indices % token_mask.shape[1]),
            to_device(flat_indices),
            to_device(token_mask),
            dropout,
        )

    @classmethod
    def from_lists(cls, sentences: Sequence[Sequence[int]], device: torch.device) -> Self:
        return cls.from_arrays(np.concatenate(sentences), list(map(len, sentences)), device)

    @classmethod
    def from_decode_step(cls, tokens: Tensor, position: int) -> Self:
        """Pack one token [B] of each sentence, all at `position`."""
        flat_indices = torch.arange(len(tokens), device=tokens.device)
        token_mask = torch.ones_like(tokens, dtype=torch.bool)[:, None]
        positions = torch.full_like(tokens, position)
        return cls(tokens, positions, flat_indices, token_mask, skip_dropout)

    def get_padded_indices(self) -> Tensor:
        """Return the index of each position in the flattened padded layout, [B, L]."""
        return torch.arange(self.token_mask.numel(), device=self.tokens.device).view_as(
            self.token_mask
        )

    def pad(self, x: Tensor) -> Tensor:
        """[N, D] -> [B, L, D], with zeros at padding."""
        padded_size = self.token_mask.numel()
        if len(x) < padded_size:
            x = x.new_zeros(padded_size, x.shape[1]).index_copy_(0, self.flat_indices, x)
        return x.unflatten(0, self.token_mask.shape)

    def unpad(self, x: Tensor) -> Tensor:
        """[B, L, D] -> [N, D]"""
        x = x.flatten(0, 1)
        return x if len(x) == len(self.flat_indices) else x.index_select(0, self.flat_indices)


class Embeddings(nn.Module):
    """The source, target and output embedding matrices. A tied matrix is stored once."""

    def __init__(
        self, vocabulary_sizes: Sequence[int], hidden_size: int, tied: bool, output_size: int
    ) -> None:
        """`vocabulary_sizes` has one entry for a shared vocabulary, otherwise two."""
        super().__init__()
        shapes = [(size, hidden_size) for size in vocabulary_sizes]
        if not tied:
            shapes = [shapes[0], shapes[-1], (vocabulary_sizes[-1], output_size)]
        self.tables = nn.ParameterList(torch.empty(shape) for shape in shapes)
        self.tied = tied

    @property
    def source(self) -> Tensor:
        return self.tables[0]

    @property
    def target(self) -> Tensor:
        return self.tables[-1 if self.tied else 1]

    @property
    def output(self) -> Tensor:
        return self.tables[-1]

    def get_output_rows(self, tokens: Tensor) -> Tensor:
        """Return the rows of `output` for `tokens` [C], [C, D]."""
        return nn.functional.embedding(tokens, self.output)


class Model(nn.Module, ABC):
    """An encoder-decoder whose hidden states the output layer projects to logits."""

    embeddings: Embeddings
    output_bias: Tensor | None
    # Standard deviation of the log-normal noise on lengths when sorting examples into batches.
    # Mixed lengths improve the gradient but need more padding.
    length_jitter = 0.0

    @abstractmethod
    def forward(self, source: PackedBatch, target: PackedBatch) -> Tensor:
        """Return the teacher-forced hidden states [N, D]; `target` is the decoder input."""

    @abstractmethod
    def encode(self, source: PackedBatch) -> State:
        """Encode the sources and return the initial decoder state."""

    @abstractmethod
    def decode_step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """Read one target token [B]; return the hidden states [B, D] and the next state.

        The next state may reuse the memory of `state`.
        """

    def reorder_state(self, state: State, indices: Tensor) -> State:
        """Return the state of the hypotheses at `indices`, which may repeat or omit some."""
        return tuple(tensor.index_select(0, indices) for tensor in state)

    @abstractmethod
    def get_attention_weights(self, source: PackedBatch, target: PackedBatch) -> Tensor:
        """Return the teacher-forced attention weights on the source, [B, T, S]."""

    def compute_logits(self, hidden_states: Tensor) -> Tensor:
        """[N, D] -> [N, V]"""
        return nn.functional.linear(hidden_states, self.embeddings.output, self.output_bias)


class NeuralArchitecture(Architecture, ABC):
    """An architecture that the shared training loop trains and the shared beam search decodes."""

    dropout: Fraction

    @property
    def has_corpus_initialization(self) -> bool:
        """Whether training replaces the random embeddings; see training/initialization.py."""
        return False

    @abstractmethod
    def build(self, vocabulary_sizes: Sequence[int]) -> Model:
        """Return a randomly initialized model; see `Embeddings` for `vocabulary_sizes`."""
