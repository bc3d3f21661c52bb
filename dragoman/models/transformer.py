"""A pre-LayerNorm Transformer (Vaswani et al., 2017). Tensor shapes: see interface.py."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, cast

import torch
from pydantic import Field, PositiveInt, ValidationInfo, field_validator
from torch import Tensor, nn
from torch.nn.functional import embedding, silu

from dragoman.models.attention import HeadLayout, IndexedAttention, SentenceAttention
from dragoman.models.interface import (
    Dropout,
    Embeddings,
    Model,
    NeuralArchitecture,
    PackedBatch,
    State,
)
from dragoman.models.precision import LayerNorm

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]  # queries, keys, values -> context vectors
COPY_GAIN = 2.0  # of all cross-attention layers, which initially average over the whole source
COPY_EMBEDDING_SCALE = 0.6  # the decoder's own input competes with the copied source embeddings


class TransformerConfig(NeuralArchitecture):
    title = "Transformer"
    supports_export = True

    encoder_layers: int = Field(gt=0, le=100)
    decoder_layers: int = Field(gt=0, le=100)
    width: int = Field(gt=0, multiple_of=2)  # hidden size
    heads: PositiveInt
    feed_forward: PositiveInt
    gated: bool
    tied: bool
    initialisation: Literal["corpus", "scaled", "xavier"]
    embedding_dropout: bool

    @field_validator("heads")
    @classmethod
    def _validate_head_count(cls, head_count: int, info: ValidationInfo) -> int:
        if info.data.get("width", 0) % head_count:
            raise ValueError(f"{head_count} heads do not divide the width of {info.data['width']}")
        return head_count

    @property
    def has_corpus_initialization(self) -> bool:
        return self.initialisation == "corpus"

    def build(self, vocabulary_sizes: Sequence[int]) -> "Transformer":
        return Transformer(self, vocabulary_sizes)


ARCHITECTURE = TransformerConfig


class MultiHeadAttention(nn.Module):
    """Wo concat(softmax(Q Kᵀ / √d) V), over H heads of size d = D / H."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm = LayerNorm(config.width)
        self.query, self.key, self.value, self.output = (
            nn.Linear(config.width, config.width) for _ in range(4)
        )

    def project_key_values(self, x: Tensor) -> State:
        return self.key(x), self.value(x)

    def forward(self, x: Tensor, attend: Attend, key_values: State = ()) -> Tensor:
        """[N, D] -> [N, D]; self-attention if `key_values` is empty."""
        x = self.norm(x)
        return self.output(attend(self.query(x), *(key_values or self.project_key_values(x))))


