"""Selection of the torch device."""

from typing import Literal

import torch

from dragoman.runtime.errors import DragomanError

DeviceName = Literal["auto", "cpu", "cuda"]


def select_device(name: DeviceName, index: int = 0) -> torch.device:
    """Return GPU `index`, or the CPU if `name` is "cpu", or "auto" without a usable GPU."""
    if name == "cpu":
        return torch.device("cpu")
    gpu_count = count_usable_gpus()
    if name == "auto" and gpu_count == 0:
        return torch.device("cpu")
    if index >= gpu_count:
        raise DragomanError(f"device cuda:{index} is requested, but torch can use {gpu_count} GPUs")
    return torch.device("cuda", index)


def count_usable_gpus() -> int:
    """Return `torch.cuda.device_count()`, or 0 if torch cannot run kernels on the GPUs."""
    # device_count also counts GPUs whose driver is too old for this build of torch.
    if not torch.cuda.is_available():
        return 0
    # A build has no kernels for GPUs below the lowest compute capability that it was compiled for.
    major, minor = torch.cuda.get_device_capability(0)
    compiled_capabilities = [
        int(name.removeprefix("sm_").rstrip("af"))
        for name in torch.cuda.get_arch_list()
        if name.startswith("sm_")
    ]
    is_supported = 10 * major + minor >= min(compiled_capabilities, default=0)
    return torch.cuda.device_count() if is_supported else 0
