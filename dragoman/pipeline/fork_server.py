"""A process that imports the slow libraries once for a `dvc repro`, and forks each stage.

`startup.py` runs it as `python -m dragoman.pipeline.fork_server LISTENER_DESCRIPTOR DVC_PID`.
It runs no stage itself, so every stage starts from the same state.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from importlib import import_module, invalidate_caches
from threading import Thread

import psutil

from dragoman.pipeline.startup import MAX_MESSAGE_BYTES, STARTED_MESSAGE, has_same_user
from dragoman.pipeline.watchdog import POLL_INTERVAL_SECONDS, is_process_alive
from dragoman.tracking.store import preload_mlflow

IDLE_TIMEOUT_SECONDS = 15  # frees the memory while the data stages process a large corpus
# The slow imports that a stage's module defers until their first use.
DEFERRED_IMPORTS = {
    "train": ["torch._dynamo"],  # by torch's optimizers
    "decode": ["dragoman.translation.export"],
    "score": ["dragoman.pipeline.report", "matplotlib.backends.backend_agg"],
}
# Preloaded while the stage of the key runs, on another core.
NEXT_MODULES = {"stages.check": "stages.decode", "stages.decode": "stages.score"}


def preload_stage(module_name: str) -> None:
    """Import the implementation of the entry point `module_name`, such as `stages.decode`."""
    step = module_name.removeprefix("stages.")
    for name in (f"dragoman.pipeline.{step}", *DEFERRED_IMPORTS.get(step, ())):
        import_module(name)
    if step in ("train", "score", "report"):
        preload_mlflow()
    gc.freeze()  # a collection in a child would copy every memory page


def serve_requests(listener: socket.socket, dvc_process: psutil.Process) -> None:
    """Fork a child for each request. A child returns or raises when its stage ends."""
    # Exit handlers run in reverse order, so this one follows those of the preloaded libraries.
    last_exit_handlers = ExitStack()
    atexit.register(last_exit_handlers.close)
    while connection := _accept_connection(listener, dvc_process):
        message, descriptors, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, 3)
        stage_name, working_directory, *command = json.loads(message)
        preload_stage(command[0])
        connection.send(STARTED_MESSAGE)
        if not (pid := os.fork()):
            listener.close()
            os.environ["DVC_STAGE"] = stage_name
            os.chdir(working_directory)
            _attach_to_client(connection, descriptors)
            invalidate_caches()
            sys.argv = command
            runpy.run_module(command[0], run_name="__main__", alter_sys=True)
            last_exit_handlers.callback(_exit_successfully, connection)
            return
        for descriptor in descriptors:
            os.close(descriptor)
        if command[0] in NEXT_MODULES:
            with suppress(Exception):  # that stage reports a failed import
                preload_stage(NEXT_MODULES[command[0]])
        with connection, suppress(ConnectionError):  # the child reports a success itself
            connection.send(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])).encode())


def _accept_connection(
    listener: socket.socket, dvc_process: psutil.Process
) -> socket.socket | None:
    deadline = time.monotonic() + IDLE_TIMEOUT_SECONDS
    while is_process_alive(dvc_process) and time.monotonic() < deadline:
        if select.select([listener], [], [], POLL_INTERVAL_SECONDS)[0]:
            connection, _ = listener.accept()
            if has_same_user(connection):
                return connection
            connection.close()
    return None


def _attach_to_client(connection: socket.socket, descriptors: list[int]) -> None:
    """Take over the client's standard streams, and exit as soon as the client does."""
    for standard_descriptor, descriptor in enumerate(descriptors):
        os.dup2(descriptor, standard_descriptor)
        os.close(descriptor)
    # The old objects have the buffering and the file position of the null device.
    sys.stdout, sys.stderr = (
        open(stream.fileno(), "w", 1, stream.encoding, stream.errors, closefd=False)  # noqa: SIM115
        for stream in (sys.stdout, sys.stderr)
    )
    Thread(target=_exit_on_disconnect, args=[connection], daemon=True).start()


def _exit_on_disconnect(connection: socket.socket) -> None:
    select.select([connection], [], [])  # the client sends nothing after its request
    os._exit(1)


def _exit_successfully(connection: socket.socket) -> None:
    """Skip the interpreter's finalization, which would copy the memory pages of every module."""
    sys.stdout.flush()
    sys.stderr.flush()
    connection.send(b"0")
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    listener_descriptor, dvc_pid = map(int, sys.argv[1:])
    serve_requests(socket.socket(fileno=listener_descriptor), psutil.Process(dvc_pid))
