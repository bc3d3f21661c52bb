"""Vocabulary selection: generating only the tokens that occur in the training targets.

The other tokens of a shared vocabulary belong to the source language. Omitting them makes the
output layer smaller.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import linear

from dragoman.models.interface import Model, PackedBatch, State
from dragoman.text.tokenizer import SPECIAL_TOKENS, Tokenizer


def build_shortlist(required_ids: Iterable[int], tokenizer: Tokenizer) -> list[int]:
    """Return `required_ids` and the ids that `DecodingConstraints` refers to, sorted."""
    suppressed_ids, whitespace_ids = tokenizer.get_suppressed_and_whitespace_ids()
    return sorted({*range(len(SPECIAL_TOKENS)), *required_ids, *suppressed_ids, *whitespace_ids})


class ShortlistedModel:
    """A view of a model whose target token ids are indices into a shortlist."""

    def __init__(self, model: Model, shortlist: list[int]) -> None:
        weight, bias = model.embeddings.output, model.output_bias
        self.model = model
        self.token_ids = torch.tensor(shortlist, device=weight.device)
        # Column-major, which makes the multiplication a sixth faster on a CPU.
        self.output_weight = weight.detach()[self.token_ids].T.contiguous().T
        self.output_bias = None if bias is None else bias.detach()[self.token_ids]
        self.has_linear_output = type(model).compute_logits is Model.compute_logits

    def encode(self, source: PackedBatch) -> State:
        return self.model.encode(source)

    def decode_step(self, indices: Tensor, state: State) -> tuple[Tensor, State]:
        return self.model.decode_step(self.token_ids[indices], state)

    def reorder_state(self, state: State, indices: Tensor) -> State:
        return self.model.reorder_state(state, indices)

    def compute_logits(self, hidden_states: Tensor) -> Tensor:
        if self.has_linear_output:
            return linear(hidden_states, self.output_weight, self.output_bias)
        return self.model.compute_logits(hidden_states)[:, self.token_ids]
