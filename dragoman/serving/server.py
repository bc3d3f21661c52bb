"""The server process: its socket, its interpreter settings and its shutdown."""

import gc
import logging
import socket
import sys
from collections.abc import Collection, Sequence

import uvicorn

from dragoman.runtime.cpu import get_default_thread_count
from dragoman.runtime.errors import DragomanError
from dragoman.serving.app import create_app
from dragoman.serving.scheduler import Scheduler
from dragoman.serving.served_models import ServedModel

# torch releases the GIL in each of a search's operators. At the default of 5 ms, taking it back
# from a thread that is segmenting text would add seconds to the translation of one line.
GIL_SWITCH_INTERVAL_SECONDS = 2e-5
SHUTDOWN_TIMEOUT_SECONDS = 10


class Server(uvicorn.Server):
    def __init__(self, models: Sequence[ServedModel], allowed_hosts: Collection[str]) -> None:
        self.scheduler = Scheduler(get_default_thread_count())
        config = uvicorn.Config(
            create_app(models, self.scheduler, allowed_hosts),
            lifespan="off",
            ws="none",
            access_log=False,  # a download's URL is its only protection
            log_level="error",
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.scheduler.close()  # uvicorn would wait for the translations in progress
        await super().shutdown(sockets)


def create_listening_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise DragomanError(f"cannot listen on --host {host} --port {port}: {reason}") from None
    # Otherwise a response's body waits for the acknowledgement of its headers, up to 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(
    models: Sequence[ServedModel], listener: socket.socket, allowed_hosts: Collection[str]
) -> None:
    """Serve until SIGINT or SIGTERM. This changes settings of the whole process."""
    server = Server(models, allowed_hosts)
    logging.disable(logging.WARNING)  # the parsers' warnings quote their input
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    gc.freeze()  # a full collection would stop all threads to traverse the libraries and models
    server.run([listener])
