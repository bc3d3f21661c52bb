"""The conversion of a WordprocessingML paragraph to items and back."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from lxml import etree

from dragoman.corpus.formats.translation_units import get_local_name
from dragoman.documents.items import Block, Code, CodeKind

XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
CONTAINERS = ("hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "sdtContent", "dir")
# Word recomputes these, and they split runs inside words.
CACHED_ELEMENTS = ("proofErr", "lastRenderedPageBreak", "softHyphen")
INVISIBLE_PROPERTIES = ("lang", "noProof")
CODE_KINDS: dict[str, CodeKind] = {
    **dict.fromkeys(("tab", "ptab"), "boundary"),
    **dict.fromkeys(("br", "cr"), "line_break"),
    **dict.fromkeys(("fldSimple", "oMath", "ruby", "object"), "word"),
}
CODE_STYLE_PATTERN = re.compile("code|verbatim|preformatted", re.IGNORECASE)
NO_BREAK_HYPHEN = "\u2011"


class _RunContent(NamedTuple):
    value: Any  # text, or a child of a run
    properties: etree._Element | None


class _Container(NamedTuple):
    element: etree._Element | None  # None ends the innermost container


class _Formatting(NamedTuple):
    properties: etree._Element | None  # of the following text


_Atom = _RunContent | Code
_FormattingKey = tuple[object, ...]


class Paragraph:
    """The most frequent character formatting is the default, and each other one a pair of codes."""

    def __init__(self, element: etree._Element) -> None:
        self.element, self.namespace = element, etree.QName(element).namespace
        is_code = self._has_code_style(element.find("{*}pPr"))
        atoms = [] if is_code else self._merge_fields(self._iter_atoms(element))
        lengths: Counter[_FormattingKey] = Counter()
        properties: dict[_FormattingKey, etree._Element | None] = {}
        for atom in atoms:
            if isinstance(atom, _RunContent):
                lengths[key := _get_formatting_key(atom.properties)] += len(atom.value)
                properties.setdefault(key, atom.properties)
        # Unformatted text is preferred, so that the words that a translation adds are unformatted.
        self.default_key = max(lengths, key=lambda key: (not key, lengths[key]), default=())
        self.default_properties = properties.get(self.default_key)
        self.items = list(self._iter_items(atoms))

    def write_items(self, items: Block) -> None:
        self.element[:] = self.element.findall("{*}pPr")
        parent, properties = self.element, self.default_properties
        pending: list[Any] = items[::-1]
        while pending:
            match item := pending.pop():
                case Code():
                    pending.append(item.markup)
                case list():
                    pending += reversed(item)
                case str():
                    self._append_run(parent, _RunContent(item, properties))
                case _RunContent():
                    self._append_run(parent, item)
                case _Formatting():
                    properties = item.properties
                case _Container(None):
                    parent = parent.getparent()
                case _Container(container) if container is not None:
                    container[:] = [child for child in container if _is_properties(child)]
                    parent.append(container)
                    parent = container
                case _:
                    parent.append(item)

    def _append_run(self, parent: etree._Element, content: _RunContent) -> None:
        run = etree.SubElement(parent, self._qualify_name("r"))
        if content.properties is not None:
            run.append(deepcopy(content.properties))
        if not isinstance(content.value, str):
            run.append(content.value)  # moved, because a text box in it has paragraphs to rewrite
            return
        for index, text in enumerate(content.value.split(NO_BREAK_HYPHEN)):
            if index:
                etree.SubElement(run, self._qualify_name("noBreakHyphen"))
            etree.SubElement(run, self._qualify_name("t"), {XML_SPACE: "preserve"}).text = text

    def _qualify_name(self, name: str) -> str:
        return f"{{{self.namespace}}}{name}"

    def _has_code_style(self, properties: etree._Element | None) -> bool:
        styles = () if properties is None else properties.iterchildren("{*}pStyle", "{*}rStyle")
        return any(CODE_STYLE_PATTERN.search(s.get(self._qualify_name("val"), "")) for s in styles)

    def _iter_atoms(self, parent: etree._Element) -> Iterator[_Atom]:
        for child in parent:
            name = get_local_name(child)
            if name == "r":
                yield from self._iter_run_atoms(child)
            elif name in CONTAINERS:
                yield Code("open", _Container(child), name)
                yield from self._iter_atoms(child)
                yield Code("close", _Container(None), name)
            elif name not in CACHED_ELEMENTS and not _is_properties(child):
                yield Code(CODE_KINDS.get(name, "marker"), child)

    def _iter_run_atoms(self, run: etree._Element) -> Iterator[_Atom]:
        properties = run.find("{*}rPr")
        if self._has_code_style(properties):
            yield Code("word", run)
            return
        for child in run:
            name = get_local_name(child)
            if name in ("t", "noBreakHyphen"):
                yield _RunContent(child.text or NO_BREAK_HYPHEN * (name != "t"), properties)
            elif name != "rPr" and name not in CACHED_ELEMENTS:
                is_page_break = child.get(self._qualify_name("type")) in ("page", "column")
                kind = "boundary" if is_page_break else CODE_KINDS.get(name, "marker")
                field_part = child.get(self._qualify_name("fldCharType"), name)
                yield Code(kind, _RunContent(child, properties), field_part)

    @staticmethod
    def _merge_fields(atoms: Iterable[_Atom]) -> list[_Atom]:
        """Convert a hyperlink field to a pair, and a computed one, such as PAGE, to a word."""
        merged: list[_Atom] = []
        starts = []
        for atom in atoms:
            merged.append(atom)
            if isinstance(atom, Code) and atom.name == "begin":
                starts.append(len(merged) - 1)
            elif isinstance(atom, Code) and atom.name == "end" and starts:
                field = merged[(start := starts.pop()) :]
                names = [part.name if isinstance(part, Code) else "" for part in field]
                instruction = "".join(
                    part.markup.value.text or ""
                    for part in field
                    if isinstance(part, Code) and part.name == "instrText"
                )
                if "separate" not in names:  # without a result, such as an index entry
                    merged[start:] = [Code("marker", field)]
                elif instruction.split()[:1] == ["HYPERLINK"]:
                    index = names.index("separate") + 1
                    opening = Code("open", field[:index], "field")
                    merged[start:] = [opening, *field[index:-1], Code("close", atom, "field")]
                else:
                    merged[start:] = [
                        Code("word", field, is_ordered=not {*names}.isdisjoint(CONTAINERS))
                    ]
        return merged

    def _iter_items(self, atoms: list[_Atom]) -> Iterator[str | Code]:
        current_key = self.default_key
        for atom in [*atoms, None]:
            if isinstance(atom, _RunContent):
                key = _get_formatting_key(atom.properties)
            else:
                is_inside = atom is not None and atom.kind in ("marker", "word", "line_break")
                key = current_key if is_inside else self.default_key
            if key != current_key and current_key != self.default_key:
                yield Code("close", _Formatting(self.default_properties), "formatting")
            if key not in (current_key, self.default_key) and isinstance(atom, _RunContent):
                yield Code("open", _Formatting(atom.properties), "formatting")
            current_key = key
            if atom is not None:
                yield atom.value if isinstance(atom, _RunContent) else atom


def _is_properties(element: etree._Element) -> bool:
    return get_local_name(element).endswith("Pr")


def _get_formatting_key(properties: etree._Element | None) -> _FormattingKey:
    elements = () if properties is None else properties.iterdescendants()
    return tuple(
        (element.tag, *sorted(element.items()))
        for element in elements
        if get_local_name(element) not in INVISIBLE_PROPERTIES
    )
