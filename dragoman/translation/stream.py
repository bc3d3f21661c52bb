"""Reading and translating the lines of a byte stream as they arrive, in bounded memory."""

import codecs
import io
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from dragoman.runtime.errors import DragomanError
from dragoman.translation.translator import MAX_LINE_CHARACTERS, TranslationRecord, Translator

if TYPE_CHECKING:
    from dragoman.translation.export_engine import ExportEngine

READ_CHUNK_BYTES = 2**17
CONCURRENT_BATCH_COUNT = 3


def iter_record_batches(
    translator: Translator, stream: Any, encoding: str, **options: Any
) -> Generator[list[TranslationRecord], None, None]:
    """Yield the records of each batch of lines, in order. Closing it ends the export's searches.

    CTranslate2 releases the GIL, so one batch is preprocessed or restored during another's search.
    Reading ahead would delay the output for a pipe or a terminal, so it needs a seekable `stream`.
    """
    translate = partial(translator.translate_records, **options)
    batches = iter_line_batches(stream, encoding)
    if translator.engine_name != "export" or not stream.seekable():
        yield from map(translate, batches)
        return
    futures: deque[Future[list[TranslationRecord]]] = deque()
    with ThreadPoolExecutor(CONCURRENT_BATCH_COUNT) as executor:
        try:
            for lines in batches:
                futures.append(executor.submit(translate, lines))
                if len(futures) > CONCURRENT_BATCH_COUNT:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        except BaseException:
            cast("ExportEngine", translator.engine).is_cancelled = True
            raise


def iter_line_batches(stream: Any, encoding: str) -> Iterator[list[str]]:
    """Yield the complete lines of each read: one from a terminal, thousands from a file.

    A line ends with LF, CRLF or CR. `stream` is a buffered binary stream.
    """
    try:
        "".encode(encoding)
    except LookupError:
        raise DragomanError(f"--encoding: {encoding!r} is not a text encoding") from None
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    partial_line, line_count = "", 0
    while True:
        chunk = stream.read1(READ_CHUNK_BYTES)
        try:
            *lines, partial_line = (partial_line + decoder.decode(chunk, not chunk)).split("\n")
        except UnicodeError as error:
            valid_prefix = chunk[: getattr(error, "start", 0)]
            line_number = line_count + len((valid_prefix + b".").splitlines())
            raise DragomanError(f"line {line_number} is not {encoding}; set --encoding") from None
        if not chunk and partial_line:
            lines.append(partial_line)
        if lines and not line_count:
            lines[0] = lines[0].removeprefix("\ufeff")
        line_count += len(lines)
        yield lines
        if not chunk:
            return
        if len(partial_line) > MAX_LINE_CHARACTERS:
            raise DragomanError(
                f"line {line_count + 1} exceeds the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
