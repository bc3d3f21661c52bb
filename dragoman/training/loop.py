"""The training loop, for every neural architecture and any number of processes."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from dragoman.models.interface import Model, NeuralArchitecture
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.thread_pool import Map, create_thread_pool
from dragoman.text.token_arrays import IndexArray, TokenPairs
from dragoman.training.augmentation import Augmentation
from dragoman.training.batches import Batch, build_batch, sample_epoch_batches
from dragoman.training.checkpoint import TrainableState, load_checkpoint, save_checkpoint
from dragoman.training.config import TrainConfig
from dragoman.training.distributed import DistributedContext
from dragoman.training.loss import compute_validation_metrics
from dragoman.training.optimizers import OptimizerConfig
from dragoman.training.sampled_softmax import sample_vocabulary
from dragoman.training.train_step import TrainStep

LOG_INTERVAL_STEPS = 20  # reading the loss synchronizes the host with the GPU
VALIDATION_BATCH_TOKENS = 2000
# The last steps use unaugmented pairs and the full softmax, as decoding does.
FINAL_UNAUGMENTED_FRACTION = 0.1


class Callback(Protocol):
    def on_step_end(self, step: int, total_steps: int, /) -> None: ...

    def on_metrics(self, step: int, metrics: dict[str, float], /) -> None: ...


@runtime_checkable
class TrainerCallback(Callback, Protocol):
    """A callback that also reads the trainer's model or data."""

    def on_train_start(self, trainer: "Trainer", /) -> None: ...


@dataclass
class TrainState:
    """The progress of a run. It has no generator state: each step is seeded from its number."""

    step: int = 0
    seconds: float = 0.0
    epoch_metrics: list[dict[str, float]] = field(default_factory=list)
    best_state_dict: dict[str, Tensor] = field(default_factory=dict)
    # Of the current epoch.
    loss_sum: Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.float64))
    token_count: int = 0


