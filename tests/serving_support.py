"""A real server on loopback, in a thread of the test process."""

import shutil
import threading
from contextlib import contextmanager

from support import REPOSITORY_ROOT, SAMPLE_PATH

from dragoman.runtime.files import write_json
from dragoman.serving.server import Server, create_listening_socket

FORMAT_1_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored" / "format-1"
SOURCES = [row.split("\t")[0] for row in SAMPLE_PATH.read_text("utf-8").splitlines()[1:]]


@contextmanager
def serve_models(models, allowed_hosts=()):
    """Yield the URL and the scheduler of a server for `models`."""
    server = Server(models, allowed_hosts)
    with create_listening_socket("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url, server.scheduler
        finally:
            server.should_exit = True
            thread.join()


def copy_model(path, output_path, **scores):
    shutil.copytree(path, output_path)
    write_json(output_path / "scores.json", scores)
    return output_path
