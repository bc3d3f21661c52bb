"""The Transformer of the pretrained families, on unpadded tokens. Tensor shapes: interface.py.

The attribute names are those of `models/transformer.py`, so that one export serves both.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from dragoman.models.interface import Embeddings, Model, PackedBatch, State
from dragoman.models.pretrained.network_config import NetworkConfig
from dragoman.text.tokenizer import PAD_ID

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu_,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}
M2M_POSITION_OFFSET = 2  # fairseq counts positions from the padding index + 1


class UninitializedLinear(nn.Linear):
    def reset_parameters(self) -> None:
        """The weights are always loaded."""


def build_linear(config: NetworkConfig, input_size: int, output_size: int) -> nn.Linear:
    return UninitializedLinear(input_size, output_size, bias=config.family != "t5")


def build_norm(config: NetworkConfig) -> nn.Module:
    norm_class = nn.RMSNorm if config.family == "t5" else nn.LayerNorm
    return norm_class(config.width, config.norm_epsilon)


class SubLayer(nn.Module):
    """A residual branch, normalized before it or, in Marian, after the addition."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.norm, self.is_post_norm = build_norm(config), config.family == "marian"

    def normalize_input(self, x: Tensor) -> Tensor:
        return x if self.is_post_norm else self.norm(x)

    def add_residual(self, x: Tensor, output: Tensor, batch: PackedBatch) -> Tensor:
        x = x + batch.dropout(output)
        return self.norm(x) if self.is_post_norm else x


class Attention(SubLayer):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        self.head_count, inner_size = config.heads, config.heads * config.head_size
        self.query, self.key, self.value = (
            build_linear(config, config.width, inner_size) for _ in range(3)
        )
        self.output = build_linear(config, inner_size, config.width)

    def split_heads(self, x: Tensor, batch: PackedBatch) -> Tensor:
        """[N, H * d] -> [B, H, L, d]"""
        return batch.pad(x).unflatten(-1, (self.head_count, -1)).transpose(1, 2)

    def project_key_values(self, x: Tensor, batch: PackedBatch) -> State:
        return self.split_heads(self.key(x), batch), self.split_heads(self.value(x), batch)

    def forward(
        self, x: Tensor, batch: PackedBatch, bias: Tensor, cache: State, is_self_attention: bool
    ) -> tuple[Tensor, State]:
        """Attend to the keys and values in `cache`, to which self-attention appends those of `x`.

        `bias` is added to the scores, and broadcasts to [B, H, T, S].
        """
        normalized = self.normalize_input(x)
        if is_self_attention:
            current = self.project_key_values(normalized, batch)
            pairs = zip(cache, current, strict=False)
            cache = tuple(torch.cat(pair, 2) for pair in pairs) or current
        queries = self.split_heads(self.query(normalized), batch)
        (keys, values), bias = cache, bias.to(queries.dtype)
        context = functional.scaled_dot_product_attention(queries, keys, values, bias)
        output = self.output(batch.unpad(context.transpose(1, 2).flatten(2)))
        return self.add_residual(x, output, batch), cache


class FeedForward(SubLayer):
    def __init__(self, config: NetworkConfig, inner_size: int) -> None:
        super().__init__(config)
        self.activation = ACTIVATIONS[config.activation]
        self.expand = build_linear(config, config.width, inner_size)
        self.gated = build_linear(config, config.width, inner_size) if config.gated else None
        self.output = build_linear(config, inner_size, config.width)

    def forward(self, x: Tensor, batch: PackedBatch) -> Tensor:
        normalized = self.normalize_input(x)
        hidden = self.activation(self.expand(normalized))
        if self.gated is not None:
            hidden = hidden * self.gated(normalized)
        return self.add_residual(x, self.output(hidden), batch)


class Layer(nn.Module):
    def __init__(self, config: NetworkConfig, is_decoder: bool) -> None:
        super().__init__()
        self.attention = Attention(config)
        if is_decoder:
            self.cross_attention = Attention(config)
        inner_size = config.decoder_feed_forward if is_decoder else config.encoder_feed_forward
        self.feed_forward = FeedForward(config, inner_size)


class RelativeBias(nn.Module):
    """T5's attention bias: one value for each head and logarithmic bucket of the distance."""

    def __init__(self, config: NetworkConfig, is_causal: bool) -> None:
        super().__init__()
        assert config.relative_buckets and config.relative_max_distance
        self.weight = nn.Parameter(torch.empty(config.relative_buckets, config.heads))
        self.max_distance, self.is_causal = config.relative_max_distance, is_causal

    def forward(self, offsets: Tensor) -> Tensor:
        """[T, S] of key position − query position -> [H, T, S]"""
        bucket_count = len(self.weight) // (1 if self.is_causal else 2)
        distances, exact_count = offsets.abs(), bucket_count // 2
        fractions = (distances.clamp(min=1) / exact_count).log() / math.log(
            self.max_distance / exact_count
        )
        far_buckets = exact_count + (fractions * (bucket_count - exact_count)).long()
        buckets = distances.where(distances < exact_count, far_buckets.clamp(max=bucket_count - 1))
        if not self.is_causal:
            buckets = buckets + (offsets > 0) * bucket_count
        return self.weight[buckets].permute(2, 0, 1)


