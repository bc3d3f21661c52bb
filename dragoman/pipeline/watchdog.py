"""Cleanup after the DVC process that runs a stage: orphaned stages and a corrupt `rwlock`.

As a script, `python watchdog.py PID DVC_TMP_DIRECTORY` runs `repair_rwlock_after_exit`.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

import psutil

POLL_INTERVAL_SECONDS = 0.1
MIN_FREE_BYTES = 2**20
FULL_DISK_TIMEOUT_SECONDS = 3600


def start_watchdogs() -> psutil.Process | None:
    """Exit when DVC or torchrun dies, and repair DVC's `rwlock` after DVC exits.

    Return the process that started this stage, which is one of those two.
    """
    ancestors = _list_ancestors_up_to_dvc()
    Thread(target=_exit_on_ancestor_death, args=[ancestors], daemon=True).start()
    dvc_tmp_directory = Path(".dvc/tmp").resolve()
    with suppress(psutil.Error):
        # If DVC died before this stage started, the last ancestor is `init`, which never exits.
        if ancestors and dvc_tmp_directory.is_dir() and "dvc" in " ".join(ancestors[-1].cmdline()):
            _start_rwlock_watchdog(ancestors[-1], dvc_tmp_directory)
    return ancestors[-1] if ancestors else None


def _start_rwlock_watchdog(dvc_process: psutil.Process, dvc_tmp_directory: Path) -> None:
    """Start a detached process that outlives DVC, unless an earlier stage of this run has."""
    marker_path = dvc_tmp_directory / "dragoman-watchdog"
    run_id = f"{dvc_process.pid} {dvc_process.create_time()}".encode()
    if marker_path.exists() and marker_path.read_bytes() == run_id:
        return
    subprocess.Popen(
        [sys.executable, "-P", __file__, str(dvc_process.pid), str(dvc_tmp_directory)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=dvc_tmp_directory.anchor,  # Windows cannot delete a process's working directory
        start_new_session=True,
    )
    marker_path.write_bytes(run_id)


def _list_ancestors_up_to_dvc() -> list[psutil.Process]:
    """A shell, a venv launcher or torchrun may be in between; each has the stage's command line."""
    ancestors = []
    with suppress(psutil.Error):
        for ancestor in psutil.Process().parents():
            ancestors.append(ancestor)
            if "-m stages." not in " ".join(ancestor.cmdline()):
                break
    return ancestors


def is_process_alive(process: psutil.Process) -> bool:
    # Polling `ppid()` would not do: on Windows it never changes.
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _exit_on_ancestor_death(ancestors: list[psutil.Process]) -> None:
    """An orphaned stage would race with the run that replaces it."""
    while all(map(is_process_alive, ancestors)):
        time.sleep(POLL_INTERVAL_SECONDS)
    os._exit(1)


def remove_corrupt_rwlock(dvc_tmp_directory: Path) -> None:
    """DVC rewrites `rwlock` in place, so a full disk truncates it and every later command fails."""
    from filelock import FileLock, Timeout  # imports asyncio, which would delay every stage

    path = dvc_tmp_directory / "rwlock"
    with suppress(OSError, Timeout):
        if _is_corrupt(path):
            with FileLock(path.with_suffix(".lock"), blocking=False):  # held while DVC writes
                if _is_corrupt(path):
                    path.unlink()


def _is_corrupt(json_path: Path) -> bool:
    try:
        json.loads(json_path.read_bytes())
    except ValueError:
        return True
    return False


def repair_rwlock_after_exit(dvc_pid: int, dvc_tmp_directory: Path) -> None:
    """Remove a corrupt `rwlock` once DVC has exited, and after retries on a disk still full."""
    with suppress(psutil.NoSuchProcess):
        dvc_process = psutil.Process(dvc_pid)
        while is_process_alive(dvc_process):
            time.sleep(POLL_INTERVAL_SECONDS)
    deadline = time.monotonic() + FULL_DISK_TIMEOUT_SECONDS
    while True:
        is_disk_full = shutil.disk_usage(dvc_tmp_directory).free < MIN_FREE_BYTES
        remove_corrupt_rwlock(dvc_tmp_directory)
        if not is_disk_full or time.monotonic() > deadline:
            return
        time.sleep(POLL_INTERVAL_SECONDS)


if __name__ == "__main__":
    repair_rwlock_after_exit(int(sys.argv[1]), Path(sys.argv[2]))
