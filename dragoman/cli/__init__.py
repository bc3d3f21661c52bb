"""The entry point of the `dragoman` command. It imports nothing slow before it handles Ctrl-C."""

import io
import os
import signal
import sys

from dragoman.runtime.errors import DragomanError

INTERRUPTED_EXIT_STATUS = 130


def main() -> None:
    is_interrupted = False

    def handle_interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        sys.unraisablehook = lambda _: None  # the exception may be raised inside a finalizer
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_interrupt)
    os.environ.setdefault("DVC_NO_ANALYTICS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        from dragoman.cli.commands import app

        app(prog_name="dragoman")  # Typer exits silently on a broken pipe
    except BaseException as error:
        # Extension modules convert a KeyboardInterrupt during their import to an ImportError.
        if is_interrupted and not isinstance(error, SystemExit):
            sys.exit(INTERRUPTED_EXIT_STATUS)
        if isinstance(error, DragomanError | OSError):
            sys.stdout.flush()
            sys.exit(f"error: {error}")
        raise
