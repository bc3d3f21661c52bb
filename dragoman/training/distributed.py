"""The device and precision of a training process, and its rank among the other processes."""

import ctypes
import os
import platform
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, Self

import numpy as np
import psutil
import torch
import torch.distributed as distributed
from pydantic import Field, PositiveInt, ValidationInfo, field_validator

from dragoman.runtime.config import Config
from dragoman.runtime.cpu import get_default_thread_count
from dragoman.runtime.devices import DeviceName, select_device
from dragoman.runtime.thread_pool import get_worker_count

PEER_TIMEOUT = timedelta(minutes=10)
MIN_TOKENS_PER_WORKER = 250  # with fewer, the worker threads contend for the GIL
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


class MachineConfig(Config):
    device: DeviceName
    precision: Literal["auto", "float32", "bfloat16", "float16"]
    threads: int | None = Field(gt=0, le=1024)
    processes: int = Field(gt=0, le=256)  # per node
    nodes: PositiveInt
    rendezvous: str | None = Field(pattern=r"^.+:\d+$")

    @field_validator("rendezvous")
    @classmethod
    def _validate_rendezvous(cls, rendezvous: str | None, info: ValidationInfo) -> str | None:
        if rendezvous is None and info.data.get("nodes", 1) > 1:
            raise ValueError("machine.nodes > 1 requires the HOST:PORT of node 0")
        return rendezvous

    @property
    def threads_per_process(self) -> int:
        return self.threads or get_default_thread_count(self.processes)

    @property
    def world_size(self) -> int:
        return self.processes * self.nodes


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    precision: torch.dtype
    rank: int
    local_rank: int
    world_size: int

    @classmethod
    def initialize(cls, config: MachineConfig) -> Self:
        """Configure torch in this process, and join the process group if there is one."""
        rank = local_rank = 0
        if config.world_size > 1:
            rank, local_rank = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])
        device = select_device(config.device, local_rank)
        torch.set_num_threads(config.threads_per_process)
        if device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.cuda.set_device(device)
            torch.use_deterministic_algorithms(True)
        else:
            torch.set_flush_denormal(True)  # denormal probabilities slow multiplications down
            _disable_heap_trimming()
        if config.world_size > 1:
            backend = "nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=PEER_TIMEOUT)
        precision = _select_precision(config.precision, device)
        return cls(device, precision, rank, local_rank, config.world_size)

    def get_worker_count(self, token_count: float) -> int:
        """Return the number of threads among which a batch of `token_count` tokens is split."""
        if self.device.type != "cpu" or self.world_size > 1 or self.precision == torch.float16:
            return 1
        return get_worker_count(int(token_count // MIN_TOKENS_PER_WORKER))

    @property
    def token_multiple(self) -> int:
        """Batches are padded to it, since reduced precision compiles a kernel for each shape."""
        return 1 if self.precision == torch.float32 else 32

    def create_autocast(self) -> torch.autocast:
        enabled = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if enabled else None, enabled)

    def seed_generators(self, seed: tuple[int, ...]) -> None:
        """Seed torch's generators, differently on each rank."""
        value = int(np.random.SeedSequence([*seed, self.rank]).generate_state(1, np.uint64)[0])
        # torch.manual_seed also records a stack trace for each uninitialized backend.
        torch.default_generator.manual_seed(value)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(value)

    def all_reduce_sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Sum `tensor` in place across all ranks and return it."""
        if self.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def broadcast_object(self, value: Any) -> Any:
        """Return the `value` of rank 0."""
        objects = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects)
        return objects[0]

    def get_memory_bytes(self) -> float:
        """Return the size of the GPU's memory, or of this process's fraction of the node's."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory
        return psutil.virtual_memory().total / int(os.environ.get("LOCAL_WORLD_SIZE", 1))

    def describe_numerics(self) -> list[Any]:
        """Return the properties of this context that affect floating-point results."""
        if self.device.type == "cuda":
            hardware = torch.cuda.get_device_name(self.device)
        else:
            hardware = torch.backends.cpu.get_cpu_capability()
        thread_count = torch.get_num_threads()
        return [torch.__version__, hardware, str(self.precision), thread_count, self.world_size]


def _select_precision(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_native else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def _disable_heap_trimming() -> None:
    """Stop glibc from unmapping each step's tensors, which the next step would page-fault in."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
