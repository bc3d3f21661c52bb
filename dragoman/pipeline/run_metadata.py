"""Timings and checkpoints, which differ between runs and are therefore not stage outputs."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from dragoman.models.model_directory import WEIGHTS_FILENAME
from dragoman.pipeline.runner import CACHE_DIRECTORY
from dragoman.runtime.files import compute_sha256, open_atomic, read_json


def _get_lock(name: str) -> BaseFileLock:
    (CACHE_DIRECTORY / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(CACHE_DIRECTORY / "locks" / name)


def _get_metadata_path(model_path: Path) -> Path:
    return CACHE_DIRECTORY / "metadata" / f"{compute_sha256(model_path / WEIGHTS_FILENAME)}.json"


def read_run_metadata(model_path: Path) -> dict[str, Any]:
    """Return the model's metadata, which is empty if it was trained in another project."""
    path = _get_metadata_path(model_path)
    return dict(read_json(path)) if path.exists() else {}


def update_run_metadata(model_path: Path, **metadata: Any) -> None:
    with _get_lock("metadata"), open_atomic(_get_metadata_path(model_path)) as file:
        file.write(json.dumps(read_run_metadata(model_path) | metadata).encode())


def get_checkpoint_path(key: str) -> Path:
    return CACHE_DIRECTORY / "checkpoints" / f"{key}.pt"


def get_checkpoint_lock(key: str) -> BaseFileLock:
    return _get_lock(key)


def discard_checkpoint(model_path: Path) -> None:
    """Delete the last checkpoint of a trained model, unless another job holds its lock."""
    if key := read_run_metadata(model_path).get("checkpoint"):
        with suppress(Timeout), get_checkpoint_lock(key).acquire(blocking=False):
            get_checkpoint_path(key).unlink(missing_ok=True)
