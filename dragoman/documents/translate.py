"""Translation of a file in any of the document formats."""

import io
import os
import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, TypedDict, Unpack, cast

from dragoman.documents.blocks import DocumentTranslator, ProgressCallback
from dragoman.documents.formats import resolve_format, validate_signature
from dragoman.documents.output import resolve_output_path
from dragoman.documents.source import (
    MAX_ARCHIVE_BYTES,
    MAX_DOCUMENT_BYTES,
    DocumentFormat,
    SourceDocument,
)
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import open_atomic
from dragoman.translation.postprocessing import TranslationRecord
from dragoman.translation.stream import iter_line_batches

LANGUAGE_CODE_PATTERN = re.compile(r"[a-zA-Z]{2,3}(?:[-_][a-zA-Z\d]{2,8})*", re.ASCII)


class RecordTranslator(Protocol):
    def translate_records(
        self,
        lines: Iterable[str],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        tag: str | None = None,
    ) -> list[TranslationRecord]: ...


class FileSummary(NamedTuple):
    segment_count: int
    flagged_count: int
    records: list[TranslationRecord]  # of the segments, with tags for their inline markup


class DocumentOptions(TypedDict, total=False):
    format: str | None  # by default that of the file extension
    beam: int | None
    length_penalty: float | None
    tag: str | None
    encoding: str | None  # by default the declared one, or UTF-8
    language: str | None  # the target's code, for a PO or XLIFF file that declares none
    on_progress: ProgressCallback | None  # receives the translated and the total segment count


def translate_file(
    translator: RecordTranslator,
    path: str | os.PathLike[str],
    output_path: str | os.PathLike[str],
    **options: Unpack[DocumentOptions],
) -> FileSummary:
    """Write the translation of `path` to `output_path`, atomically."""
    path = Path(path)
    output_path = resolve_output_path(Path(output_path), [path])
    with path.open("rb") as stream:
        content = read_document(stream, resolve_format(path, options.get("format")))
    translation, summary = translate_document(translator, content, path.name, **options)
    with open_atomic(output_path) as output:
        output.write(translation)
    return summary


def read_document(stream: BinaryIO, format: str) -> bytes:
    """Read no more than `translate_document` needs to reject an oversized document."""
    return stream.read(_get_max_byte_count(format) + 1)


def translate_document(
    translator: RecordTranslator,
    content: bytes,
    file_name: str,
    *,
    format: str | None = None,
    beam: int | None = None,
    length_penalty: float | None = None,
    tag: str | None = None,
    encoding: str | None = None,
    language: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> tuple[bytes, FileSummary]:
    """Translate a document in memory; see `DocumentOptions`. Threads may call it concurrently."""
    format = resolve_format(Path(file_name), format)
    validate_signature(file_name, content, format)
    if language and not LANGUAGE_CODE_PATTERN.fullmatch(language):
        raise DragomanError(f"language must be a code such as fr or pt-BR, not {language!r}")
    language = language or getattr(translator, "languages", (None, None))[1]
    source = SourceDocument(file_name, content, encoding, language and language.replace("_", "-"))
    source.validate_size(len(content), _get_max_byte_count(format))
    document_translator = DocumentTranslator(
        lambda lines: translator.translate_records(
            lines, beam=beam, length_penalty=length_penalty, tag=tag
        ),
        on_progress,
    )
    if format == "text":
        batches = iter_line_batches(io.BytesIO(content), encoding or "utf-8")
        records = document_translator.translate_lines([line for b in batches for line in b])
        translation = "".join(f"{record.translations[0].text}\n" for record in records).encode()
    else:
        module = cast(DocumentFormat, import_module(f"dragoman.documents.{format}"))
        translation = module.translate_document(source, document_translator.translate_blocks)
    records = document_translator.records
    return translation, FileSummary(len(records), sum(bool(r.flags) for r in records), records)


def _get_max_byte_count(format: str) -> int:
    return MAX_ARCHIVE_BYTES if format == "docx" else MAX_DOCUMENT_BYTES
