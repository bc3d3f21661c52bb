"""One optimization step on one global batch, with any number of worker threads and processes."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from dragoman.models.interface import Model, NeuralArchitecture
from dragoman.runtime.thread_pool import Map
from dragoman.text.token_arrays import IndexArray, TokenPairs
from dragoman.training.batches import Batch, build_batch, split_into_microbatches
from dragoman.training.config import TrainConfig
from dragoman.training.distributed import DistributedContext
from dragoman.training.loss import ModelWithLoss
from dragoman.training.optimizers import (
    OptimizerConfig,
    build_lr_scheduler,
    build_optimizers,
    get_trainable_parameters,
)
from dragoman.training.sampled_softmax import SampledVocabulary


class OptimizerGroup:
    """Several optimizers as one, so that GradScaler skips all of them after an overflow."""

    def __init__(self, optimizers: list[Optimizer]) -> None:
        self.optimizers = optimizers

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def step(self, parallel_map: Map) -> None:
        list(parallel_map(lambda optimizer: optimizer.step(), self.optimizers))


class TrainStep:
    def __init__(
        self,
        model: Model,
        architecture: NeuralArchitecture,
        config: TrainConfig,
        optimizer_config: OptimizerConfig,
        total_steps: int,
        worker_count: int,
        context: DistributedContext,
    ) -> None:
        self.architecture, self.context = architecture, context
        self.parameters = get_trainable_parameters(model)
        self.max_gradient_norm = optimizer_config.clip_norm
        self.microbatch_count = context.world_size * config.accumulate * worker_count
        self.model_with_loss = ModelWithLoss(model, config.label_smoothing)
        self.optimizers = build_optimizers(
            model, optimizer_config, worker_count, bfloat16=context.precision == torch.bfloat16
        )
        self.lr_schedulers = [
            build_lr_scheduler(optimizer, optimizer_config, total_steps)
            for optimizer in self.optimizers
        ]
        self.scaler = torch.amp.GradScaler(
            context.device.type, enabled=context.precision == torch.float16
        )
        # The scaler skips the first steps by design, while it searches for a scale.
        warnings.filterwarnings("ignore", r"Detected call of `lr_scheduler\.step\(\)` before")
        if context.world_size > 1:
            # This option also stops DDP from rebuilding its buckets after the first step,
            # which would make a resumed run sum the gradients in another order.
            self.ddp_model = DistributedDataParallel(
                self.model_with_loss, find_unused_parameters=True
            )

    def __call__(
        self,
        pairs: TokenPairs,
        vocabulary: SampledVocabulary | None,
        seed: tuple[int, ...],
        parallel_map: Map,
    ) -> Tensor:
        """Update the parameters from the global batch `pairs`; return this rank's summed loss."""
        loss_sum = self._accumulate_gradients(pairs, vocabulary, seed, parallel_map)
        self._update_parameters(parallel_map)
        return loss_sum

    def compute_gradients(
        self, batch: Batch, loss_weight: float, vocabulary: SampledVocabulary | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the summed loss, and the gradients of `loss_weight` times it, scaled."""
        with self.context.create_autocast():
            loss = self.model_with_loss(batch, vocabulary)
        gradients = torch.autograd.grad(
            self.scaler.scale(loss * loss_weight), self.parameters, materialize_grads=True
        )
        # Fused Adam assumes that a gradient has the memory layout of its parameter.
        return loss.detach(), [gradient.contiguous() for gradient in gradients]

    def _accumulate_gradients(
        self,
        pairs: TokenPairs,
        vocabulary: SampledVocabulary | None,
        seed: tuple[int, ...],
        parallel_map: Map,
    ) -> Tensor:
        context, architecture = self.context, self.architecture
        microbatches = split_into_microbatches(pairs, self.microbatch_count)
        # DDP averages the gradients over ranks, and the mean loss needs their sum.
        loss_weight = context.world_size / len(pairs.target.ids)

        def build_microbatch(indices: IndexArray) -> Batch:
            return build_batch(
                pairs,
                indices,
                architecture.special_ids,
                context.device,
                architecture.dropout,
                seed,
                context.token_multiple,
            )

        def process_microbatch(indices: IndexArray) -> tuple[Tensor, list[Tensor]]:
            return self.compute_gradients(build_microbatch(indices), loss_weight, vocabulary)

        rank_microbatches = microbatches[context.rank :: context.world_size]
        # With several ranks, the last microbatch goes through DDP, which reduces the gradients.
        local_microbatches = rank_microbatches[: -1 if context.world_size > 1 else None]
        loss_sum = torch.zeros((), device=context.device)
        gradient_sums: list[Tensor] = []  # stays empty if the only microbatch goes through DDP
        # The results arrive in order, so the sum does not depend on which thread finishes first.
        for loss, gradients in parallel_map(process_microbatch, local_microbatches):
            loss_sum += loss
            if gradient_sums:
                torch._foreach_add_(gradient_sums, gradients)
            else:
                gradient_sums = gradients
        for parameter, gradient in zip(self.parameters, gradient_sums, strict=False):
            parameter.grad = gradient
        if context.world_size > 1:
            # A rank without examples must still take part in the all-reduce, with zero loss.
            indices = rank_microbatches[-1] if rank_microbatches else microbatches[0][:1]
            with context.create_autocast():
                loss = self.ddp_model(build_microbatch(indices), vocabulary)
            loss = loss * bool(rank_microbatches)
            self.scaler.scale(loss * loss_weight).backward()
            loss_sum += loss.detach()
        return loss_sum

    def _update_parameters(self, parallel_map: Map) -> None:
        optimizer_group: Any = OptimizerGroup(self.optimizers)
        if self.max_gradient_norm:
            self.scaler.unscale_(optimizer_group)
            torch.nn.utils.clip_grad_norm_(self.parameters, self.max_gradient_norm, foreach=True)
        self.scaler.step(optimizer_group, parallel_map)
        self.scaler.update()
        for lr_scheduler in self.lr_schedulers:
            lr_scheduler.step()
        for parameter in self.parameters:
            parameter.grad = None
