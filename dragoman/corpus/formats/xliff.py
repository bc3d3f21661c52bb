"""XLIFF 1.2 and 2 documents."""

from collections.abc import Iterator
from dataclasses import dataclass

from lxml import etree

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.config import ColumnSelector
from dragoman.corpus.formats.translation_units import (
    TranslationUnit,
    build_unit_table,
    convert_native_code,
    get_local_name,
    iter_elements,
    normalize_language_code,
)
from dragoman.corpus.table import Table

UNIT_ELEMENTS = ["trans-unit", "unit"]  # of versions 1.2 and 2
PAIRED_CODES = ("bpt", "ept", "it", "bx", "ex", "sc", "ec")
STANDALONE_CODES = ("ph", "x")
UNFINISHED_STATE_PREFIXES = ("new", "needs-", "initial")


@dataclass(frozen=True)
class XliffSegment:
    source: etree._Element
    target: etree._Element | None
    is_finished: bool  # False if the state marks the target as a draft


def open_xliff_table(file: CorpusFile, columns: list[ColumnSelector] | None) -> Table:
    return build_unit_table(file, "XLIFF", _iter_units(file), columns)


def iter_segments(unit: etree._Element) -> Iterator[XliffSegment]:
    """Yield the segments of a <trans-unit> or <unit>, unless it is marked `translate="no"`."""
    if get_inherited_attribute(unit, "translate") == "no":
        return
    for parent in unit.findall("{*}segment") or [unit]:
        source, target = parent.find("{*}source"), parent.find("{*}target")
        state = (parent if target is None or parent is not unit else target).get("state", "")
        is_finished = not state.startswith(UNFINISHED_STATE_PREFIXES)
        target_markers = _find_segment_markers(target)
        source_markers = _find_segment_markers(parent.find("{*}seg-source"))
        if source_markers and target_markers:
            for marker_id, marker in source_markers.items():
                yield XliffSegment(marker, target_markers.get(marker_id), is_finished)
        elif source is not None:
            yield XliffSegment(source, target, is_finished)


def extract_text(element: etree._Element, unit: etree._Element) -> str:
    """The text of a segment's source or target, with its inline codes converted."""
    texts = [element.text or ""]
    for child in element:
        name = get_local_name(child)
        if name in PAIRED_CODES + STANDALONE_CODES:
            code = get_native_code(child, unit)
            texts.append(convert_native_code(code, is_line_break(child), name in STANDALONE_CODES))
        elif name == "cp":  # a character that XML cannot hold, such as a control character
            texts.append(" ")
        elif child.get("mtype") != "x-sdl-deleted":  # a tracked deletion
            texts.append(extract_text(child, unit))
        texts.append(child.tail or "")
    return "".join(texts)


def is_line_break(code: etree._Element) -> bool:
    return code.get("ctype") in ("lb", "pb") or code.get("subType") == "xlf:lb"


def _iter_units(file: CorpusFile) -> Iterator[TranslationUnit]:
    """A draft gets an empty target, so that it is counted among the dropped pairs."""
    for unit in iter_elements(file, "xliff", UNIT_ELEMENTS):
        source_language, target_language = (
            normalize_language_code(get_inherited_attribute(unit, *names))
            for names in (("source-language", "srcLang"), ("target-language", "trgLang"))
        )
        source_language = source_language or "source"
        if target_language in ("", source_language):
            target_language = "target"
        for segment in iter_segments(unit):
            has_target = segment.target is not None and segment.is_finished
            variants = [
                (source_language, extract_text(segment.source, unit)),
                (target_language, extract_text(segment.target, unit) if has_target else ""),
            ]
            yield TranslationUnit(segment.source.sourceline, source_language, variants)


def get_inherited_attribute(element: etree._Element, *names: str) -> str:
    ancestors = (element, *element.iterancestors())
    return next((value for node in ancestors for name in names if (value := node.get(name))), "")


def _find_segment_markers(element: etree._Element | None) -> dict[str, etree._Element]:
    markers = () if element is None else element.iterdescendants("{*}mrk")
    return {marker.get("mid"): marker for marker in markers if marker.get("mtype") == "seg"}


def get_native_code(code: etree._Element, unit: etree._Element) -> str:
    if reference := code.get("dataRef"):
        for data in unit.iterfind("{*}originalData/{*}data"):
            if data.get("id") == reference:
                return data.text or ""
    return code.text or code.get("equiv-text") or code.get("disp") or code.get("equiv") or ""
