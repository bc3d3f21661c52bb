"""What all stages share: paths, params, process setup and error handling."""

import gc
import io
import os
import shutil
import signal
import sys
from collections.abc import Callable
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from dragoman.migrations.params import migrate_params
from dragoman.pipeline.code_record import FINGERPRINTS_DIRECTORY, refresh_code_record
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_text
from dragoman.runtime.yaml_files import read_yaml

DATA_DIRECTORY, METRICS_DIRECTORY = Path("data"), Path("metrics")
RAW_DIRECTORY, CLEAN_DIRECTORY, SPLIT_DIRECTORY, TOKENS_DIRECTORY = (
    DATA_DIRECTORY / name for name in ("raw", "clean", "split", "tokens")
)
PARENT_DIRECTORY = (
    DATA_DIRECTORY / "parent"
)  # the parent models' sentence hashes, and the initial model
MODELS_DIRECTORY, TRANSLATIONS_DIRECTORY, SCORES_DIRECTORY = (
    DATA_DIRECTORY / name for name in ("models", "translations", "scores")
)
HASHES_DIRECTORY = DATA_DIRECTORY / "hashes"  # of each model's training sentences
MONOLINGUAL_DIRECTORY = DATA_DIRECTORY / "monolingual"  # text for a language model
BASELINES_PATH = DATA_DIRECTORY / "baselines" / "outputs.json"  # of external systems

# Under --temp and --queue the working directory is a temporary copy; this is the user's project.
PROJECT_DIRECTORY = Path(os.environ.get("DVC_ROOT", ".")).resolve()
# Downloads, checkpoints, timings and locks: untracked, and safe to delete between runs.
CACHE_DIRECTORY = PROJECT_DIRECTORY / ".dragoman"

# By file suffix. DVC warns about every empty file.
PLACEHOLDER_CONTENTS = {".json": "{}\n", ".csv": "epoch,train_loss,validation_loss\n"}
DEFAULT_PLACEHOLDER_CONTENT = "This model is disabled under `models` in params.yaml.\n"


@cache
def load_params() -> Any:
    return migrate_params(read_yaml(Path("params.yaml")), "params.yaml")


def get_param(key: str) -> Any:
    """Return the section or value at a dotted `key`, which dvc.yaml must list under `params`."""
    return reduce(getitem, key.split("."), load_params())


def write_placeholder_outputs(outputs: list[Path]) -> None:
    """Write the outputs of a disabled model, since DVC requires every declared output."""
    for path in outputs:
        content = PLACEHOLDER_CONTENTS.get(path.suffix, DEFAULT_PLACEHOLDER_CONTENT)
        write_text(path if path.suffix else path / ".empty", content)


def run_stage(stage: Callable[[], None], outputs: list[Path]) -> None:
    """Call `stage`. On failure, delete `outputs` and print a user error as one line."""
    gc.freeze()  # later collections skip the objects of the imported modules
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:  # see `start_stage_process`
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if FINGERPRINTS_DIRECTORY not in outputs:
            refresh_code_record(load_params()["models"])
        stage()
    except BaseException as error:
        for path in outputs:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        if isinstance(error, DragomanError | OSError):
            sys.exit(f"error: {error}")
        if isinstance(error, KeyboardInterrupt):
            sys.exit(128 + signal.SIGINT)
        raise
