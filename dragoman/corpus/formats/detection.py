"""Detecting a file's format, and naming the type of a file that is not a corpus."""

import re
import zipfile

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.config import Format
from dragoman.runtime.errors import DragomanError

SIGNATURE_BYTES = 8192
FORMAT_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlf", ".xliff"), "xliff"),
    **dict.fromkeys((".po", ".pot"), "po"),
    **dict.fromkeys((".sgm", ".sgml"), "sgm"),
    ".parquet": "parquet",
    ".tmx": "tmx",
}
XML_PROLOG = r"(?:<[?!](?:--.*?-->|[^>]*>)\s*)*+"
# These take precedence over the suffix: read as lines or as CSV, markup would yield wrong pairs.
FORMAT_SIGNATURES: dict[Format, str] = {
    "tmx": XML_PROLOG + r"<tmx\b",
    "xliff": XML_PROLOG + r"<xliff\b",
    "sgm": XML_PROLOG + r"<(srcset|refset|tstset|mteval)\b",
    "po": r'(#[^\n]*\n\s*)*+msg(id|ctxt) "',
    "jsonl": r'(\[\s*)?\{\s*"[^"\n]*"\s*:',
}
UNSUPPORTED_TEXT_SIGNATURES = {
    "an HTML page": XML_PROLOG + r"<(?i:html)\b|<!(?i:doctype html)",
    "an XML document other than TMX or XLIFF": r"<\?xml\s",
    "a SubRip subtitle file": r"\d+\s+\d+:\d\d:\d\d[,.]\d+ *-->",
    "a WebVTT subtitle file": r"WEBVTT\b",
    "a SubStation Alpha subtitle file": r"\[Script Info\]",
    "an RTF document": r"\{\\rtf",
    "a Git LFS pointer": r"version https://git-lfs",
    "a DVC pointer": r"outs:\s+- ",
}
UNSUPPORTED_BINARY_SIGNATURES = {
    "a PDF document": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0",
    "an audio or video file": rb"RIFF....(WAVE|AVI)|ID3[\x02-\x04]|OggS\0|fLaC[\0\x80]|\0...ftyp",
    "a tar archive": rb".{257}ustar[\0 ].{249}(?<=\0)",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "an SQLite database": rb"SQLite format 3\0",
    "a compiled gettext catalogue (MO)": rb"\xde\x12\x04\x95|\x95\x04\x12\xde",
    "an Arrow file": rb"ARROW1\0|\xff\xff\xff\xff",
    "an OpenDocument text": rb"PK\x03\x04.{26}mimetypeapplication/vnd.oasis.opendocument.text",
    "an EPUB book": rb"PK\x03\x04.{26}mimetypeapplication/epub",
}
ZIP_SIGNATURE, OLE_SIGNATURE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
SPREADSHEET_DIRECTORIES = {"xl", "content.xml"}
DOCUMENT_BY_DIRECTORY = {"word": "a Word document", "ppt": "a PowerPoint presentation"}


def detect_format(file: CorpusFile, is_aligned: bool) -> Format:
    """Detect the format by content, then by suffix; `is_aligned` selects the default.

    Unsupported types are recognized by content alone, since the suffix of a line-aligned file is
    an arbitrary language code.
    """
    prefix = file.read_prefix(SIGNATURE_BYTES)
    for file_type, binary_pattern in UNSUPPORTED_BINARY_SIGNATURES.items():
        if re.match(binary_pattern, prefix, re.DOTALL):
            raise _build_file_type_error(file, file_type)
    suffix_format = FORMAT_BY_SUFFIX.get(file.suffix)
    if prefix.startswith(ZIP_SIGNATURE):
        _validate_zip_is_spreadsheet(file)
        return "excel"
    if prefix.startswith(OLE_SIGNATURE) and suffix_format != "excel":
        raise _build_file_type_error(file, "a Word 97-2003 or other Microsoft Office document")
    text = prefix.decode(file.get_text_encoding(), "replace").lstrip("\ufeff \t\r\n")
    for format_name, pattern in FORMAT_SIGNATURES.items():
        if re.match(pattern, text, re.DOTALL):
            return format_name
    if suffix_format not in ("tmx", "xliff"):  # their parsers check the root element
        for file_type, pattern in UNSUPPORTED_TEXT_SIGNATURES.items():
            if re.match(pattern, text, re.DOTALL):
                raise _build_file_type_error(file, file_type)
    return suffix_format or ("lines" if is_aligned else "delimited")


def _validate_zip_is_spreadsheet(file: CorpusFile) -> None:
    with file.open_seekable() as stream, zipfile.ZipFile(stream) as archive:
        directories = {name.partition("/")[0] for name in archive.namelist()}
    for directory, file_type in DOCUMENT_BY_DIRECTORY.items():
        if directory in directories:
            raise _build_file_type_error(file, file_type)
    if not directories & SPREADSHEET_DIRECTORIES:
        raise DragomanError(f"{file.name} is a zip archive; extract it, or set `member`")


def _build_file_type_error(file: CorpusFile, file_type: str) -> DragomanError:
    return DragomanError(
        f"{file.name} is {file_type}, not a parallel corpus; "
        "give a table of sentence pairs, a TMX, XLIFF or PO file, or two line-aligned text files"
    )
