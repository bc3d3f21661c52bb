"""Translation of a document, which a child process parses if it is large.

Parsing a book takes seconds of pure Python. In a thread it would take the GIL from the search at
each of torch's operators, and could not be cancelled. The child sends its lines to the parent.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

from dragoman.documents.translate import RecordTranslator, translate_document
from dragoman.serving.scheduled_translator import ScheduledTranslator
from dragoman.serving.scheduler import LARGE_JOB_BYTES
from dragoman.translation.postprocessing import TranslationRecord


class TranslatedDocument(NamedTuple):
    content: bytes
    segment_count: int
    flagged_count: int


def translate_in_job(
    translator: ScheduledTranslator, content: bytes, filename: str, **options: Any
) -> TranslatedDocument:
    """`options` are those of `translate_document`."""
    if len(content) <= LARGE_JOB_BYTES:  # starting a process would take longer than parsing
        return _translate_in_process(translator, content, filename, options)
    with subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import run_child; run_child()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # a parser's warnings may quote the document
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    ) as child:
        assert child.stdin and child.stdout
        job = translator.job
        job.on_cancel = child.kill
        try:
            job.raise_if_cancelled()
            _send_message(child.stdin, (content, filename, options))
            while not isinstance(message := pickle.load(child.stdout), TranslatedDocument):
                if isinstance(message, Exception):
                    raise message
                lines, line_options = message
                _send_message(child.stdin, translator.translate_records(lines, **line_options))
            return message
        finally:
            child.kill()
            job.raise_if_cancelled()  # instead of the error of the closed pipe


class ParentTranslator:
    def translate_records(self, lines: Iterable[str], **options: Any) -> list[TranslationRecord]:
        _send_message(sys.stdout.buffer, (list(lines), options))
        return pickle.load(sys.stdin.buffer)


def run_child() -> None:
    try:
        result = _translate_in_process(ParentTranslator(), *pickle.load(sys.stdin.buffer))
    except Exception as error:
        _send_message(sys.stdout.buffer, error)
    else:
        _send_message(sys.stdout.buffer, result)


def _translate_in_process(
    translator: RecordTranslator, content: bytes, filename: str, options: dict[str, Any]
) -> TranslatedDocument:
    translation, summary = translate_document(translator, content, filename, **options)
    return TranslatedDocument(translation, summary.segment_count, summary.flagged_count)


def _send_message(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()
