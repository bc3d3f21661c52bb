"""The `train-MODEL` stages: train one model, in one process or under torchrun."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dragoman.corpus.sentence_hashes import HASHES_FILENAME
from dragoman.models.architecture import parse_architecture
from dragoman.models.model_directory import (
    CARD_FILENAME,
    TOKENIZER_DIRECTORY,
    WEIGHTS_FILENAME,
)
from dragoman.pipeline.fingerprints import get_stage_fingerprint
from dragoman.pipeline.model_stages import CONVERTED_DIRECTORY, list_model_outputs
from dragoman.pipeline.run_metadata import (
    get_checkpoint_lock,
    get_checkpoint_path,
    update_run_metadata,
)
from dragoman.pipeline.runner import (
    CACHE_DIRECTORY,
    HASHES_DIRECTORY,
    METRICS_DIRECTORY,
    MODELS_DIRECTORY,
    PROJECT_DIRECTORY,
    TOKENS_DIRECTORY,
    get_param,
    run_stage,
    write_placeholder_outputs,
)
from dragoman.runtime.cpu import acquire_cpu_locks
from dragoman.runtime.files import compute_sha256, write_lines
from dragoman.tracking.metrics_logger import MlflowLogger
from dragoman.training.config import TrainConfig
from dragoman.training.distributed import DistributedContext, MachineConfig
from dragoman.training.job import TrainingJob
from dragoman.training.launch import exit_on_lost_peer, is_torchrun_worker, launch_workers
from dragoman.training.loop import Callback
from dragoman.training.optimizers import OptimizerConfig
from dragoman.training.progress import ProgressDisplay
from dragoman.training.validation_chrf import ValidationChrf


def run_train_stage(model_name: str) -> None:
    run_stage(lambda: _start_training(model_name), list_model_outputs("train", model_name))


def _start_training(model_name: str) -> None:
    config = MachineConfig.parse(get_param("machine"), "machine")
    if is_torchrun_worker():
        with exit_on_lost_peer():
            return _train_model(model_name, config)
    thread_count = config.threads_per_process * config.processes
    with acquire_cpu_locks(thread_count, CACHE_DIRECTORY / "cores"):
        if config.world_size > 1:
            launch_workers("stages.train", [model_name], config)
        else:
            _train_model(model_name, config)


def _train_model(model_name: str, machine_config: MachineConfig) -> None:
    model_path, architecture_params = MODELS_DIRECTORY / model_name, get_param(model_name)
    is_pretrained = parse_architecture(model_name, architecture_params).is_pretrained
    token_directory = CONVERTED_DIRECTORY if is_pretrained else TOKENS_DIRECTORY
    job = TrainingJob(
        model_name,
        architecture_params,
        TrainConfig.parse(get_param("train"), "train"),
        OptimizerConfig.parse(get_param("optimiser"), "optimiser"),
        token_directory,
    )
    context = DistributedContext.initialize(machine_config)
    key = job.compute_checkpoint_key(context, get_stage_fingerprint(f"train-{model_name}"))
    with ExitStack() as stack:
        callbacks: list[Callback] = []
        if context.local_rank == 0:
            stack.enter_context(get_checkpoint_lock(key))  # parallel jobs may train the same model
            callbacks.append(stack.enter_context(ProgressDisplay(model_name)))
        if context.rank == 0:
            run_name = f"{model_name} {os.environ.get('DVC_EXP_NAME', '')}".strip()
            callbacks.append(stack.enter_context(MlflowLogger(run_name, key, PROJECT_DIRECTORY)))
            callbacks.append(ValidationChrf(token_directory / TOKENIZER_DIRECTORY, [*callbacks]))
        state = job.run(context, get_checkpoint_path(key), model_path, callbacks)
    if context.local_rank == 0:
        # `decode` deletes the checkpoint: only then is DVC certain to have recorded this stage.
        record_trained_model(
            model_name,
            state.epoch_metrics,
            token_directory,
            checkpoint=key,
            train_seconds=state.seconds,
        )


def record_trained_model(
    model_name: str,
    epoch_metrics: list[dict[str, float]],
    token_directory: Path,
    **run_metadata: Any,
) -> None:
    """Write the stage's remaining outputs, once the model directory exists."""
    model_path = MODELS_DIRECTORY / model_name
    weights_checksum = compute_sha256(model_path / WEIGHTS_FILENAME)
    (HASHES_DIRECTORY / model_name).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(
        token_directory / HASHES_FILENAME,
        HASHES_DIRECTORY / model_name / f"{weights_checksum}.hashes",
    )
    _delete_stale_card(model_path / CARD_FILENAME, weights_checksum)
    _write_curve(METRICS_DIRECTORY / "curves" / f"{model_name}.csv", epoch_metrics)
    update_run_metadata(model_path, **run_metadata)


def _delete_stale_card(card_path: Path, weights_checksum: str) -> None:
    """The card is an output of `score`, so DVC leaves it in place when the weights change."""
    if card_path.exists() and weights_checksum not in card_path.read_text(encoding="utf-8"):
        card_path.unlink()


def _write_curve(path: Path, epoch_metrics: list[dict[str, float]]) -> None:
    if not epoch_metrics:  # a statistical model
        return write_placeholder_outputs([path])
    rows = (",".join(map(str, metrics.values())) for metrics in epoch_metrics)
    write_lines(path, [",".join(epoch_metrics[0]), *rows])
