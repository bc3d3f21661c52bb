"""XLIFF 1.2 and 2: each segment without a translation gets a target that is marked for review."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from lxml import etree

from dragoman.corpus.formats.translation_units import convert_native_code, get_local_name
from dragoman.corpus.formats.xliff import (
    STANDALONE_CODES,
    UNIT_ELEMENTS,
    XliffSegment,
    get_inherited_attribute,
    get_native_code,
    is_line_break,
    iter_segments,
)
from dragoman.documents.items import Block, BlockTranslator, Code, CodeKind, Item
from dragoman.documents.messages import split_message, split_placeholders
from dragoman.documents.source import SourceDocument

XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
CONTAINER_CODES = ("g", "pc", "mrk")
OPENING_CODES, CLOSING_CODES = ("bpt", "bx", "sc", "sm"), ("ept", "ex", "ec", "em")
UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
APPROVED_STATES = ("final", "signed-off", "reviewed")
END_TAG = object()  # the markup of the code that ends a container


def translate_document(source: SourceDocument, translate: BlockTranslator) -> bytes:
    tree = source.parse_xml(source.content)
    root = tree.getroot()
    if get_local_name(root) != "xliff":
        raise source.create_error(f"root element is <{get_local_name(root)}>, expected <xliff>")
    segments = [
        (unit, segment, _get_segmented_source(segment))
        for unit in root.iter(*(f"{{*}}{name}" for name in UNIT_ELEMENTS))
        for segment in iter_segments(unit)
        if _needs_translation(unit, segment)
    ]
    results = translate([list(_iter_items(element, unit)) for unit, _, element in segments])
    for (unit, segment, element), (items, flags) in zip(segments, results, strict=True):
        target = _create_target(unit, element) if segment.target is None else segment.target
        _write_items(target, items)
        if get_local_name(unit) == "unit":
            element.getparent().attrib.update({"state": "initial", "subState": "dragoman:mt"})
            root.set("trgLang", root.get("trgLang") or source.language or "und")  # it is required
        else:
            state = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
            unit.find("{*}target").attrib.update(state)
        if flags:
            _add_note(unit, f"dragoman: {', '.join(flags)}")
    for file in root.iterfind("{*}file[@source-language]") if source.language else ():
        file.set("target-language", file.get("target-language") or source.language)
    return etree.tostring(tree, encoding="UTF-8", xml_declaration=True) + b"\n"


def _needs_translation(unit: etree._Element, segment: XliffSegment) -> bool:
    """A target that copies the source is no translation if its state says so."""
    source, target = segment.source, segment.target
    state = get_inherited_attribute(source if target is None else target, "state")
    if state in APPROVED_STATES or unit.get("approved") == "yes" or _is_empty(source):
        return False
    if target is None or _is_empty(target):
        return True
    return state in UNTRANSLATED_STATES and list(target.itertext()) == list(source.itertext())


def _is_empty(element: etree._Element) -> bool:
    return not "".join(element.itertext()).strip() and all(
        child.get("mtype") == "seg" for child in element.iterdescendants()
    )


def _get_segmented_source(segment: XliffSegment) -> etree._Element:
    """A target must have the segment markers of <seg-source>, if there is one."""
    segmented = segment.source.getparent().find("{*}seg-source")
    return segment.source if segmented is None else segmented


def _iter_items(element: etree._Element, unit: etree._Element) -> Iterator[Item]:
    is_preserved = get_inherited_attribute(element, XML_SPACE) == "preserve"
    split = split_message if is_preserved else split_placeholders
    yield from split(element.text or "")
    for child in element:
        name, is_ordered = get_local_name(child), child.get("canReorder", "yes") != "yes"
        if child.get("translate") == "no" or child.get("mtype") == "protected":
            yield Code("word" if name in CONTAINER_CODES else "marker", child)
        elif name in CONTAINER_CODES:
            is_segment = child.get("mtype") == "seg"
            yield Code("boundary" if is_segment else "open", (child,), name, is_ordered)
            yield from _iter_items(child, unit)
            yield Code("boundary" if is_segment else "close", END_TAG, name, is_ordered)
        else:
            pair_id = child.get("rid") or child.get("startRef") or child.get("id")
            yield Code(_classify_code(child, unit), child, f"#{pair_id}", is_ordered)
        yield from split(child.tail or "")


def _classify_code(code: etree._Element, unit: etree._Element) -> CodeKind:
    name = get_local_name(code)
    if name in OPENING_CODES + CLOSING_CODES:
        return "open" if name in OPENING_CODES else "close"
    if name not in STANDALONE_CODES:
        return "marker"
    native_code = get_native_code(code, unit)
    text = convert_native_code(native_code, is_line_break(code), True)
    return "word" if text.strip() or not (text or native_code) else "marker"


def _create_target(unit: etree._Element, source: etree._Element) -> etree._Element:
    if get_local_name(source) == "mrk":
        return etree.SubElement(unit.find("{*}target"), source.tag, source.attrib)
    target = source.makeelement(etree.QName(etree.QName(source).namespace, "target"))
    if space := source.get(XML_SPACE):
        target.set(XML_SPACE, space)
    _insert_after(source, target)
    return target


def _insert_after(sibling: etree._Element, element: etree._Element) -> None:
    """Insert `element` with the indentation of `sibling`."""
    previous, tail = sibling.getprevious(), sibling.tail
    sibling.tail = None
    sibling.addnext(element)
    sibling.tail = sibling.getparent().text if previous is None else previous.tail
    element.tail = tail


def _write_items(target: etree._Element, items: Block) -> None:
    target.text, target[:] = None, []
    parent = target
    previous: Any = None  # the last child of `parent`
    for item in items:
        markup: Any = item if isinstance(item, str) else item.markup
        if isinstance(markup, str) and previous is None:
            parent.text = (parent.text or "") + markup
        elif isinstance(markup, str):
            previous.tail = (previous.tail or "") + markup
        elif markup is END_TAG:
            parent, previous = parent.getparent(), parent
        elif isinstance(markup, tuple):  # the start tag of a container
            parent, previous = etree.SubElement(parent, markup[0].tag, markup[0].attrib), None
        else:
            previous = deepcopy(markup)
            previous.tail = None
            parent.append(previous)


def _add_note(unit: etree._Element, text: str) -> None:
    namespace = etree.QName(unit).namespace
    note = unit.makeelement(etree.QName(namespace, "note"))
    note.text = text
    if get_local_name(unit) == "trans-unit":
        _insert_after(unit.find("{*}target"), note)
        return
    if (notes := unit.find("{*}notes")) is None:
        notes = unit.makeelement(etree.QName(namespace, "notes"))
        first = next(unit.iterchildren("{*}originalData", "{*}segment", "{*}ignorable"))
        first.addprevious(notes)
        notes.tail = unit.text
    notes.append(note)
