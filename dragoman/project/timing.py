"""Estimating the duration of `dvc repro`: timed training steps and a model of the other stages."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from dragoman.models.architecture import StatisticalArchitecture
from dragoman.models.model_directory import ModelDirectory
from dragoman.models.smt.tuning import MAX_TUNING_CHARACTERS
from dragoman.pipeline.config import PipelineConfig
from dragoman.project.sizing import CorpusSize
from dragoman.text.token_arrays import TokenPairs
from dragoman.training.batches import sample_epoch_batches
from dragoman.training.distributed import DistributedContext
from dragoman.training.job import TrainingJob
from dragoman.training.prepare_data import prepare_data

MAX_SAMPLE_PAIRS = 20_000
WARMUP_STEP_COUNT = 2
VALIDATION_COST_FRACTION = 0.3  # of a training pass over the same text

# The other stages, in units of the time that `import torch` takes in a new process.
PROJECT_COST = 12.0  # starting DVC and the stages that belong to no model
MODEL_COST = 11.0  # starting an enabled model's stages; its text profile and length penalty
# Per million letters of one side.
PREPARATION_COST = 2.0  # of the corpus
STATISTICAL_TRAINING_COST = 17.0  # of the training set
STATISTICAL_TUNING_COST = 65.0  # of the validation set, up to MAX_TUNING_CHARACTERS
DECODING_COST = 25.0  # of the held-out sets, for each model, with scoring


@dataclass(frozen=True)
class RunEstimate:
    fixed_seconds: float  # everything but gradient descent
    epoch_seconds: float  # for all enabled neural models together

    def get_minutes(self, epochs: float) -> float:
        return (self.fixed_seconds + epochs * self.epoch_seconds) / 60


class _StepTimer:
    """A callback that records when each step ends, and stops training after `max_steps`."""

    def __init__(self, max_steps: int) -> None:
        self.max_steps = max_steps
        self.end_times: list[float] = []

    def on_step_end(self, step: int, total_steps: int) -> None:
        self.end_times.append(time.perf_counter())
        if step == self.max_steps:
            raise StopIteration

    def on_metrics(self, step: int, metrics: dict[str, float]) -> None:
        """Metrics are not needed for timing."""


def measure_step_times(
    params: PipelineConfig, model_name: str, tokens_directory: Path, step_count: int
) -> list[float]:
    """Train for `step_count` steps in this process and return the time at which each ended."""
    train_config = params.train.model_copy(update={"epochs": max(step_count, params.train.epochs)})
    model_config = params.architectures[model_name].model_dump()
    job = TrainingJob(model_name, model_config, train_config, params.optimiser, tokens_directory)
    context = DistributedContext.initialize(
        params.machine.model_copy(update={"processes": 1, "nodes": 1})
    )
    timer = _StepTimer(step_count)
    with tempfile.TemporaryDirectory() as output_directory, suppress(StopIteration):
        job.run(context, Path(output_directory) / "checkpoint", Path(output_directory), [timer])
    return timer.end_times


def estimate_run(
    params: PipelineConfig,
    pairs: pd.DataFrame,
    held_out_pairs: dict[str, pd.DataFrame],
    parent: ModelDirectory | None,
    step_count: int,
) -> RunEstimate:
    """Time `step_count` steps of each neural model. `held_out_pairs` has the given sets."""
    corpus = CorpusSize.measure(pairs)
    train_count: float = len(pairs)
    letter_counts, decoded_letter_count = {}, 0.0
    for name, fraction in (("validation", params.split.validation), ("test", params.split.test)):
        if name in held_out_pairs:
            size = CorpusSize.measure(held_out_pairs[name])
        else:
            count = min(round(fraction * len(pairs)), params.split.max_held_out or len(pairs))
            size = CorpusSize(count, corpus.sentence_letters)
            train_count -= count
        letter_counts[name] = size.letter_count
        if name in ("validation", params.decode.set):
            count = min(size.pair_count, params.decode.max_sentences or size.pair_count)
            decoded_letter_count += count * size.sentence_letters
    train_letter_count = train_count * corpus.sentence_letters

    cost, neural_names = PROJECT_COST + PREPARATION_COST * corpus.letter_count / 1e6, []
    for name in filter(params.models.get, params.architectures):
        cost += MODEL_COST + DECODING_COST * decoded_letter_count / 1e6
        if isinstance(params.architectures[name], StatisticalArchitecture):
            tuning_letter_count = min(letter_counts["validation"], MAX_TUNING_CHARACTERS)
            cost += STATISTICAL_TRAINING_COST * train_letter_count / 1e6
            cost += STATISTICAL_TUNING_COST * tuning_letter_count / 1e6
        else:
            neural_names.append(name)
    epoch_letter_count = train_letter_count + VALIDATION_COST_FRACTION * letter_counts["validation"]
    pair_seconds = _measure_pair_seconds(params, neural_names, pairs, parent, step_count)
    return RunEstimate(
        cost * _measure_import_seconds(),
        pair_seconds * epoch_letter_count / corpus.sentence_letters,
    )


def _measure_pair_seconds(
    params: PipelineConfig,
    model_names: list[str],
    pairs: pd.DataFrame,
    parent: ModelDirectory | None,
    step_count: int,
) -> float:
    """Return the time that training on one pair takes, summed over `model_names`."""
    if not model_names:
        return 0.0
    sample, train = pairs.sample(min(len(pairs), MAX_SAMPLE_PAIRS), random_state=0), params.train
    with tempfile.TemporaryDirectory() as temporary_directory:
        tokens_directory = Path(temporary_directory)
        prepare_data(sample, sample[:1], params.bpe, params.normalise, tokens_directory, parent)
        batches = sample_epoch_batches(
            TokenPairs.load(tokens_directory / "train"), train.batch_size, train.batch_unit, (0,)
        )
        step_seconds = 0.0
        for name in model_names:
            times = measure_step_times(
                params, name, tokens_directory, WARMUP_STEP_COUNT + step_count
            )
            step_seconds += (times[-1] - times[-1 - step_count]) / step_count
    return step_seconds * len(batches) / len(sample)


@cache
def _measure_import_seconds() -> float:
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return time.perf_counter() - start_time
