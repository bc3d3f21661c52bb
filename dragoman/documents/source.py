"""Reading a document within the limits, and the interface of a format's module."""

import codecs
import json
from dataclasses import dataclass
from typing import Protocol

from lxml import etree

from dragoman.documents.items import BlockTranslator
from dragoman.runtime.errors import DragomanError

MAX_DOCUMENT_BYTES = 64 * 2**20
MAX_ARCHIVE_BYTES = 512 * 2**20  # both compressed and uncompressed


@dataclass(frozen=True)
class SourceDocument:
    file_name: str
    content: bytes
    encoding: str | None  # overrides the one that the document declares
    language: str | None  # the target's code, for a document that must declare it

    def create_error(self, message: str) -> DragomanError:
        return DragomanError(f"{self.file_name}: {message}")

    def validate_size(self, byte_count: int, max_byte_count: int = MAX_DOCUMENT_BYTES) -> None:
        if byte_count > max_byte_count:
            raise self.create_error(f"size exceeds the limit of {max_byte_count // 2**20} MiB")

    def decode_text(self, declared_encoding: str = "utf-8") -> "SourceText":
        """Decode the document. A byte order mark overrides `declared_encoding`."""
        content = self.content
        detected_encoding = json.detect_encoding(content)
        encoding = self.encoding or (
            declared_encoding if detected_encoding == "utf-8" else detected_encoding
        )
        try:
            text = content.decode(encoding)
        except LookupError:
            raise self.create_error(f"{encoding!r} is not a text encoding") from None
        except UnicodeDecodeError as error:
            line_number = content.count(b"\n", 0, error.start) + 1
            raise self.create_error(
                f"line {line_number} is not {encoding}; set --encoding"
            ) from None
        if "\0" in text:
            raise self.create_error(f"binary data, not {encoding} text")
        return SourceText(
            text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"),
            "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n",
            content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
        )

    def parse_xml(self, content: bytes) -> etree._ElementTree:
        """libxml2 limits the depth to 256 and the expansion of internal entities."""
        try:
            parser = etree.XMLParser(
                encoding=self.encoding,
                resolve_entities="internal",
                no_network=True,
                strip_cdata=False,
            )
            return etree.fromstring(content, parser).getroottree()
        except (etree.XMLSyntaxError, LookupError) as error:
            message = " ".join(str(getattr(error, "msg", error)).split())
            raise self.create_error(f"invalid XML: {message}") from None


@dataclass(frozen=True)
class SourceText:
    text: str  # with LF line endings and no byte order mark
    newline: str
    has_byte_order_mark: bool

    def encode_output(self, text: str) -> bytes:
        """Encode `text` as UTF-8, with the source's line endings and byte order mark."""
        encoding = "utf-8-sig" if self.has_byte_order_mark else "utf-8"
        return text.replace("\n", self.newline).encode(encoding)


class DocumentFormat(Protocol):
    """The interface of each module that `FORMAT_EXTENSIONS` names."""

    def translate_document(self, source: SourceDocument, translate: BlockTranslator) -> bytes: ...
