"""Deviations from autocast's choice of precision, for speed."""

import torch
from torch import Tensor, nn


def cast_to_autocast_dtype(x: Tensor) -> Tensor:
    """Cast `x` once; autocast would cast it again for each matrix multiplication that reads it."""
    device_type = x.device.type
    if not torch.is_autocast_enabled(device_type):
        return x
    return x.to(torch.get_autocast_dtype(device_type))


class LayerNorm(nn.LayerNorm):
    """`nn.LayerNorm` with its output in the autocast dtype, since linear layers follow it."""

    def forward(self, x: Tensor) -> Tensor:
        return cast_to_autocast_dtype(super().forward(x))


def disable_cpu_autocast() -> torch.autocast:
    """For small matrices of varying shapes: in bfloat16, a CPU compiles a kernel for each shape."""
    return torch.autocast("cpu", enabled=False)
