"""The document formats and their file extensions. This module imports no format's library."""

from pathlib import Path

from dragoman.runtime.errors import DragomanError

# Each format but "text" is the module of the same name in this package.
FORMAT_EXTENSIONS = {
    "po": (".po", ".pot"),
    "xliff": (".xlf", ".xliff"),
    "srt": (".srt",),
    "vtt": (".vtt",),
    "markdown": (".md", ".markdown"),
    "html": (".html", ".htm"),
    "docx": (".docx",),
    "text": (".txt",),
}
UNSUPPORTED_SIGNATURES = {
    b"%PDF-": "PDF",
    b"{\\rtf": "RTF",
    b"\xd0\xcf\x11\xe0": "legacy or encrypted Microsoft Office",
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
}


def resolve_format(path: Path, format: str | None = None) -> str:
    """Return `format` if it is given, else that of the extension of `path`, else "text"."""
    if format is None:
        suffix = path.suffix.lower()
        return next(
            (name for name in FORMAT_EXTENSIONS if suffix in FORMAT_EXTENSIONS[name]), "text"
        )
    if format not in FORMAT_EXTENSIONS:
        raise DragomanError(f"format must be one of {', '.join(FORMAT_EXTENSIONS)}, not {format!r}")
    return format


def validate_signature(file_name: str, prefix: bytes, format: str) -> None:
    """Reject a file that starts with the signature of an unsupported format."""
    for signature, description in UNSUPPORTED_SIGNATURES.items():
        if prefix.startswith(signature) and (format, description) != ("docx", "zip"):
            raise DragomanError(
                f"{file_name}: cannot translate {description} data as {format}; "
                f"the supported formats are {', '.join(FORMAT_EXTENSIONS)}"
            )
