"""The subprocess of the pyfunc model: translates JSON Lines requests until stdin is closed."""

import json
import os
import signal
import sys
from functools import cache
from typing import Any

from dragoman.runtime.errors import DragomanError
from dragoman.translation.translator import Translator


def serve_requests(model_path: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    # Redirect stdout to stderr, so that no library's output is parsed as a response.
    responses = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    load_translator = cache(Translator.load)
    for request in sys.stdin:
        response: dict[str, Any]
        try:
            response = {"predictions": _predict(load_translator(model_path), **json.loads(request))}
        except DragomanError as error:
            response = {"error": str(error), "is_invalid_input": True}
        except Exception as error:
            response = {"error": f"{type(error).__name__}: {error}", "is_invalid_input": False}
        print(json.dumps(response), file=responses, flush=True)


def _predict(
    translator: Translator, lines: list[str], n_best: int = 0, **options: Any
) -> list[Any]:
    if n_best == 0:
        return translator.translate(lines, **options)
    return [record.to_dict() for record in translator.translate_records(lines, n_best, **options)]
