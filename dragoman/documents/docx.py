"""Word documents. The parts that have text are rewritten, and the others are copied."""

import io
import re
import zipfile
import zlib
from copy import copy

from lxml import etree

from dragoman.documents.docx_paragraph import Paragraph
from dragoman.documents.items import BlockTranslator, has_letters
from dragoman.documents.source import MAX_ARCHIVE_BYTES, SourceDocument

MAX_MEMBER_COUNT = 10_000
TEXT_PART_PATTERN = re.compile(r"word/(?:document|header|footer|footnotes|endnotes)\d*\.xml")
# RuntimeError: an encrypted member or an unknown compression method.
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def translate_document(source: SourceDocument, translate: BlockTranslator) -> bytes:
    members = _read_members(source)
    trees = {
        entry: source.parse_xml(content)
        for entry, content in members.items()
        if TEXT_PART_PATTERN.fullmatch(entry.filename)
    }
    paragraphs = [
        paragraph
        for tree in trees.values()
        for element in tree.iter(etree.QName(etree.QName(tree.getroot()).namespace, "p").text)
        if has_letters((paragraph := Paragraph(element)).items)
    ]
    results = translate([paragraph.items for paragraph in paragraphs])
    for paragraph, result in zip(paragraphs, results, strict=True):
        paragraph.write_items(result.items)
    for entry, tree in trees.items():
        members[entry] = etree.tostring(tree, encoding="UTF-8", standalone=True)
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for entry, content in members.items():
            archive.writestr(copy(entry), content)  # with the source's timestamp and compression
    return output.getvalue()


def _read_members(source: SourceDocument) -> dict[zipfile.ZipInfo, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
            entries = archive.infolist()
            if len(entries) > MAX_MEMBER_COUNT:
                raise source.create_error(f"member count exceeds the limit of {MAX_MEMBER_COUNT:,}")
            text_entries = [e for e in entries if TEXT_PART_PATTERN.fullmatch(e.filename)]
            if not any(entry.filename.startswith("word/document") for entry in text_entries):
                raise source.create_error("not a Word document: word/document.xml is missing")
            if any(
                e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries
            ):
                raise source.create_error("not a Word document: a member is not deflated or stored")
            source.validate_size(sum(entry.file_size for entry in entries), MAX_ARCHIVE_BYTES)
            source.validate_size(sum(entry.file_size for entry in text_entries))
            # The declared size bounds the decompression, even if it is false.
            return {entry: archive.open(entry).read(entry.file_size + 1) for entry in entries}
    except ARCHIVE_ERRORS as error:
        raise source.create_error(f"corrupt Word document: {error}") from None
