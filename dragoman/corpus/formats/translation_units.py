"""What TMX and XLIFF share: XML streaming, inline codes, and one column for each language."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, product

from babel.core import get_global
from lxml import etree

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.config import ColumnSelector
from dragoman.corpus.table import Row, Table
from dragoman.corpus.table_schema import find_column_index
from dragoman.runtime.errors import DragomanError

SCHEMA_SAMPLE_UNITS = 1000
MAX_VARIANTS_PER_LANGUAGE = 30  # the pairs of a unit are a Cartesian product
MARKUP_PATTERN = re.compile(r"\s*(<|\{?\\|\}\s*$)")  # HTML, XML or RTF
WORD_BREAK_PATTERN = re.compile(
    r"<[/\w:-]*?\b(br|cr|lb|hr|p|div|li|tr|td|tab|line-break)\b|\\(n|r|t|line|par|tab)\b", re.I
)


@dataclass(frozen=True)
class TranslationUnit:
    line_number: int
    source_language: str  # empty if the file declares none
    variants: list[tuple[str, str]]  # language code and text


def iter_elements(file: CorpusFile, root_name: str, names: list[str]) -> Iterator[etree._Element]:
    """Yield each complete element with one of the local `names`, and free it afterwards."""
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{name}" for name in names],
        encoding=None if file.encoding == "utf-8" else file.encoding,
        resolve_entities="internal",
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    for chunk in file.iter_byte_chunks():
        parser.feed(chunk)
        for _, element in parser.read_events():
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]
    if (actual_name := get_local_name(parser.close())) != root_name:
        raise DragomanError(f"{file.name}: root element is <{actual_name}>, expected <{root_name}>")


def get_local_name(element: etree._Element) -> str:
    return str(element.tag).rpartition("}")[2]


def convert_native_code(code: str, is_line_break: bool, is_standalone: bool) -> str:
    """The text for an inline code, which holds a fragment of the original document's syntax.

    A break becomes a space and other markup nothing. A standalone placeholder such as `{0}` is
    part of the sentence and is kept.
    """
    if is_line_break or WORD_BREAK_PATTERN.search(code):
        return " "
    return html.unescape(code) if is_standalone and not MARKUP_PATTERN.match(code) else ""


@cache
def normalize_language_code(code: str) -> str:
    return code.strip().lower().replace("_", "-")


@cache
def _remove_region(code: str) -> str:
    """Reduce a code to its language, and its script if that is not the language's default:
    `fr-ca` to `fr`, `zh-cn` to `zh`, `zh-tw` to `zh-hant`."""
    language, *subtags = code.split("-")
    if len(language) == 1:  # private use, such as x-dialect
        return code
    likely_locales = get_global("likely_subtags")
    default_locale = likely_locales.get(language, "")
    locale = likely_locales.get(f"{language}_{''.join(subtags[:1]).upper()}", "")
    scripts = [
        subtag.lower()
        for subtag in (*subtags[:1], *locale.split("_")[1:2])
        if len(subtag) == 4 and subtag.isalpha()
    ]
    is_default_script = not scripts or scripts[0].title() in default_locale
    return language if is_default_script else f"{language}-{scripts[0]}"


def build_unit_table(
    file: CorpusFile,
    format_name: str,
    units: Iterator[TranslationUnit],
    columns: list[ColumnSelector] | None,
) -> Table:
    """Build a table with the source language first and a row for each pair of variants.

    Regional varieties share a column, unless `columns` names one or the file has one language.
    """
    sample = list(islice(units, SCHEMA_SAMPLE_UNITS))
    complete_first = sorted(sample, key=lambda unit: -len(dict(unit.variants)))
    codes = list(dict.fromkeys(code for unit in complete_first for code, _ in unit.variants))
    is_monolingual = len(set(map(_remove_region, codes))) == 1
    requested_codes = {normalize_language_code(str(column)) for column in columns or ()}

    def get_column_name(code: str) -> str:
        return code if is_monolingual or code in requested_codes else _remove_region(code)

    source_code = next((unit.source_language for unit in sample if unit.source_language), "")
    names = sorted(
        dict.fromkeys(map(get_column_name, codes)),
        key=lambda name: (
            name != get_column_name(source_code),
            name.split("-")[0] != source_code.split("-")[0],
        ),
    )
    if sample and (len(names) < 2 or (len(names) > 2 and not columns)):
        raise DragomanError(
            f"{file.name}: expected two languages, found {', '.join(names) or 'none'}"
            + ("; set `columns` to the source and target languages" if len(names) > 2 else "")
        )

    def iter_rows() -> Iterator[Row]:
        selected_names = names
        if columns and sample:
            selected_names = [
                names[find_column_index(file.name, "columns", column, names, len(names))]
                for column in columns
            ]
        for unit in chain(sample, units):
            texts: dict[str, list[str]] = {name: [] for name in names}
            for code, text in unit.variants:
                if (name := get_column_name(code)) in selected_names:
                    texts[name].append(text)
            if max(map(len, texts.values())) > MAX_VARIANTS_PER_LANGUAGE:
                raise DragomanError(
                    f"{file.name}, line {unit.line_number}: variant count of one language "
                    f"exceeds the limit of {MAX_VARIANTS_PER_LANGUAGE}"
                )
            for cells in product(*(variants or [""] for variants in texts.values())):
                yield unit.line_number, cells

    return Table(format_name, iter_rows(), names, is_directed=True)
