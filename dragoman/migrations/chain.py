"""The format version that all stored files share, and the chain that migrates them to it."""

from collections.abc import Callable, Mapping
from typing import Any

from dragoman.runtime.errors import DragomanError

FORMAT_VERSION = 2

# Modifies a parsed file in place, so that a round-trip YAML mapping keeps its comments.
Migration = Callable[[Any], None]


def migrate(values: Any, migrations: Mapping[int, Migration], origin: str) -> Any:
    """Migrate the parsed file `values` to `FORMAT_VERSION` in place and return it.

    `migrations[n]` converts format n to n + 1; a format that left the file unchanged has no entry.
    A file without `format_version` has format 1. `origin` names the file in error messages.
    """
    if not isinstance(values, dict):
        raise DragomanError(f"{origin} must contain a mapping of keys to values")
    version = values.get("format_version", 1)
    if type(version) is not int or version < 1:
        raise DragomanError(f"{origin}: format_version={version!r} is not a positive integer")
    if version > FORMAT_VERSION:
        raise DragomanError(
            f"{origin} has format version {version}, and this Dragoman reads up to "
            f"{FORMAT_VERSION}; upgrade Dragoman"
        )
    for source_version in range(version, FORMAT_VERSION):
        if source_version in migrations:
            migrations[source_version](values)
    values["format_version"] = FORMAT_VERSION
    return values
