"""Dropout whose mask is a function of the seed, the step and the token's index in the batch.

A token gets the same mask in any process and microbatch, and a resumed run has no generator state
to restore. Each mask is a window into one buffer of Bernoulli samples, which on a CPU is also
several times faster than sampling every element.
"""

import numpy as np
import torch
from torch import Tensor

from dragoman.text.token_arrays import IndexArray

WINDOW_COUNT = 65_537  # a prime, so that multiplication by a smaller number permutes the windows


class TokenDropout:
    def __init__(
        self, rate: float, seed: tuple[int, ...], token_indices: IndexArray, device: torch.device
    ) -> None:
        """`token_indices` [N] are the tokens' indices in the global batch."""
        self.rng = np.random.default_rng(seed)
        keep_mask = self.rng.random(2 * WINDOW_COUNT, np.float32) >= rate
        scales = keep_mask / np.float32(1 - rate)
        self.scales = torch.from_numpy(scales).to(device, non_blocking=True)
        self.token_indices = torch.from_numpy(token_indices).to(device, non_blocking=True)

    def __call__(self, x: Tensor) -> Tensor:
        """[N, D] -> [N, D]"""
        stride, offset = self.rng.integers(1, WINDOW_COUNT, size=2).tolist()
        windows = self.scales.unfold(0, x.shape[1], 1)
        return x * torch.embedding(windows, (self.token_indices * stride + offset) % WINDOW_COUNT)
