"""The start of a stage's process, before its slow imports, and the client of the fork server."""

import atexit
import gc
import hashlib
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from dragoman.pipeline.fingerprints import compute_source_checksum
from dragoman.pipeline.watchdog import start_watchdogs

# The data stages import only pandas, and have more use for the memory of the other libraries.
FORKED_MODULES = {f"stages.{name}" for name in ("check", "train", "decode", "score", "report")}
# NVIDIA, AMD and WSL. A child cannot use CUDA if any import has queried it before the fork.
GPU_DEVICE_PATHS = [Path("/dev", name) for name in ("nvidiactl", "kfd", "dxg")]
SERVER_MODULE = "dragoman.pipeline.fork_server"
MAX_MESSAGE_BYTES = 2**16
STARTED_MESSAGE = b"started"
INTERRUPT_TIMEOUT_SECONDS = 10


def start_stage_process() -> None:
    """Set up the process of `python -m stages.NAME`. Does not return if the stage is forked."""
    if sys.argv[0] != "-m":  # its value while Python imports the package of the main module
        return
    # Ctrl-C during the imports exits without a traceback. `run_stage` restores Python's handler.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Collections take a third of the time to import torch and exit. `run_stage` enables them.
    gc.disable()
    atexit.register(gc.freeze)
    if "DVC_STAGE" not in os.environ:
        return
    dvc_process = start_watchdogs()
    # Windows has no fork, and the system libraries of macOS are not fork-safe. A process with
    # interpreter options, such as torchrun's `python -u -m`, runs its stage itself.
    can_fork = sys.platform == "linux" and not any(map(Path.exists, GPU_DEVICE_PATHS))
    if dvc_process and can_fork and sys.orig_argv[2] in FORKED_MODULES:
        with suppress(OSError, psutil.Error), _connect_to_server(dvc_process) as connection:
            if _send_request(connection):
                _exit_with_stage(connection)


def has_same_user(connection: socket.socket) -> bool:
    """Check the peer's user id, because an abstract socket has no file permissions."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return bool(struct.unpack("iII", credentials)[1] == os.getuid())


def _connect_to_server(dvc_process: psutil.Process) -> socket.socket:
    """Connect to the server for this DVC process, environment and code; start it if needed."""
    environment = {name: value for name, value in os.environ.items() if name != "DVC_STAGE"}
    key = [dvc_process.pid, dvc_process.create_time(), sys.executable, sys.path[0], environment]
    key.append(compute_source_checksum())
    address = f"\0dragoman-{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()}"
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if connection.connect_ex(address):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(address)
            listener.listen()
            # In DVC's process group, so that the terminal's signals reach the forked stages.
            subprocess.Popen(
                [sys.executable, "-m", SERVER_MODULE, str(listener.fileno()), str(dvc_process.pid)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
            )
            connection.connect(address)
    return connection


def _send_request(connection: socket.socket) -> bool:
    """Send the command and the standard streams, and return whether the stage has started."""
    if not has_same_user(connection):
        return False
    request = [os.environ["DVC_STAGE"], str(Path.cwd()), *sys.orig_argv[2:]]
    socket.send_fds(connection, [json.dumps(request).encode()], [0, 1, 2])
    return connection.recv(MAX_MESSAGE_BYTES) == STARTED_MESSAGE


def _exit_with_stage(connection: socket.socket) -> NoReturn:
    """Wait for the forked stage, and exit with its status. It exits when this process does."""
    try:
        if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        exit_code = int(connection.recv(MAX_MESSAGE_BYTES))
    except KeyboardInterrupt:
        # The stage has received Ctrl-C too, and needs time to delete its outputs.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        select.select([connection], [], [], INTERRUPT_TIMEOUT_SECONDS)
        exit_code = -signal.SIGINT
    except (OSError, ValueError):
        sys.exit("error: the fork server exited during this stage; run `dvc repro` again")
    os._exit(exit_code if exit_code >= 0 else 128 - exit_code)
