"""The MLflow pyfunc model. MLflow stores this file and executes it on load, so nothing is pickled.

A process can import only one package named `dragoman`. This file therefore imports none: each
model runs the source code that was logged with it in a subprocess (`pyfunc_worker.py`).
"""

import json
import os
import subprocess
import sys
import weakref
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

SOURCE_COLUMN_NAMES = ("source", "text")
WORKER_SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
from dragoman.tracking.pyfunc_worker import serve_requests
serve_requests(sys.argv[2])
"""


def extract_source_lines(model_input: Any) -> list[str]:
    """Return the strings of a list, an array or a table's source column. Missing values are ""."""
    if isinstance(model_input, dict):
        columns = {
            name: np.array(values, dtype=object, ndmin=1) for name, values in model_input.items()
        }
        table = pd.DataFrame(columns)
    elif isinstance(model_input, pd.DataFrame | pd.Series):
        table = pd.DataFrame(model_input)
    else:
        table = pd.DataFrame(np.array(model_input, dtype=object, ndmin=1).tolist(), dtype=object)
    if len(table) == 0:
        return []
    column = table.loc[:, table.columns.isin(SOURCE_COLUMN_NAMES)] if table.shape[1] > 1 else table
    if column.shape[1] != 1:
        raise MlflowException.invalid_parameter_value(
            f"the input has the columns {list(table.columns)}; expected a single column, "
            f"or exactly one named {' or '.join(map(repr, SOURCE_COLUMN_NAMES))}"
        )
    return [_convert_to_line(value, index) for index, value in enumerate(column.iloc[:, 0])]


def _convert_to_line(value: Any, index: int) -> str:
    if isinstance(value, np.ndarray):  # the scoring server wraps the fields of JSON records
        value = value.tolist()
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    # `str(value)` need not be the original text: a CSV parser reads "007" as 7.
    raise MlflowException.invalid_parameter_value(
        f"input row {index} has type {type(value).__name__}; expected a string"
    )


class Worker:
    """A subprocess that answers each line of JSON on its stdin with one on its stdout."""

    def __init__(self, source_directory: Path, model_path: Path) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", WORKER_SCRIPT, source_directory, model_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.stop = weakref.finalize(self, _stop_process, self.process, os.getpid())

    def send_request(self, request: dict[str, Any]) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        try:
            with suppress(BrokenPipeError):
                self.process.stdin.write(json.dumps(request).encode() + b"\n")
                self.process.stdin.flush()
            if not (response := self.process.stdout.readline()):
                raise MlflowException(
                    f"the translation subprocess exited with status {self.process.wait()}"
                )
            return json.loads(response)
        except BaseException:
            self.stop()  # otherwise the next request could receive this one's response
            raise


def _stop_process(process: subprocess.Popen[bytes], parent_pid: int) -> None:
    if os.getpid() == parent_pid:  # a forked process must not stop its parent's worker
        with suppress(BrokenPipeError), process:
            process.kill()


class TranslationModel(PythonModel):
    _skip_type_hint_validation = True  # stops MLflow from inferring an input schema

    def load_context(self, context: Any) -> None:
        self._paths = [Path(context.artifacts[name]).resolve() for name in ("source", "model")]
        # Keyed by process id, because a forked process must not share its parent's pipes.
        self._workers: dict[int, Worker] = {}
        self._locks: defaultdict[int, Lock] = defaultdict(Lock)
        self.predict(context, [])  # fail at load time if the model is corrupt

    def predict(self, context: Any, model_input: Any, params: Any = None) -> Any:
        request = {"lines": extract_source_lines(model_input), **(params or {})}
        pid = os.getpid()
        with self._locks[pid]:
            worker = self._workers.get(pid)
            if worker is None or worker.process.poll() is not None:
                worker = self._workers[pid] = Worker(*self._paths)
            response = worker.send_request(request)
        # The scoring server hides the message of any exception other than MlflowException.
        if response.get("is_invalid_input"):
            raise MlflowException.invalid_parameter_value(response["error"])
        if "error" in response:
            raise MlflowException(response["error"])
        return response["predictions"]


set_model(TranslationModel())