class Trainer:
    def __init__(
        self,
        model: Model,
        architecture: NeuralArchitecture,
        augmentation: Augmentation,
        train_pairs: TokenPairs,
        validation_pairs: TokenPairs,
        config: TrainConfig,
        optimizer_config: OptimizerConfig,
        context: DistributedContext,
    ) -> None:
        self.model, self.architecture = model.to(context.device).train(), architecture
        self.train_pairs, self.validation_pairs = train_pairs, validation_pairs
        self.augmentation, self.config, self.context = augmentation, config, context
        self.steps_per_epoch = len(self.sample_batches(epoch=0))
        self.total_steps = self.steps_per_epoch * config.epochs
        microbatch_tokens = len(train_pairs.target.ids) / self.steps_per_epoch / config.accumulate
        self.worker_count = context.get_worker_count(microbatch_tokens)
        if self.worker_count > 1 and self._uses_global_generator():
            self.worker_count = 1  # threads would draw from it in a nondeterministic order
        self.train_step = TrainStep(
            model,
            architecture,
            config,
            optimizer_config,
            self.total_steps,
            self.worker_count,
            context,
        )
        self.state, self.trainable_state = TrainState(), TrainableState(model)
        self.vocabulary_size = len(model.embeddings.output)

    def run(self, checkpoint_path: Path, callbacks: list[Callback]) -> TrainState:
        """Train to the last step, resuming from `checkpoint_path` if it exists."""
        self._restore_checkpoint(checkpoint_path)
        for callback in callbacks:
            if isinstance(callback, TrainerCallback):
                callback.on_train_start(self)
        with create_thread_pool(self.worker_count) as parallel_map:
            self._train_epochs(checkpoint_path, callbacks, parallel_map)
        return self.state

    def sample_batches(self, epoch: int) -> list[IndexArray]:
        config, jitter = self.config, self.model.length_jitter
        return sample_epoch_batches(
            self.train_pairs, config.batch_size, config.batch_unit, (config.seed, epoch), jitter
        )

    def _train_epochs(
        self, checkpoint_path: Path, callbacks: list[Callback], parallel_map: Map
    ) -> None:
        state, last_save_time = self.state, time.monotonic()
        for epoch in range(state.step // self.steps_per_epoch, self.config.epochs):
            for example_indices in self.sample_batches(epoch)[state.step % self.steps_per_epoch :]:
                loss = self._train_batch(self.train_pairs.take(example_indices), parallel_map)
                state.step += 1
                if state.step % LOG_INTERVAL_STEPS == 0:
                    self._log_metrics(callbacks, {"batch_loss": loss.item()})
                if state.step % self.steps_per_epoch == 0:
                    self._log_metrics(callbacks, self._end_epoch(epoch + 1, parallel_map))
                for callback in callbacks:
                    callback.on_step_end(state.step, self.total_steps)
                elapsed = time.monotonic() - last_save_time
                if elapsed > self.config.checkpoint_seconds or state.step == self.total_steps:
                    state.seconds += elapsed
                    last_save_time += elapsed
                    self._save_checkpoint(checkpoint_path)

    def _train_batch(self, pairs: TokenPairs, parallel_map: Map) -> Tensor:
        """Run one optimization step; return this rank's share of the mean loss."""
        config, state = self.config, self.state
        seed, vocabulary = (config.seed, state.step, 1), None
        self.context.seed_generators((*seed, 4))
        if state.step < self.total_steps * (1 - FINAL_UNAUGMENTED_FRACTION):
            pairs = self.augmentation(pairs, (*seed, 2))
            if config.softmax_share < 1:
                vocabulary = sample_vocabulary(
                    pairs.target.ids,
                    self.vocabulary_size,
                    config.softmax_share,
                    (*seed, 3),
                    self.context.device,
                )
        loss_sum = self.train_step(pairs, vocabulary, seed, parallel_map)
        state.loss_sum += self.context.all_reduce_sum(loss_sum)
        state.token_count += len(pairs.target.ids)
        return loss_sum / len(pairs.target.ids)

    def _end_epoch(self, epoch: int, parallel_map: Map) -> dict[str, float]:
        """Validate, record the epoch's metrics, and keep the weights if they are the best."""
        state = self.state
        validation_loss, validation_accuracy = self._validate_model(parallel_map)
        metrics = {
            "train_loss": round(state.loss_sum.item() / state.token_count, 5),
            "validation_loss": round(validation_loss, 5),
            "validation_accuracy": round(validation_accuracy, 5),
        }
        # On small corpora the loss rises while translations still improve; accuracy follows them.
        best_accuracy = max((row["validation_accuracy"] for row in state.epoch_metrics), default=0)
        if self.config.keep == "last" or metrics["validation_accuracy"] >= best_accuracy:
            state.best_state_dict = {
                name: tensor.to("cpu", copy=True)
                for name, tensor in self.trainable_state.state_dict().items()
            }
        state.epoch_metrics.append({"epoch": epoch, "step": state.step, **metrics})
        state.loss_sum.zero_()
        state.token_count = 0
        return {"epoch": epoch, **metrics}

    def _validate_model(self, parallel_map: Map) -> list[float]:
        """Return the loss and the accuracy per validation token."""
        context, pairs = self.context, self.validation_pairs

        def validate_batch(indices: IndexArray) -> Tensor:
            return compute_validation_metrics(self.model, self._build_batch(pairs, indices))

        batches = sample_epoch_batches(pairs, VALIDATION_BATCH_TOKENS, "tokens", (0,))
        zeros = torch.zeros(2, dtype=torch.float64, device=context.device)
        self.model.eval()
        sums = sum(parallel_map(validate_batch, batches[context.rank :: context.world_size]), zeros)
        self.model.train()
        return (context.all_reduce_sum(sums) / len(pairs.target.ids)).tolist()

    def _build_batch(self, pairs: TokenPairs, indices: IndexArray) -> Batch:
        return build_batch(pairs, indices, self.architecture.special_ids, self.context.device)

    @torch.no_grad()
    def _uses_global_generator(self) -> bool:
        """Return whether the forward pass draws from torch's generator, as `nn.Dropout` does."""
        batch = self._build_batch(self.train_pairs, np.arange(min(2, len(self.train_pairs))))
        generator_state = torch.get_rng_state()
        self.model(batch.source, batch.target)
        return not torch.equal(generator_state, torch.get_rng_state())

    def _log_metrics(self, callbacks: list[Callback], metrics: dict[str, float]) -> None:
        self._validate_loss(sum(metrics.values()))
        for callback in callbacks:
            callback.on_metrics(self.state.step, metrics)

    def _validate_loss(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise DragomanError(
                f"the loss is NaN or infinite at step {self.state.step}; lower "
                "optimiser.learning_rate and optimiser.muon_learning_rate"
            )

    def _get_stateful_objects(self) -> list[Any]:
        step = self.train_step
        return [self.trainable_state, step.scaler, *step.lr_schedulers, *step.optimizers]

    def _save_checkpoint(self, path: Path) -> None:
        self._validate_loss(self.state.loss_sum.item())
        if self.context.local_rank == 0:
            state_dicts = [stateful.state_dict() for stateful in self._get_stateful_objects()]
            save_checkpoint(path, {"state_dicts": state_dicts, "train_state": vars(self.state)})

    def _restore_checkpoint(self, path: Path) -> None:
        context = self.context
        checkpoint = context.broadcast_object(load_checkpoint(path) if context.rank == 0 else None)
        if checkpoint:
            objects = self._get_stateful_objects()
            for stateful, state_dict in zip(objects, checkpoint["state_dicts"], strict=True):
                stateful.load_state_dict(state_dict)
            self.state = TrainState(**checkpoint["train_state"])
            if context.local_rank == 0:
                print(f"resuming after step {self.state.step} of {self.total_steps}", flush=True)
        self.state.loss_sum = self.state.loss_sum.to(context.device)
