"""Multi-head dot-product attention on packed tokens, with the fastest kernel for each device.

Queries are [N, D], keys and values [M, D]; a head has d = D / H columns. Each class computes the
indices that depend only on the batch once, for all layers. Other shapes: see interface.py.
"""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag, scaled_dot_product_attention

from dragoman.models.interface import PackedBatch
from dragoman.models.precision import disable_cpu_autocast

# The first CSR tensor of a process warns that the layout is in beta.
with warnings.catch_warnings(action="ignore"):
    torch.zeros(1, 1, device="cpu").to_sparse_csr()


class HeadLayout:
    """Converts between [N, D] and [B * H, L, d], with one gather in either direction."""

    def __init__(self, batch: PackedBatch, head_count: int) -> None:
        self.head_count, self.token_mask = head_count, batch.token_mask
        self.length = length = batch.token_mask.shape[1]
        heads = torch.arange(head_count, device=batch.tokens.device)
        token_indices = batch.token_mask.flatten().cumsum(0).view(-1, 1, length) - 1
        self.padding_indices = (token_indices * head_count + heads[:, None]).flatten()
        offsets = batch.flat_indices // length * head_count * length + batch.flat_indices % length
        self.packing_indices = (offsets[:, None] + heads * length).flatten()

    def pad(self, x: Tensor) -> Tensor:
        """Padding repeats a sentence's last token."""
        rows = x.reshape(len(self.packing_indices), -1).index_select(0, self.padding_indices)
        return rows.unflatten(0, (-1, self.length))

    def unpad(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2).index_select(0, self.packing_indices)
        return rows.view(-1, self.head_count * x.shape[-1])


class SentenceAttention:
    """softmax(scale Q Kᵀ) V, where each query attends to the keys of its own sentence."""

    def __init__(
        self, queries: HeadLayout, keys: HeadLayout, scale: float, is_causal: bool = False
    ) -> None:
        self.query_layout, self.key_layout, self.scale = queries, keys, scale
        mask = keys.token_mask[:, None, None]
        self.mask = mask.expand(-1, -1, queries.length, -1).tril() if is_causal else mask
        # Scores are stored transposed, [B * H, S, T]: a softmax over the short last dimension
        # would leave most SIMD lanes unused.
        bias = torch.where(self.mask.mT, 0.0, -torch.inf)
        self.bias = bias.expand(-1, keys.head_count, -1, queries.length).flatten(0, 1)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Return the context vectors, [N, D]."""
        if queries.is_cuda:
            return self.apply_fused_kernel(queries, keys, values)
        with disable_cpu_autocast():
            inputs = map(_upcast, (queries, keys, values))
            return _CpuAttention.apply(*inputs, self).to(queries.dtype)

    def apply_fused_kernel(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """At the length of sentences, this kernel is three times slower on a CPU."""
        padded = self.query_layout.pad(queries), *map(self.key_layout.pad, (keys, values))
        queries, keys, values = (x.unflatten(0, (len(self.mask), -1)) for x in padded)
        context = scaled_dot_product_attention(queries, keys, values, self.mask, scale=self.scale)
        return self.query_layout.unpad(context)

    def compute_weights(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Return the attention weights, averaged over heads, [B, T, S]."""
        padded = self.query_layout.pad(queries), self.key_layout.pad(keys)
        return self.compute_head_weights(*padded).unflatten(0, (len(self.mask), -1)).mean(1).mT

    def compute_head_weights(self, padded_queries: Tensor, padded_keys: Tensor) -> Tensor:
        """[B * H, S, T]"""
        bias = self.bias.to(padded_keys.dtype)
        return bias.baddbmm(padded_keys, padded_queries.mT, alpha=self.scale).softmax(1)


class _CpuAttention(torch.autograd.Function):
    """Autograd would scatter each gather's gradient, and copy each transposed one."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, attention: SentenceAttention
    ) -> Tensor:
        queries = attention.query_layout.pad(queries)
        keys, values = map(attention.key_layout.pad, (keys, values))
        weights = attention.compute_head_weights(queries, keys)
        ctx.attention = attention
        ctx.save_for_backward(queries, keys, values, weights)
        return attention.query_layout.unpad(weights.mT.bmm(values))

    @staticmethod
    def backward(ctx: Any, *context_gradients: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values, weights = ctx.saved_tensors
        query_layout, key_layout = ctx.attention.query_layout, ctx.attention.key_layout
        gradient = query_layout.pad(context_gradients[0])
        token_mask = query_layout.token_mask[:, None, :, None]
        gradient.unflatten(0, (len(token_mask), -1)).mul_(token_mask.to(gradient.dtype))
        score_gradient = torch._softmax_backward_data(
            values.bmm(gradient.mT), weights, 1, weights.dtype
        ).mul_(ctx.attention.scale)
        return (
            query_layout.unpad(score_gradient.mT.bmm(keys)),
            key_layout.unpad(score_gradient.bmm(queries)),
            key_layout.unpad(weights.bmm(gradient)),
            None,
        )


class IndexedAttention:
    """softmax(scale Q Kᵀ) V for a decoding step, where each query has the indices of its keys.

    Hypotheses thus share keys and values, and beam search reorders only the indices.
    """

    def __init__(
        self, key_indices: Tensor, key_mask: Tensor, key_count: int, head_count: int, scale: float
    ) -> None:
        """`key_indices` [N, L] ascend in each row, below `key_count`; `key_mask` is [N, L]."""
        self.key_indices, self.key_mask = key_indices, key_mask
        self.head_count, self.scale = head_count, scale
        if key_indices.is_cuda:
            return
        row_count, length = len(key_indices) * head_count, key_indices.shape[1]
        self.columns = key_indices[:, None] * head_count + torch.arange(head_count)[:, None]
        self.bias = torch.sparse_csr_tensor(
            torch.arange(0, (row_count + 1) * length, length),
            self.columns.flatten(),
            torch.where(key_mask, 0.0, -torch.inf).repeat(1, head_count).flatten(),
            (row_count, key_count * head_count),
            check_invariants=False,
        )

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Return the context vectors, [N, D]."""
        if queries.is_cuda:
            return self.apply_fused_kernel(queries, keys, values)
        head_size = queries.shape[1] // self.head_count
        query_rows, keys, values = (_upcast(x).view(-1, head_size) for x in (queries, keys, values))
        bias = self.bias.to(keys.dtype)
        scores = torch.sparse.sampled_addmm(bias, query_rows, keys.T, alpha=self.scale)
        weights = scores.values().view(len(query_rows), -1).softmax(1)
        columns = self.columns.flatten(0, 1)
        return embedding_bag(columns, values, mode="sum", per_sample_weights=weights).view_as(
            queries
        )

    def apply_fused_kernel(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        padded = queries[:, None], *(embedding(self.key_indices, x) for x in (keys, values))
        queries, keys, values = (
            x.unflatten(2, (self.head_count, -1)).transpose(1, 2) for x in padded
        )
        mask = self.key_mask[:, None, None]
        context = scaled_dot_product_attention(queries, keys, values, mask, scale=self.scale)
        return context.flatten(1)


def _upcast(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))
