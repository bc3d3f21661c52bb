"""gettext PO catalogues."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polib

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.table import Row, Table
from dragoman.runtime.errors import DragomanError

HEADER_BYTES = 2**16
# An escaped backslash, or a sequence of the escapes that polib does not resolve.
ESCAPE_PATTERN = re.compile(r"\\\\|((?:\\(?:a|[0-7]{1,3}|x[\da-fA-F]{1,2}))+)")
UNTERMINATED_STRING_PATTERN = re.compile(
    r'^(?:msg\S*+)?[ \t]*+"(?:[^"\\\n]|\\.)*+\\?$', re.MULTILINE
)


class _CatalogueText(str):
    """polib calls `splitlines`, which would also end a line at U+2028 and similar characters."""

    def splitlines(self, keepends: bool = False) -> list[str]:
        return self.split("\n")


def load_catalogue(file: CorpusFile) -> polib.POFile:
    """Parse a catalogue, decoded with its header's charset unless `file.encoding` overrides it."""
    if file.get_text_encoding() == "utf-8":
        header = file.read_prefix(HEADER_BYTES).decode("latin-1")
        file = replace(file, encoding=polib.detect_encoding(header))
    return parse_catalogue(file.iter_lines(), file.name, file.encoding)


def parse_catalogue(lines: Iterable[str], file_name: str, charset: str) -> polib.POFile:
    """Parse decoded lines. `charset` is that of the bytes in octal and hexadecimal escapes."""

    def resolve_escapes(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        escapes = match[1].replace("\\a", "\\7").split("\\")[1:]
        values = (int(e[1:], 16) if e[0] == "x" else int(e, 8) % 256 for e in escapes)
        return polib.escape(bytes(values).decode(charset, errors="replace"))

    text = "".join(f"{ESCAPE_PATTERN.sub(resolve_escapes, line)}\n" for line in lines)
    if match := UNTERMINATED_STRING_PATTERN.search(text):  # polib would accept it
        line_number = text.count("\n", 0, match.start()) + 1
        raise DragomanError(f"{file_name}, line {line_number}: invalid PO syntax")
    try:
        return polib.pofile(_CatalogueText(text), encoding="utf-8")
    except OSError as error:
        if not (line := re.search(r"\((line \d+)\)", str(error))):
            raise
        raise DragomanError(f"{file_name}, {line[1]}: invalid PO syntax") from None


def open_po_table(file: CorpusFile) -> Table:
    catalogue = load_catalogue(file)
    column_names = [
        catalogue.metadata.get("X-Source-Language") or "source",
        catalogue.metadata.get("Language") or "target",
    ]
    return Table("gettext PO", _iter_rows(catalogue), column_names, is_directed=True)


def _iter_rows(catalogue: polib.POFile) -> Iterator[Row]:
    """A fuzzy entry gets an empty target, so that it is counted among the dropped pairs."""
    for entry in catalogue:
        if entry.obsolete or not entry.msgid:
            continue
        forms = [form for _, form in sorted(entry.msgstr_plural.items())]
        if not forms:
            pairs = [(entry.msgid, entry.msgstr)]
        elif len(forms) == 1:
            pairs = [(entry.msgid_plural, forms[0])]
        else:
            singular, plural = forms[1:4:2] if len(forms) == 6 else forms[:2]  # Arabic has a zero
            pairs = [(entry.msgid, singular), (entry.msgid_plural, plural)]
        for source, target in pairs:
            yield entry.linenum or 1, (source, "" if entry.fuzzy else target)
