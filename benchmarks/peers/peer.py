"""The interface to a peer toolkit, which runs in a separate virtual environment."""

import shutil
import sys
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from statistics import linear_regression
from typing import Any, ClassVar, NamedTuple, Self

from benchmarks.corpora import Corpus, HeldOutSet
from benchmarks.measure import measure_command
from dragoman.runtime.config import Config

ENVIRONMENTS_DIRECTORY = Path.home() / ".cache/dragoman-benchmarks"
BEAM_SIZE = 4
MAX_OUTPUT_TOKENS = 250
LOG_INTERVAL_STEPS = 10
CALIBRATION_STEP_COUNT, CALIBRATION_CHECKPOINT_COUNT = 200, 4
CHECKPOINT_COUNT = 30
MAX_ATTEMPT_COUNT, DURATION_TOLERANCE = 2, 0.1
FIELDS_WITHOUT_EFFECT_ON_STEP_TIME = {"seed", "learning_rate", "deviation", "depth_scaling"}


class PeerConfig(Config):
    vocabulary: int
    encoder_layers: int
    decoder_layers: int
    width: int
    feed_forward: int
    gated: bool  # SwiGLU instead of ReLU; Marian has no gate, and uses Swish
    dropout: float
    batch_tokens: int
    learning_rate: float
    steps: int = 0  # `train_within` sets this and the next
    checkpoint_interval: int | None = None  # in steps
    seed: int = 1
    heads: int = 4
    deviation: float = 0.06  # Eole's standard deviation of the initial weights
    depth_scaling: bool = False  # Marian divides its initial weights by sqrt(depth)
    gpu: bool = False  # only implemented for Eole
    bfloat16: bool = False

    @classmethod
    def from_architecture(cls, architecture: dict[str, Any], **values: Any) -> Self:
        """`architecture` is the `transformer` section of params.yaml."""
        shared = {key: value for key, value in architecture.items() if key in cls.model_fields}
        return cls(**shared, **values)


class Checkpoint(NamedTuple):
    step: int
    seconds: float  # from the start of the training command to the end of the write
    path: Path


_last_checkpoints: dict[tuple[str | None, ...], list[Checkpoint]] = {}


@dataclass
class Peer(ABC):
    corpus: Corpus
    config: PeerConfig
    run_directory: Path
    checkpoint: Path | None = None  # the model that `translate` loads; None is the final one

    name: ClassVar[str]
    requirements: ClassVar[list[str]]
    precisions: ClassVar[tuple[str, ...]]  # those in which it can train on a CPU

    @classmethod
    def get_executable(cls, name: str) -> Path:
        """Return the path of `name` in the toolkit's environment, installing it on first use."""
        venv = ENVIRONMENTS_DIRECTORY / cls.name.lower()
        if not (venv / "installed").exists():
            measure_command(sys.executable, "-m", "venv", venv)
            measure_command(venv / "bin/pip", "install", *cls.requirements)
            (venv / "installed").touch()
        return venv / "bin" / name

    def train(self) -> list[Checkpoint]:
        """Run the toolkit's training command, and return its checkpoints in order."""
        shutil.rmtree(self.run_directory, ignore_errors=True)
        command = self.prepare_training_command()
        start_time = time.time()
        measure_command(*command, log_path=self.run_directory / "train.log")
        return [
            Checkpoint(step, _get_modification_time(path) - start_time, path)
            for step, path in sorted(self.list_checkpoints().items())
        ]

    def train_within(self, time_limit: float) -> Checkpoint:
        """Train, and select the last checkpoint that was written within `time_limit` seconds.

        The step count is set so that the learning rate schedule ends at the limit. It comes from
        the last run with the same step time, or else from a calibration run, which is not counted.
        A run that misses the limit becomes the calibration of a second one.
        """
        timing_config = self.config.model_dump_json(exclude=FIELDS_WITHOUT_EFFECT_ON_STEP_TIME)
        key = (self.name, self.corpus.recipe, timing_config)
        checkpoints = _last_checkpoints.get(key) or self._train_steps(
            CALIBRATION_STEP_COUNT, CALIBRATION_CHECKPOINT_COUNT
        )
        for _ in range(MAX_ATTEMPT_COUNT):
            step_seconds, startup_seconds = linear_regression(
                [checkpoint.step for checkpoint in checkpoints],
                [checkpoint.seconds for checkpoint in checkpoints],
            )
            step_count = round((time_limit - startup_seconds) / step_seconds)
            checkpoints = _last_checkpoints[key] = self._train_steps(step_count, CHECKPOINT_COUNT)
            if abs(checkpoints[-1].seconds / time_limit - 1) <= DURATION_TOLERANCE:
                break
        eligible = [checkpoint for checkpoint in checkpoints if checkpoint.seconds <= time_limit]
        if not eligible:
            sys.exit(f"{self.name} wrote no checkpoint within {time_limit} seconds")
        self.checkpoint = eligible[-1].path
        return eligible[-1]

    def _train_steps(self, step_count: int, checkpoint_count: int) -> list[Checkpoint]:
        interval = max(1, round(step_count / checkpoint_count))
        update = {"steps": interval * checkpoint_count, "checkpoint_interval": interval}
        self.config = self.config.model_copy(update=update)
        return self.train()

    @abstractmethod
    def prepare_training_command(self) -> list[str | Path]:
        """Write the toolkit's configuration file, and return the command that reads it."""

    @abstractmethod
    def list_checkpoints(self) -> dict[int, Path]:
        """Return the file or directory of each checkpoint, by step."""

    @abstractmethod
    def translate(self, set_name: HeldOutSet, beam_size: int = BEAM_SIZE) -> list[str]: ...

    @abstractmethod
    def read_throughputs(self) -> list[float]:
        """Return the non-padding target tokens per second of each interval of the training log."""


def _get_modification_time(path: Path) -> float:
    return max(entry.stat().st_mtime for entry in [path, *path.rglob("*")])
