"""Optimizers and learning rate schedulers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

from dragoman.models.interface import Model
from dragoman.runtime.config import Config, Fraction

MUON_MOMENTUM = 0.9
# For each iteration, (a, b, c) of the polynomial ax + bx³ + cx⁵ of each singular value x.
NEWTON_SCHULZ_COEFFICIENTS = (
    (4.0848, -6.8946, 2.9270),
    (3.7418, -5.5913, 2.3037),
    (2.8366, -3.0525, 1.2012),
)
DECAY_FRACTION = 0.7  # of the steps, over which the trapezoid schedule decays to 0


class OptimizerConfig(Config):
    kind: Literal["muon", "adam"]
    learning_rate: PositiveFloat
    muon_learning_rate: PositiveFloat
    betas: list[Fraction] = Field(min_length=2, max_length=2)
    epsilon: PositiveFloat
    weight_decay: NonNegativeFloat
    clip_norm: PositiveFloat | None
    schedule: Literal["trapezoid", "one-cycle", "constant"]
    warmup: Fraction


def orthogonalize_matrices(x: Tensor) -> Tensor:
    """Move the singular values of each matrix in x [count, rows, columns] close to 1."""
    is_tall = x.shape[1] > x.shape[2]  # the Gram matrix is that of the shorter side
    gram = x.mT @ x if is_tall else x @ x.mT
    # The square root of the Gram matrix's norm is a tight bound on the largest singular value.
    norm = torch.linalg.matrix_norm(gram, keepdim=True).clamp(min=1e-30)
    x, gram = x / norm.sqrt(), gram.div_(norm)
    for iteration, (a, b, c) in enumerate(NEWTON_SCHULZ_COEFFICIENTS):
        if iteration:
            gram = x.mT @ x if is_tall else x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = x.baddbmm(x, polynomial, beta=a) if is_tall else x.baddbmm(polynomial, x, beta=a)
    return x


class Muon(Optimizer):
    """Orthogonalized Nesterov momentum (Jordan et al., 2024).

    `torch.optim.Muon` computes in bfloat16, which most laptop processors only emulate. This one
    computes in `dtype`, and batches the multiplications of all matrices of one shape.
    """

    def __init__(
        self, matrices: Sequence[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        self.dtype = dtype
        matrices_by_shape = defaultdict(list)
        for matrix in matrices:
            matrices_by_shape[matrix.shape].append(matrix)
        groups = [{"params": group} for group in matrices_by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices, learning_rate = group["params"], group["lr"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - MUON_MOMENTUM)
            directions = gradients.lerp_(momentum, MUON_MOMENTUM).to(self.dtype)
            updates = orthogonalize_matrices(directions).float()
            row_count, column_count = matrices[0].shape
            step_size = learning_rate * max(1, row_count / column_count) ** 0.5
            torch._foreach_mul_(matrices, 1 - learning_rate * group["weight_decay"])
            torch._foreach_sub_(matrices, updates.unbind(), alpha=step_size)


def build_optimizers(
    model: Model, config: OptimizerConfig, shard_count: int = 1, bfloat16: bool = False
) -> list[Optimizer]:
    """Return optimizers that together update each trainable parameter of `model` once.

    The weights of linear layers use `config.kind`, and are divided among `shard_count` optimizers
    that can step concurrently. All other parameters use Adam.
    """

    def build_adam(parameters: list[Any]) -> Optimizer:
        betas = config.betas[0], config.betas[1]
        return AdamW(
            parameters, config.learning_rate, betas, config.epsilon, config.weight_decay, fused=True
        )

    def build_muon(parameters: list[Any]) -> Optimizer:
        dtype = torch.bfloat16 if bfloat16 else torch.float32
        return Muon(parameters, config.muon_learning_rate, config.weight_decay, dtype)

    linear_weights = {module.weight for module in model.modules() if isinstance(module, nn.Linear)}
    matrices, vectors, others = [], [], []
    for parameter in get_trainable_parameters(model):
        if parameter in linear_weights:
            matrices.append(parameter)
        elif parameter.dim() <= 1:
            vectors.append(parameter)
        else:
            others.append(parameter)
    matrices.sort(key=lambda matrix: matrix.shape)
    build_shard = build_muon if config.kind == "muon" else build_adam
    shards = (matrices[index::shard_count] for index in range(min(shard_count, len(matrices))))
    return [
        *map(build_shard, shards),
        build_adam([{"params": others}, {"params": vectors, "weight_decay": 0.0}]),
    ]


def get_trainable_parameters(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def build_lr_scheduler(
    optimizer: Optimizer, config: OptimizerConfig, total_steps: int
) -> LRScheduler:
    if config.schedule == "one-cycle":
        return OneCycleLR(
            optimizer,
            max_lr=optimizer.defaults["lr"],
            total_steps=total_steps,
            # OneCycleLR divides by zero if the warmup is exactly one step long.
            pct_start=0.0 if config.warmup * total_steps == 1 else config.warmup,
            div_factor=10,
            cycle_momentum=isinstance(optimizer, AdamW),
        )

    def compute_lr_factor(step: int) -> float:
        warmup_factor = (step + 1) / max(1, config.warmup * total_steps)
        decay_factor = (total_steps - step) / (DECAY_FRACTION * total_steps)
        return min(warmup_factor, 1, decay_factor if config.schedule == "trapezoid" else 1)

    return LambdaLR(optimizer, compute_lr_factor)