class SharedEmbeddings(Embeddings):
    """One input matrix for both sides, which is also the output matrix if `tied`."""

    def __init__(self, config: NetworkConfig, vocabulary_size: int) -> None:
        super().__init__([vocabulary_size] * (2 - config.tied), config.width, True, config.width)

    @property
    def target(self) -> Tensor:
        return self.source

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, self.source)


class PretrainedNetwork(Model):
    length_jitter = 0.3

    def __init__(self, config: NetworkConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.embeddings = SharedEmbeddings(config, vocabulary_size)
        self.encoder = nn.ModuleList(Layer(config, False) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(Layer(config, True) for _ in range(config.decoder_layers))
        is_marian, is_t5 = config.family == "marian", config.family == "t5"
        self.encoder_norm, self.decoder_norm = (
            nn.Identity() if is_marian else build_norm(config) for _ in range(2)
        )
        self.encoder_bias = RelativeBias(config, is_causal=False) if is_t5 else None
        self.decoder_bias = RelativeBias(config, is_causal=True) if is_t5 else None
        self.output_bias = nn.Parameter(torch.empty(vocabulary_size)) if is_marian else None

    def forward(self, source: PackedBatch, target: PackedBatch) -> Tensor:
        return self._decode(target, self.encode(source))[0]

    def encode(self, source: PackedBatch) -> State:
        """Return the source's padding bias, then each decoder layer's cache of four tensors."""
        padding_bias = torch.where(source.token_mask, 0.0, -torch.inf)[:, None, None]
        x, bias = self._embed(source, source.token_mask.shape[1]), padding_bias
        if self.encoder_bias:
            bias = bias + self.encoder_bias(_compute_offsets(source, past_length=0))
        for layer in cast(list[Layer], self.encoder):
            x = layer.feed_forward(layer.attention(x, source, bias, (), True)[0], source)
        x = self.encoder_norm(x)
        state: State = (padding_bias,)
        for layer in cast(list[Layer], self.decoder):
            keys, values = layer.cross_attention.project_key_values(x, source)
            state += (keys[:, :, :0], values[:, :, :0], keys, values)
        if self.config.family == "m2m_100":
            _, state = self.decode_step(source.tokens.new_full((len(padding_bias),), PAD_ID), state)
        return state

    def decode_step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        return self._decode(PackedBatch.from_decode_step(tokens, position=0), state)

    def get_attention_weights(self, source: PackedBatch, target: PackedBatch) -> Tensor:
        """Return the last layer's cross-attention weights, averaged over heads."""
        attention, inputs = cast(Layer, self.decoder[-1]).cross_attention, []
        with attention.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments)):
            self(source, target)
        x, _, padding_bias, (keys, _), _ = inputs[-1]
        queries = attention.split_heads(attention.query(attention.normalize_input(x)), target)
        scores = queries @ keys.mT * self.config.head_size**-0.5 + padding_bias
        return scores.softmax(-1).mean(1)

    def compute_positional_encoding(self, length: int) -> Tensor:
        """[L, D]: all sines, then all cosines."""
        is_m2m, half_width = self.config.family == "m2m_100", self.config.width // 2
        device = next(self.parameters()).device
        frequencies = 10_000 ** (-torch.arange(half_width, device=device) / (half_width - is_m2m))
        positions = torch.arange(length, device=device) + is_m2m * M2M_POSITION_OFFSET
        angles = positions[:, None] * frequencies
        return torch.cat([angles.sin(), angles.cos()], dim=1)

    def _embed(self, batch: PackedBatch, total_length: int) -> Tensor:
        """`batch` holds the last positions of sequences that are padded to `total_length`."""
        x = self.embeddings(batch.tokens) * self.config.embedding_scale
        if self.config.family != "t5":
            past_length = total_length - batch.token_mask.shape[1]
            x = x + self.compute_positional_encoding(total_length)[past_length + batch.positions]
        return batch.dropout(x)

    def _decode(self, target: PackedBatch, state: State) -> tuple[Tensor, State]:
        padding_bias, past_length = state[0], state[1].shape[2]
        offsets = _compute_offsets(target, past_length)
        bias = torch.where(offsets <= 0, 0.0, -torch.inf)[None, None]
        if self.decoder_bias:
            bias = bias + self.decoder_bias(offsets)
        x, next_state = self._embed(target, offsets.shape[1]), state[:1]
        for index, layer in enumerate(cast(list[Layer], self.decoder)):
            cache = state[4 * index + 1 : 4 * index + 5]
            x, target_cache = layer.attention(x, target, bias, cache[:2] * bool(past_length), True)
            x, _ = layer.cross_attention(x, target, padding_bias, cache[2:], False)
            x = layer.feed_forward(x, target)
            next_state += (*target_cache, *cache[2:])
        return self.decoder_norm(x), next_state


def _compute_offsets(batch: PackedBatch, past_length: int) -> Tensor:
    """[L, past_length + L]: each key's position minus each query's."""
    positions = torch.arange(past_length + batch.token_mask.shape[1], device=batch.tokens.device)
    return positions - positions[past_length:, None]
