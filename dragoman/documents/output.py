"""The output file of a translation."""

import os
from collections.abc import Iterable
from pathlib import Path

from dragoman.runtime.errors import DragomanError


def resolve_output_path(output_path: Path, inputs: Iterable[Path | int]) -> Path:
    """Return the path for `open_atomic`, unless writing it would destroy one of `inputs`.

    An input is a path or a file descriptor.
    """
    if output_path.exists() and not output_path.is_file():
        raise DragomanError(f"output path {output_path} is not a regular file")
    resolved_path = Path(os.path.realpath(output_path))  # a symbolic link stays one
    input_stats = [os.stat(source) for source in inputs]  # noqa: PTH116
    for path in (resolved_path, Path(f"{resolved_path}.partial")):
        if path.exists() and any(os.path.samestat(path.stat(), stat) for stat in input_stats):
            raise DragomanError(f"output path {output_path} would overwrite the input {path.name}")
    return resolved_path
