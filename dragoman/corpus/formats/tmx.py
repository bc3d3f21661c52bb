"""Translation memories in TMX 1.4b, and in earlier versions."""

from collections.abc import Iterator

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

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
PAIRED_CODES = ("bpt", "ept", "it")
STANDALONE_CODES = ("ph", "ut")


def open_tmx_table(file: CorpusFile, columns: list[ColumnSelector] | None) -> Table:
    return build_unit_table(file, "TMX", _iter_units(file), columns)


def _iter_units(file: CorpusFile) -> Iterator[TranslationUnit]:
    source_language = ""  # the header's, else the first unit's: all pairs get one direction
    for element in iter_elements(file, "tmx", ["header", "tu"]):
        srclang = normalize_language_code(element.get("srclang", ""))
        source_language = source_language or ("" if srclang == "*all*" else srclang)
        if get_local_name(element) == "tu":
            variants = [
                (
                    normalize_language_code(variant.get(XML_LANG) or variant.get("lang", "")),
                    _extract_text(segment),
                )
                for variant in element.iterchildren("{*}tuv")
                for segment in variant.iterchildren("{*}seg")
            ]
            yield TranslationUnit(element.sourceline, source_language, variants)


def _extract_text(element: etree._Element) -> str:
    """The text of a <seg> or <hi>. A <sub> is a separate text flow, such as a footnote."""
    texts = [element.text or ""]
    for child in element:
        name = get_local_name(child)
        if name in PAIRED_CODES + STANDALONE_CODES:
            is_line_break = child.get("type") in ("lb", "cb", "pb")
            is_standalone = name in STANDALONE_CODES and len(child) == 0
            texts.append(convert_native_code(child.text or "", is_line_break, is_standalone))
        else:
            texts.append(_extract_text(child))
        texts.append(child.tail or "")
    return "".join(texts)
