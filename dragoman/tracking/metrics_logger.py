"""Live training metrics, logged from a background thread so that MLflow never blocks training."""

import sys
import time
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple, Self

from dragoman.tracking.source_tags import get_source_tags
from dragoman.tracking.store import Experiment, describe_mlflow_error

EXPERIMENT_NAME = "dragoman-training"
FLUSH_TIMEOUT_SECONDS = 30
INTERRUPTED_FLUSH_TIMEOUT_SECONDS = 1


class MetricRecord(NamedTuple):
    key: str
    value: float
    timestamp: int  # milliseconds since the epoch
    step: int


class MlflowLogger:
    """A training callback. Does nothing if MLflow is not installed."""

    def __init__(self, run_name: str, job_key: str, project_directory: Path) -> None:
        """A resumed job has the same `job_key`, and appends to the same MLflow run."""
        self.run_name, self.job_key, self.project_directory = run_name, job_key, project_directory
        self._queue: SimpleQueue[MetricRecord | str] = SimpleQueue()  # ends with the run status
        self._thread = Thread(target=self._run_worker, daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if exception_type is KeyboardInterrupt:
            status, timeout = "KILLED", INTERRUPTED_FLUSH_TIMEOUT_SECONDS
        else:
            status, timeout = "FAILED" if exception_type else "FINISHED", FLUSH_TIMEOUT_SECONDS
        self._queue.put(status)
        if self._thread.ident:
            self._thread.join(timeout)

    def on_step_end(self, step: int, total_steps: int) -> None:
        """Log nothing: each metric records its step."""

    def on_metrics(self, step: int, metrics: dict[str, float]) -> None:
        # Started here because importing MLflow earlier could race with torch's lazy imports.
        if not self._thread.ident:
            self._thread.start()
        for key, value in metrics.items():
            self._queue.put(MetricRecord(key, value, round(time.time() * 1000), step))

    def _run_worker(self) -> None:
        try:
            if experiment := Experiment.open(EXPERIMENT_NAME, self.project_directory):
                self._log_queued_metrics(experiment, self._resume_or_create_run(experiment))
        except Exception as error:  # no MLflow error may stop training
            warning = f"{describe_mlflow_error(error)}; training continues without live metrics"
            print(f"warning: {warning}", file=sys.stderr)

    def _resume_or_create_run(self, experiment: Experiment) -> str:
        for run in experiment.find_runs("training", self.job_key):
            if run.info.status != "FINISHED":
                experiment.client.update_run(run.info.run_id, "RUNNING")
                return run.info.run_id
        tags = {"training": self.job_key} | get_source_tags(self.project_directory)
        run = experiment.client.create_run(experiment.id, tags=tags, run_name=self.run_name)
        return run.info.run_id

    def _log_queued_metrics(self, experiment: Experiment, run_id: str) -> None:
        from mlflow.entities import Metric

        while True:
            items = [self._queue.get()]
            items += [self._queue.get() for _ in range(self._queue.qsize())]
            metrics = [Metric(*item) for item in items if isinstance(item, MetricRecord)]
            experiment.client.log_batch(run_id, metrics)
            if isinstance(items[-1], str):
                experiment.client.set_terminated(run_id, items[-1])
                return
