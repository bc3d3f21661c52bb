"""Assignment of examples to batches, and construction of a batch's tensors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dragoman.models.architecture import SpecialIds
from dragoman.models.interface import Dropout, PackedBatch, skip_dropout
from dragoman.text.token_arrays import IndexArray, TokenPairs
from dragoman.training.dropout import TokenDropout

BatchUnit = Literal["tokens", "sentences"]


@dataclass(frozen=True)
class Batch:
    source: PackedBatch  # w1..wn EOS
    target: PackedBatch  # BOS t1..tm
    labels: Tensor  # t1..tm EOS; target tokens after the last label are padding


def sample_epoch_batches(
    pairs: TokenPairs, batch_size: int, unit: BatchUnit, seed: tuple[int, ...], jitter: float = 0.0
) -> list[IndexArray]:
    """Return the example indices of each batch. The batch count does not depend on `seed`.

    A batch of tokens counts each pair's longer side, and holds pairs whose lengths are equal
    within a factor of about 1 ± `jitter`. A batch of sentences is a uniform sample.
    """
    rng = np.random.default_rng(seed)
    indices = rng.permutation(len(pairs))
    if unit == "sentences":
        return np.split(indices, range(batch_size, len(indices), batch_size))
    lengths = np.maximum(pairs.source.lengths, pairs.target.lengths)
    sort_keys = lengths[indices] * rng.lognormal(0, jitter, len(indices))
    indices = indices[np.argsort(sort_keys, kind="stable")]
    batches = _partition_by_weight(indices, lengths[indices], -(-lengths.sum() // batch_size))
    return [batches[index] for index in rng.permutation(len(batches))]


def split_into_microbatches(pairs: TokenPairs, max_count: int) -> list[IndexArray]:
    """Return the example indices of microbatches with similar token counts, sorted by length."""
    lengths = pairs.source.lengths + pairs.target.lengths
    indices = np.argsort(lengths, kind="stable")
    return _partition_by_weight(indices, lengths[indices], max_count)


def _partition_by_weight(
    indices: IndexArray, weights: IndexArray, max_count: int
) -> list[IndexArray]:
    """Split `indices` into at most `max_count` non-empty ranges of about equal weight."""
    count = min(max_count, len(indices))
    min_offsets = np.arange(1, count)
    offsets = np.searchsorted(weights.cumsum() - weights / 2, min_offsets * weights.sum() / count)
    surplus = np.maximum.accumulate(offsets - min_offsets).clip(0, len(indices) - count)
    return np.split(indices, min_offsets + surplus)


def build_batch(
    pairs: TokenPairs,
    example_indices: IndexArray,
    special_ids: SpecialIds,
    device: torch.device,
    dropout_rate: float = 0.0,
    seed: tuple[int, ...] = (),
    token_multiple: int = 1,
) -> Batch:
    """Padding sequences are appended to make each side's token count a `token_multiple`."""
    source_indices, source_lengths = pairs.source.get_token_indices(example_indices)
    target_indices, target_lengths = pairs.target.get_token_indices(example_indices)
    # Enough padding sequences for none to be longer than the longest sentence of either side.
    max_length = min(source_lengths.max(), target_lengths.max())
    padding_sequence_count = -(-(token_multiple - 1) // max(1, max_length - 1))

    def pack_side(
        side: int, tokens: np.ndarray, token_indices: IndexArray, lengths: IndexArray
    ) -> PackedBatch:
        count = padding_sequence_count + -(len(tokens) + padding_sequence_count) % token_multiple
        tokens = np.pad(tokens, (0, count), constant_values=special_ids.pad)
        lengths = np.append(lengths, np.bincount(np.arange(count) % max(1, padding_sequence_count)))
        dropout: Dropout = skip_dropout
        if dropout_rate:
            token_indices = np.pad(token_indices, (0, count))
            dropout = TokenDropout(dropout_rate, (*seed, side), token_indices, device)
        return PackedBatch.from_arrays(tokens, lengths, device, dropout)

    labels = pairs.target.ids[target_indices].astype(np.int64)
    # After the shift, each EOS is at the start of the next sentence, where BOS belongs.
    decoder_input = np.roll(np.where(labels == special_ids.eos, special_ids.bos, labels), 1)
    return Batch(
        pack_side(0, pairs.source.ids[source_indices], source_indices, source_lengths),
        pack_side(1, decoder_input, target_indices, target_lengths),
        torch.from_numpy(labels).to(device, non_blocking=True),
    )