class FeedForward(nn.Module):
    """W2 relu(W1 x), or if gated W2 (silu(W1 x) ⊙ W3 x) (Shazeer, 2020); each W has a bias."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm = LayerNorm(config.width)
        self.expand = nn.Linear(config.width, config.feed_forward)
        self.gated = nn.Linear(config.width, config.feed_forward) if config.gated else None
        self.output = nn.Linear(config.feed_forward, config.width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        if self.gated is None:
            return self.output(self.expand(x).relu_())
        return self.output(silu(self.expand(x)) * self.gated(x))


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, x: Tensor, dropout: Dropout, attend: Attend) -> Tensor:
        x = x + dropout(self.attention(x, attend))
        return x + dropout(self.feed_forward(x))


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(config)
        self.cross_attention = MultiHeadAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self,
        x: Tensor,
        dropout: Dropout,
        attend_to_prefix: Attend,
        attend_to_source: Attend,
        source_key_values: State,
    ) -> Tensor:
        x = x + dropout(self.attention(x, attend_to_prefix))
        x = x + dropout(self.cross_attention(x, attend_to_source, source_key_values))
        return x + dropout(self.feed_forward(x))


class Transformer(Model):
    length_jitter = 0.3

    def __init__(self, config: TransformerConfig, vocabulary_sizes: Sequence[int]) -> None:
        super().__init__()
        self.config = config
        hidden_size = config.width
        self.attention_scale = (hidden_size // config.heads) ** -0.5
        self.embeddings = Embeddings(vocabulary_sizes, hidden_size, config.tied, hidden_size)
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.encoder_norm = LayerNorm(hidden_size)
        self.decoder_norm = LayerNorm(hidden_size)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary_sizes[-1]))
        if config.initialisation == "xavier":
            for parameter in self.parameters():
                if parameter.dim() == 2:
                    nn.init.xavier_uniform_(parameter)
        else:
            for embedding_weight in self.embeddings.tables:
                nn.init.normal_(embedding_weight, std=hidden_size**-0.5)
        if config.has_corpus_initialization:
            self._initialize_copy_path()

    def forward(self, source: PackedBatch, target: PackedBatch) -> Tensor:
        source_layout, target_layout = (HeadLayout(x, self.config.heads) for x in (source, target))
        attend_to_prefix = SentenceAttention(
            target_layout, target_layout, self.attention_scale, is_causal=True
        )
        attend_to_source = SentenceAttention(target_layout, source_layout, self.attention_scale)
        source_key_values = self._encode_key_values(source, source_layout)
        x = self._embed(target, self.embeddings.target, target_layout.length)
        for layer, key_values in zip(self.decoder, source_key_values, strict=True):
            x = layer(x, target.dropout, attend_to_prefix, attend_to_source, key_values)
        return self.decoder_norm(x)

    def encode(self, source: PackedBatch) -> State:
        """Return three tensors with a row for each hypothesis, then two caches that all share.

        The first are the source mask [B, S] and the indices into the caches of the source [B, S]
        and of the target prefix [B, T]. A cache is [layers, 2, M, D], with keys and values.
        """
        layers = self._encode_key_values(source, HeadLayout(source, self.config.heads))
        padded = [source.pad(x).flatten(0, 1) for key_values in layers for x in key_values]
        cache, indices = torch.stack(padded).unflatten(0, (-1, 2)), source.get_padded_indices()
        return source.token_mask, indices, indices[:, :0], cache, cache[:, :, :0]

    def reorder_state(self, state: State, indices: Tensor) -> State:
        return *super().reorder_state(state[:3], indices), *state[3:]

    def decode_step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        source_mask, source_indices, prefix_indices, source_cache, prefix_cache = state
        position, heads, scale = prefix_indices.shape[1], self.config.heads, self.attention_scale
        target = PackedBatch.from_decode_step(tokens, position)
        start = int(prefix_indices[:, -1].max()) + 1 if position else 0
        end = start + len(tokens)
        if end > prefix_cache.shape[2]:  # geometric growth keeps the copying linear
            used_cache = prefix_cache[:, :, :start]
            prefix_cache = used_cache.new_empty(len(self.decoder), 2, 4 * end, self.config.width)
            prefix_cache[:, :, :start] = used_cache
        prefix_indices = torch.cat([prefix_indices, start + target.flat_indices[:, None]], dim=1)
        prefix_mask = target.token_mask.expand_as(prefix_indices)
        attend_to_prefix = IndexedAttention(prefix_indices, prefix_mask, end, heads, scale)
        attend_to_source = IndexedAttention(
            source_indices, source_mask, source_cache.shape[2], heads, scale
        )

        def append_and_attend(index: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            cache = prefix_cache[index, :, :end]
            cache[0, start:], cache[1, start:] = keys, values
            return attend_to_prefix(queries, cache[0], cache[1])

        x = self._embed(target, self.embeddings.target, position + 1)
        for index, layer in enumerate(self.decoder):
            attend = partial(append_and_attend, index)
            x = layer(x, target.dropout, attend, attend_to_source, source_cache[index].unbind())
        next_state = source_mask, source_indices, prefix_indices, source_cache, prefix_cache
        return self.decoder_norm(x), next_state

    def get_attention_weights(self, source: PackedBatch, target: PackedBatch) -> Tensor:
        """Return the last layer's cross-attention weights, averaged over heads."""
        attention, inputs = cast(DecoderLayer, self.decoder[-1]).cross_attention, []
        with attention.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments)):
            self(source, target)
        x, attend_to_source, (keys, _) = inputs[0]
        return attend_to_source.compute_weights(attention.query(attention.norm(x)), keys)

    def compute_positional_encoding(self, length: int) -> Tensor:
        """[L, D]: sin and cos of position / 10000^(2i / D), interleaved."""
        hidden_size, device = self.config.width, self.encoder_norm.weight.device
        frequencies = 10_000 ** (-torch.arange(0, hidden_size, 2, device=device) / hidden_size)
        angles = torch.arange(length, device=device)[:, None] * frequencies
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)

    @torch.no_grad()
    def _initialize_copy_path(self) -> None:
        """Pass the source embeddings to the output layer, where they match their translations."""
        for embedding_weight in self.embeddings.tables:
            embedding_weight.mul_(COPY_EMBEDDING_SCALE)
        for layer in cast(Sequence[DecoderLayer], self.decoder):
            nn.init.eye_(layer.cross_attention.value.weight)
            nn.init.eye_(layer.cross_attention.output.weight).mul_(COPY_GAIN / len(self.decoder))

    def _embed(self, batch: PackedBatch, embedding_weight: Tensor, max_length: int) -> Tensor:
        x = self.compute_positional_encoding(max_length).index_select(0, batch.positions)
        x = x.add(embedding(batch.tokens, embedding_weight), alpha=self.config.width**0.5)
        return batch.dropout(x) if self.config.embedding_dropout else x

    def _encode_key_values(self, source: PackedBatch, layout: HeadLayout) -> list[State]:
        """Run the encoder, and return each decoder layer's keys and values of its output."""
        attend = SentenceAttention(layout, layout, self.attention_scale)
        x = self._embed(source, self.embeddings.source, layout.length)
        for layer in self.encoder:
            x = layer(x, source.dropout, attend)
        x = self.encoder_norm(x)
        layers = cast(Sequence[DecoderLayer], self.decoder)
        return [layer.cross_attention.project_key_values(x) for layer in layers]
