"""YAML parsing for `params.yaml`, recipes and command-line overrides."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from dragoman.runtime.errors import DragomanError


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse YAML 1.2, as DVC does: `no` is a string and `1e-05` a float. Errors name `origin`."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        raise DragomanError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def read_yaml(path: Path) -> Any:
    return parse_yaml(path.read_bytes(), str(path))
