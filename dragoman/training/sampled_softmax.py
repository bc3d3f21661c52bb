"""A softmax over a sample of the vocabulary (Jean et al., 2015).

The output layer is up to two thirds of a small model's computation, mostly for tokens
that are absent from the batch. An importance-weighted sample of those approximates all of them.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dragoman.models.interface import Embeddings

SAMPLE_SIZE_MULTIPLE = 128  # limits the number of distinct matrix shapes


@dataclass(frozen=True)
class SampledVocabulary:
    """The C tokens that one step's softmax is computed over."""

    tokens: Tensor  # [C], sorted
    log_weights: Tensor  # [C], the log of the inverse sampling probability

    def slice_output_layer(
        self, embeddings: Embeddings, bias: Tensor | None, labels: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the weight [C, D] and bias [C] of the sample, and `labels` as indices into it."""
        bias = self.log_weights if bias is None else self.log_weights + bias[self.tokens]
        weight = embeddings.get_output_rows(self.tokens)
        return weight, bias, torch.searchsorted(self.tokens, labels)


def sample_vocabulary(
    labels: NDArray[np.int32],
    vocabulary_size: int,
    fraction: float,
    seed: tuple[int, ...],
    device: torch.device,
) -> SampledVocabulary:
    """Select all of `labels`, and at least `fraction` of the other tokens."""
    is_label = np.zeros(vocabulary_size, bool)
    is_label[labels] = True
    negatives, label_count = np.flatnonzero(~is_label), int(is_label.sum())
    min_size = label_count + fraction * len(negatives)
    sample_size = SAMPLE_SIZE_MULTIPLE * math.ceil(min_size / SAMPLE_SIZE_MULTIPLE)
    sampled = np.random.default_rng(seed).permutation(negatives)[: sample_size - label_count]
    tokens = np.sort(np.append(np.flatnonzero(is_label), sampled))
    weights = np.where(is_label[tokens], 1, len(negatives) / max(1, len(sampled)))
    log_weights = np.log(weights, dtype=np.float32)
    tensors = (torch.from_numpy(array) for array in (tokens, log_weights))
    return SampledVocabulary(*(tensor.to(device, non_blocking=True) for tensor in tensors))
