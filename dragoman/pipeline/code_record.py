"""The record of which code a project runs: `data/fingerprints/` and `requirements.txt`."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dragoman import __version__
from dragoman.pipeline.fingerprints import (
    PACKAGE_DIRECTORY,
    compute_package_fingerprint,
    compute_source_checksum,
    get_stage_fingerprint,
    list_stage_names,
)
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_json, write_json, write_text

FINGERPRINTS_DIRECTORY = Path("data/fingerprints")
SOURCE_CHECKSUM_PATH = FINGERPRINTS_DIRECTORY / "source-checksum"
FINGERPRINT_CACHE_PATH = Path(".dragoman/fingerprints.json")
REQUIREMENTS_PATH = Path("requirements.txt")
UNPINNED_MARKER_PATH = Path("stages/.unpinned")


def record_code(model_names: Iterable[str]) -> None:
    """Write each stage's fingerprint, and warn if `requirements.txt` pins other code."""
    source_checksum = compute_source_checksum()
    cache = _load_fingerprint_cache(source_checksum)
    stage_names = list_stage_names(model_names)
    cache |= {name: get_stage_fingerprint(name) for name in stage_names if name not in cache}
    shutil.rmtree(FINGERPRINTS_DIRECTORY, ignore_errors=True)  # may be links into DVC's cache
    for stage_name in stage_names:
        write_text(FINGERPRINTS_DIRECTORY / stage_name, f"{cache[stage_name]}\n")
    write_text(SOURCE_CHECKSUM_PATH, f"{source_checksum}\n")

    UNPINNED_MARKER_PATH.unlink(missing_ok=True)
    mismatch = _describe_pin_mismatch(cache)
    write_json(FINGERPRINT_CACHE_PATH, {source_checksum: cache})
    if mismatch:
        print(
            f"warning: {mismatch}. Stages whose code differs will rerun. Install the pinned code "
            "with `pip install -r requirements.txt`, or pin this code with `dragoman upgrade`.",
            file=sys.stderr,
        )
        # DVC cannot see the installed library, so `check` must stay outdated until it is the
        # pinned one again. DVC hashes this dependency of `check` and then rewrites dvc.lock.
        with suppress(OSError):  # a file system without hard links
            Path("dvc.lock").touch()
            UNPINNED_MARKER_PATH.hardlink_to("dvc.lock")


def refresh_code_record(model_names: Iterable[str]) -> None:
    """Update the fingerprints if the code has changed and DVC has skipped `check`.

    DVC hashes a stage's dependencies after its command, so the result of the running stage is
    recorded, in the run cache too, under the fingerprint of the code that produced it.
    """
    if not SOURCE_CHECKSUM_PATH.exists():
        return
    if SOURCE_CHECKSUM_PATH.read_text("ascii").strip() == compute_source_checksum():
        return
    previous = _read_fingerprints()
    record_code(model_names)
    current, stage_names = _read_fingerprints(), list_stage_names(model_names)
    running_stage = os.environ.get("DVC_STAGE", "").rpartition(":")[2].replace("@", "-")
    if running_stage in stage_names:
        upstream_names = stage_names[: stage_names.index(running_stage)]
        if outdated := [name for name in upstream_names if previous.get(name) != current[name]]:
            raise DragomanError(
                f"the code of {', '.join(outdated)} has changed since the stage `check` ran; "
                "run `dvc repro` again"
            )


def _read_fingerprints() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in FINGERPRINTS_DIRECTORY.iterdir()}


def _load_fingerprint_cache(source_checksum: str) -> dict[str, str]:
    """Return the fingerprints of this exact source by stage name: parsing it takes seconds."""
    with suppress(OSError, ValueError, KeyError):
        return dict(read_json(FINGERPRINT_CACHE_PATH)[source_checksum])
    return {}


def _describe_pin_mismatch(cache: dict[str, str]) -> str | None:
    has_library_copy = PACKAGE_DIRECTORY.resolve().parent == Path.cwd().resolve()
    if has_library_copy or not REQUIREMENTS_PATH.exists():
        return None
    requirements = REQUIREMENTS_PATH.read_text("utf-8", errors="replace")
    version = re.search(r"^dragoman(?:\[.*\])? *== *([\w.+!]+)", requirements, re.MULTILINE)
    if version and version[1] != __version__:
        return f"requirements.txt pins Dragoman {version[1]}, but {__version__} is installed"
    fingerprint = re.search(r"^# code fingerprint: (\w+)", requirements, re.MULTILINE)
    if fingerprint and "package" not in cache:
        cache["package"] = compute_package_fingerprint()
    if fingerprint and fingerprint[1] != cache["package"]:
        return (
            f"the installed Dragoman {__version__} in {PACKAGE_DIRECTORY} is not the code that "
            "requirements.txt pins"
        )
    return None
