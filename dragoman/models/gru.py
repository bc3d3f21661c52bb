"""A GRU encoder-decoder with dot-product attention. Tensor shapes: see interface.py."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from dragoman.models.attention import HeadLayout, IndexedAttention, SentenceAttention
from dragoman.models.interface import (
    Embeddings,
    Model,
    NeuralArchitecture,
    PackedBatch,
    State,
    skip_dropout,
)
from dragoman.models.precision import cast_to_autocast_dtype


class GruConfig(NeuralArchitecture):
    title = "GRU"

    width: PositiveInt  # hidden size
    bidirectional: bool
    tied: bool

    def build(self, vocabulary_sizes: Sequence[int]) -> "Gru":
        return Gru(self, vocabulary_sizes)


ARCHITECTURE = GruConfig


class GruRecurrence(torch.autograd.Function):
    """The loop of `GruLayer` over time. Tensors are time-major, [L, B, ...].

    Autograd would compute the gradients of U and of the activations at each time step. Here they
    take one operator for all steps. The states keep the dtype of `h` under autocast.
    """

    @staticmethod
    def forward(
        ctx: Any, x_zr: Tensor, x_n: Tensor, h: Tensor, u_zr: Tensor, u_n: Tensor
    ) -> Tensor:
        """`x_zr` and `x_n` are the input terms W x + b, and `h` is the initial state."""
        gates, candidates, reset_states = x_zr.clone(), x_n.clone(), torch.empty_like(x_n)
        states = h.new_empty(len(x_n) + 1, *h.shape)
        states[0] = h
        u_zr_t, u_n_t = u_zr.T, u_n.T
        steps = zip(gates, *gates.chunk(2, 2), candidates, reset_states, states[1:], strict=True)
        for zr, z, r, n, reset_state, next_h in steps:
            zr.addmm_(h.to(zr.dtype), u_zr_t).sigmoid_()
            n.addmm_(torch.mul(r, h, out=reset_state), u_n_t).tanh_()
            h = torch.lerp(n.to(h.dtype), h, z.to(h.dtype), out=next_h)
        ctx.save_for_backward(gates, candidates, reset_states, states, u_zr, u_n)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *state_gradients: Tensor) -> tuple[Tensor, ...]:
        """d_x is the gradient of x; for z, r and n, that of the activation's input."""
        gates, candidates, reset_states, states, u_zr, u_n = ctx.saved_tensors
        previous_states = states[:-1].to(gates.dtype)
        update_gates, reset_gates = gates.chunk(2, 2)
        # These start as local derivatives, which the loop multiplies by the incoming gradients.
        d_gates = gates.addcmul(gates, gates, value=-1)
        d_update, d_reset = d_gates.chunk(2, 2)
        d_update *= previous_states - candidates
        d_reset *= previous_states
        d_candidates = torch.ops.aten.tanh_backward(1 - update_gates, candidates)
        tensors = update_gates, reset_gates, d_gates, d_update, d_reset, d_candidates
        d_h = torch.zeros_like(states[0])
        for d_output, z, r, d_zr, d_z, d_r, d_n in reversed(
            [*zip(state_gradients[0], *tensors, strict=True)]
        ):
            d_h += d_output
            d_reset_state = d_n.mul_(d_h).mm(u_n)
            d_z *= d_h
            d_r *= d_reset_state
            d_h.mul_(z).addcmul_(d_reset_state, r).add_(d_zr.mm(u_zr))
        d_u_zr = d_gates.flatten(0, 1).T @ previous_states.flatten(0, 1)
        d_u_n = d_candidates.flatten(0, 1).T @ reset_states.flatten(0, 1)
        return d_gates, d_candidates, d_h, d_u_zr, d_u_n


class GruLayer(nn.Module):
    """The GRU of Cho et al. (2014). It applies the reset gate before Un, unlike `torch.nn.GRU`.

    z = σ(Wz x + Uz h + bz)
    r = σ(Wr x + Ur h + br)
    n = tanh(Wn x + Un (r ⊙ h) + bn)
    h' = n + z ⊙ (h − n)
    """

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.w_z, self.w_r, self.w_n = (nn.Linear(hidden_size, hidden_size) for _ in range(3))
        self.u_z, self.u_r, self.u_n = (
            nn.Linear(hidden_size, hidden_size, bias=False) for _ in range(3)
        )

    def forward(
        self, x: Tensor, x_indices: Tensor, batch: PackedBatch, h: Tensor, reverse: bool = False
    ) -> Tensor:
        """Run over the inputs x[x_indices] [N, D] from the state h [B, D]; return states [N, D].

        The input terms are zero at padding, so a zero state stays zero there when `reverse`.
        """
        sentence_count, length = batch.token_mask.shape
        times = batch.flat_indices % length
        times = length - 1 - times if reverse else times
        flat_indices = times * sentence_count + batch.flat_indices // length  # time-major
        term_indices = x_indices.new_full((length, sentence_count), len(x))
        term_indices.view(-1)[flat_indices] = x_indices
        # The input terms do not depend on h, so one multiplication serves all time steps.
        x = cast_to_autocast_dtype(x)
        x_zr, x_n = (
            embedding(term_indices, pad(terms, (0, 0, 0, 1)))
            for terms in (torch.cat([self.w_z(x), self.w_r(x)], dim=1), self.w_n(x))
        )
        u_zr = cast_to_autocast_dtype(torch.cat([self.u_z.weight, self.u_r.weight]))
        states = GruRecurrence.apply(x_zr, x_n, h, u_zr, cast_to_autocast_dtype(self.u_n.weight))
        return embedding(flat_indices, states.flatten(0, 1))


