"""Streaming access to a plain file, a compressed file or a zip member, within the size limits."""

import codecs
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Self, cast

from xopen import xopen

from dragoman.corpus.config import COMPRESSION_SUFFIX_PATTERN
from dragoman.runtime.errors import DragomanError

MAX_FILE_BYTES = 2 * 2**30
MAX_LINE_COUNT = 50_000_000
MAX_LINE_LENGTH = 2**20
CHUNK_SIZE = MAX_LINE_LENGTH  # so only a line that spans chunks can exceed the limit
MAX_LISTED_MEMBERS = 8
CRLF_PATTERN = re.compile(r"\r\r?\n")  # Python's csv module can write two CRs on Windows
ENCODING_HINT = "set `encoding` to the file's encoding, such as cp1252"


@dataclass(frozen=True)
class CorpusFile:
    path: Path
    member: str | None = None
    encoding: str = "utf-8"

    @classmethod
    def resolve(cls, path: Path, member: str | None, encoding: str) -> Self:
        """Check that `member` is in the zip archive. It may be omitted if there is only one."""
        if member is None and path.suffix.lower() != ".zip":
            return cls(path, None, encoding)
        with zipfile.ZipFile(path) as archive:
            names = [
                entry.filename
                for entry in archive.infolist()
                if not entry.is_dir() and not PurePosixPath(entry.filename).name.startswith(".")
            ]
        if member in names or (member is None and len(names) == 1):
            return cls(path, member or names[0], encoding)
        listing = ", ".join(names[:MAX_LISTED_MEMBERS])
        ellipsis = ", ..." if len(names) > MAX_LISTED_MEMBERS else ""
        raise DragomanError(f"{path.name}: set `member` to one of: {listing}{ellipsis}")

    @property
    def name(self) -> str:
        return f"{self.path.name}:{self.member}" if self.member else self.path.name

    @property
    def suffix(self) -> str:
        """The lowercase file extension, ignoring that of the compression."""
        return PurePosixPath(COMPRESSION_SUFFIX_PATTERN.sub("", self.name.lower())).suffix

    def validate_size(self, byte_count: int) -> None:
        if byte_count > MAX_FILE_BYTES:
            raise DragomanError(f"{self.name}: uncompressed size exceeds the limit of 2 GiB")

    def validate_limits(self) -> None:
        """Scan the whole file in constant memory, so that an oversized one is never parsed."""
        for _ in self.iter_byte_chunks():
            pass

    def read_prefix(self, byte_count: int) -> bytes:
        with self._open() as stream:
            return self._read(stream, byte_count)

    def get_text_encoding(self) -> str:
        """The configured encoding; a byte order mark overrides the default."""
        if self.encoding != "utf-8":
            return self.encoding
        return json.detect_encoding(self.read_prefix(4))

    @contextmanager
    def open_seekable(self) -> Iterator[BinaryIO]:
        """Open the file for random access. Compressed content is decompressed into memory."""
        with self._open() as stream:
            is_plain = isinstance(getattr(stream, "raw", None), io.FileIO)
            yield stream if is_plain else io.BytesIO(b"".join(self.iter_byte_chunks()))

    def iter_byte_chunks(self) -> Iterator[bytes]:
        byte_count = line_count = 0
        with self._open() as stream:
            while chunk := self._read(stream, CHUNK_SIZE):
                byte_count += len(chunk)
                self.validate_size(byte_count)
                line_count += max(chunk.count(b"\n"), chunk.count(b"\r"))
                if line_count > MAX_LINE_COUNT:
                    raise DragomanError(
                        f"{self.name}: line count exceeds the limit of {MAX_LINE_COUNT:,}"
                    )
                yield chunk

    def iter_text_chunks(self) -> Iterator[str]:
        encoding, line_number = self.get_text_encoding(), 1
        try:
            for index, text in enumerate(codecs.iterdecode(self.iter_byte_chunks(), encoding)):
                if index == 0 and text.count("\0", 0, 1000) > len(text[:1000]) / 10:
                    raise DragomanError(
                        f"{self.name}, line 1: binary data, not {encoding} text; {ENCODING_HINT}"
                    )
                line_number += text.count("\n")
                yield text.removeprefix("\ufeff") if index == 0 else text
        except UnicodeDecodeError as error:
            line_number += error.object.count(b"\n", 0, error.start)
            raise DragomanError(
                f"{self.name}, line {line_number}: not valid {encoding}; {ENCODING_HINT}"
            ) from None

    def iter_lines(self) -> Iterator[str]:
        """Yield lines without their terminators.

        Unicode line separators end no line, and a bare CR only if it is the file's usual
        terminator: a stray one would otherwise misalign all the following pairs.
        """
        remainder, line_count, cr_replacement = "", 0, None
        for chunk in self.iter_text_chunks():
            text = CRLF_PATTERN.sub("\n", remainder + chunk)
            if cr_replacement is None:
                cr_replacement = "\n" if text.count("\r") > text.rstrip().count("\n") else " "
            # The LF that follows trailing CRs may start the next chunk.
            deferred_crs = "\r\r" if text.endswith("\r\r") else "\r" * text.endswith("\r")
            text = text.removesuffix(deferred_crs)
            lines = text.replace("\r", cr_replacement).split("\n")
            if len(lines[0]) > MAX_LINE_LENGTH:
                raise DragomanError(
                    f"{self.name}, line {line_count + 1}: "
                    f"length exceeds the limit of {MAX_LINE_LENGTH:,} characters"
                )
            remainder = lines.pop() + deferred_crs
            line_count += len(lines)
            yield from lines
        if remainder:
            yield remainder.rstrip("\r")

    def _read(self, stream: BinaryIO, byte_count: int) -> bytes:
        try:
            return stream.read(byte_count)
        except Exception as error:  # each of xopen's backends has its own exception types
            raise DragomanError(f"{self.name} is corrupt: {error}") from None

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with ExitStack() as stack:
            stream: BinaryIO
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                entry = archive.getinfo(self.member)
                self.validate_size(entry.file_size)
                if entry.flag_bits & 1:
                    raise DragomanError(f"{self.name} is encrypted; extract it first")
                stream = cast(BinaryIO, stack.enter_context(archive.open(entry)))
            else:
                self.validate_size(self.path.stat().st_size)
                stream = stack.enter_context(self.path.open("rb"))
            # threads=0 decompresses in this process instead of starting an external program.
            yield stack.enter_context(xopen(stream, "rb", threads=0))