class Gru(Model):
    def __init__(self, config: GruConfig, vocabulary_sizes: Sequence[int]) -> None:
        super().__init__()
        hidden_size, tied = config.width, config.tied
        self.embeddings = Embeddings(vocabulary_sizes, hidden_size, tied, 2 * hidden_size)
        self.encoder = GruLayer(hidden_size)
        self.backward_encoder = GruLayer(hidden_size) if config.bidirectional else None
        self.decoder = GruLayer(hidden_size)
        # A tied output layer has D inputs, so [h ; c] is projected from 2D to D.
        self.projection = nn.Linear(2 * hidden_size, hidden_size) if tied else nn.Identity()
        self.output_bias = None
        # Input embeddings need unit variance, while output weights must start small.
        self.embedding_scale = hidden_size**0.5 if tied else 1.0
        for embedding_weight in self.embeddings.tables:
            nn.init.normal_(embedding_weight, std=1 / self.embedding_scale)
        if not tied:
            bound = (2 * hidden_size) ** -0.5
            nn.init.uniform_(self.embeddings.output, -bound, bound)

    def forward(self, source: PackedBatch, target: PackedBatch) -> Tensor:
        attend, hidden_states, encoder_output = self._run_layers(source, target)
        context = attend(hidden_states, encoder_output, encoder_output)
        return target.dropout(self._project_output(hidden_states, context))

    def encode(self, source: PackedBatch) -> State:
        """Return three tensors with a row for each hypothesis, then the encoder output [M, D].

        The first are the decoder state [B, D], the source mask [B, S] and the indices into M.
        """
        h, encoder_output = self._run_encoder(source)
        padded_output = source.pad(encoder_output).flatten(0, 1)
        return h, source.token_mask, source.get_padded_indices(), padded_output

    def reorder_state(self, state: State, indices: Tensor) -> State:
        return *super().reorder_state(state[:3], indices), *state[3:]

    def decode_step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        h, source_mask, source_indices, encoder_output = state
        target = PackedBatch.from_decode_step(tokens, 0)
        h = self.decoder(*self._embed(target, self.embeddings.target), target, h)
        attend = IndexedAttention(source_indices, source_mask, len(encoder_output), 1, scale=1.0)
        return self._project_output(h, attend(h, encoder_output, encoder_output)), (h, *state[1:])

    def get_attention_weights(self, source: PackedBatch, target: PackedBatch) -> Tensor:
        attend, hidden_states, encoder_output = self._run_layers(source, target)
        return attend.compute_weights(hidden_states, encoder_output)

    def _embed(self, batch: PackedBatch, embedding_weight: Tensor) -> tuple[Tensor, Tensor]:
        """Return embeddings, and the index [N] of each token's. Equal tokens may share one."""
        tokens, indices = batch.tokens, torch.arange(len(batch.tokens), device=batch.tokens.device)
        # `unique` would synchronize a GPU; under autocast, its varying size would compile kernels.
        if batch.dropout is skip_dropout and tokens.is_cpu and not torch.is_autocast_enabled("cpu"):
            tokens, indices = tokens.unique(return_inverse=True)
        return batch.dropout(embedding(tokens, embedding_weight) * self.embedding_scale), indices

    def _run_encoder(self, source: PackedBatch) -> tuple[Tensor, Tensor]:
        """Return the decoder's initial state [B, D] and the encoder output [N, D]."""
        x, x_indices = self._embed(source, self.embeddings.source)
        lengths = source.token_mask.sum(1)
        zeros, ends = x.new_zeros(len(lengths), x.shape[1]), lengths.cumsum(0)
        output = self.encoder(x, x_indices, source, zeros)
        h = embedding(ends - 1, output)
        if self.backward_encoder is not None:
            backward_output = self.backward_encoder(x, x_indices, source, zeros, reverse=True)
            h, output = h + embedding(ends - lengths, backward_output), output + backward_output
        return h, output

    def _run_layers(
        self, source: PackedBatch, target: PackedBatch
    ) -> tuple[SentenceAttention, Tensor, Tensor]:
        """Return the attention, the teacher-forced decoder states and the encoder output."""
        h, encoder_output = self._run_encoder(source)
        hidden_states = self.decoder(*self._embed(target, self.embeddings.target), target, h)
        attend = SentenceAttention(HeadLayout(target, 1), HeadLayout(source, 1), scale=1.0)
        return attend, hidden_states, encoder_output

    def _project_output(self, hidden_states: Tensor, context: Tensor) -> Tensor:
        return torch.tanh(self.projection(torch.cat([hidden_states, context], dim=1)))
