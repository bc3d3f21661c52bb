"""gettext PO and POT catalogues. Only the lines of the filled entries and the header change."""

import gettext
import re
from collections.abc import Iterator
from dataclasses import replace

import polib
from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from dragoman.corpus.formats.po import HEADER_BYTES, parse_catalogue
from dragoman.documents.items import Block, BlockTranslator, Code, join_items
from dragoman.documents.messages import POSITIONAL_PATTERN, split_message
from dragoman.documents.source import SourceDocument

PLURAL_FORMS_PATTERN = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=\s*([^;]+)")
DEFAULT_PLURAL_FORMS = "nplurals=2; plural=(n != 1);"  # gettext's, for a catalogue without any
SAMPLE_COUNTS = range(200)
PRINTF_FLAGS = {"c-format", "objc-format", "php-format", "python-format"}
NUMBERED_ARGUMENT_FLAGS = PRINTF_FLAGS - {"python-format"}
# By convention, the translation of these is the translators' names.
CREDIT_MESSAGES = ("translator-credits", "translator_credits", "Your names", "Your emails")
CONTROL_PATTERN = re.compile("[\x00-\x1f]")

Edit = tuple[int, int, list[str]]  # a range of line indices and its replacement


def translate_document(source: SourceDocument, translate: BlockTranslator) -> bytes:
    header = source.content[:HEADER_BYTES].decode("latin-1")
    declared_encoding = polib.detect_encoding(f"{header}\n")
    document = source.decode_text(declared_encoding)
    lines = document.text.split("\n")
    catalogue = parse_catalogue(lines, source.file_name, declared_encoding)
    metadata = _complete_metadata(catalogue, source.language)
    form_counts = _get_form_counts(source, metadata.get("Plural-Forms", ""))

    entries = [e for e in catalogue if not e.obsolete and e.msgid not in ("", *CREDIT_MESSAGES)]
    sources = [dict(_iter_missing_forms(entry, form_counts)) for entry in entries]
    results = iter(translate([block for forms in sources for block in forms.values()]))
    edits = [] if metadata == catalogue.metadata else [_create_header_edit(lines, metadata)]
    for entry, forms in zip(entries, sources, strict=True):
        texts, flags = dict(entry.msgstr_plural), set()
        for index, block in forms.items():
            result = next(results)
            texts[index] = _join_message(entry, block, result.items)
            flags.update(result.flags)
        if forms:
            texts = {index: text for index, text in sorted(texts.items()) if text}
            edits += _iter_entry_edits(source, lines, entry, texts, sorted(flags))

    output, offset = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        output += [*lines[offset:start], *replacement]
        offset = end
    # msgfmt rejects a byte order mark.
    document = replace(document, has_byte_order_mark=False)
    return document.encode_output("\n".join(output + lines[offset:]))


def _complete_metadata(catalogue: polib.POFile, language: str | None) -> dict[str, str]:
    """Return the header with the output's charset, and values for those that a template lacks."""
    metadata = dict(catalogue.metadata)
    if not metadata.get("Content-Type", "").upper().endswith("CHARSET=UTF-8"):
        metadata["Content-Type"] = "text/plain; charset=UTF-8"
    if language and not metadata.get("Language"):
        metadata["Language"] = language.replace("-", "_")
    plural_forms = metadata.get("Plural-Forms", "")
    has_plurals = any(entry.msgid_plural for entry in catalogue)
    if "INTEGER" in plural_forms or (has_plurals and not plural_forms):
        metadata["Plural-Forms"] = _select_plural_forms(catalogue, metadata.get("Language", ""))
    return metadata


def _select_plural_forms(catalogue: polib.POFile, language: str) -> str:
    """Return CLDR's rule, unless `language` is unknown or translations have other form counts."""
    try:
        plural = get_plural(language.replace("-", "_"))
    except (UnknownLocaleError, ValueError, TypeError):
        return DEFAULT_PLURAL_FORMS
    form_counts = {len(e.msgstr_plural) for e in catalogue.translated_entries() if e.msgid_plural}
    return plural.plural_forms if form_counts <= {plural.num_plurals} else DEFAULT_PLURAL_FORMS


def _get_form_counts(source: SourceDocument, plural_forms: str) -> list[list[int]]:
    """Return, for each plural form, the values of `SAMPLE_COUNTS` that select it."""
    try:
        if match := PLURAL_FORMS_PATTERN.search(plural_forms or DEFAULT_PLURAL_FORMS):
            indices = list(map(gettext.c2py(match[2]), SAMPLE_COUNTS))
            return [
                [count for count, i in zip(SAMPLE_COUNTS, indices, strict=True) if i == index]
                for index in range(int(match[1]))
            ]
    except (ValueError, ZeroDivisionError):
        pass
    raise source.create_error(f"invalid Plural-Forms header {plural_forms!r}")


def _iter_missing_forms(
    entry: polib.POEntry, form_counts: list[list[int]]
) -> Iterator[tuple[int, Block]]:
    """Yield the index and the source of each form that has no translation."""
    if not entry.msgid_plural:
        if not entry.msgstr:
            yield 0, _split_entry_text(entry, entry.msgid)
        return
    singular, plural = (_split_entry_text(entry, t) for t in (entry.msgid, entry.msgid_plural))
    # "One file" cannot serve a form that also covers 21.
    has_same_placeholders = _get_placeholders(singular) == _get_placeholders(plural)
    for index, counts in enumerate(form_counts):
        if entry.msgstr_plural.get(index):
            continue
        is_singular = 1 in counts and 2 not in counts
        is_singular &= has_same_placeholders or set(counts) <= {0, 1}
        yield index, singular if is_singular else plural


def _split_entry_text(entry: polib.POEntry, text: str) -> Block:
    can_reorder = NUMBERED_ARGUMENT_FLAGS.intersection(entry.flags) and "*" not in text
    return split_message(text, not PRINTF_FLAGS.isdisjoint(entry.flags), not can_reorder)


def _get_placeholders(block: Block) -> list[str]:
    return sorted(item.literal for item in block if isinstance(item, Code) and item.literal)


def _join_message(entry: polib.POEntry, source: Block, translation: Block) -> str:
    """Number the arguments if their order changed, and escape a generated percent sign."""
    expected, actual = (
        [i for i in block if isinstance(i, Code) and POSITIONAL_PATTERN.fullmatch(i.literal)]
        for block in (source, translation)
    )
    expected, actual = ([c for c in codes if c.literal[0] == "%"] for codes in (expected, actual))
    if actual != expected:
        numbered = {c: Code("word", f"%{n}${c.literal[1:]}") for n, c in enumerate(expected, 1)}
        translation = [numbered.get(i, i) if isinstance(i, Code) else i for i in translation]
    has_unparsed_directive = any(isinstance(item, str) and "%" in item for item in source)
    if PRINTF_FLAGS.isdisjoint(entry.flags) or has_unparsed_directive:
        return join_items(translation)
    return join_items(translation, lambda text: text.replace("%", "%%"))


def _iter_entry_edits(
    source: SourceDocument,
    lines: list[str],
    entry: polib.POEntry,
    texts: dict[int, str],
    flags: list[str],
) -> Iterator[Edit]:
    start = _find_line(lines, max(0, (entry.linenum or 0) - 1), ("#", "msg"))
    if flags:
        yield start, start, [f"# dragoman: {', '.join(flags)}"]
    if not entry.fuzzy:
        index = _find_line(lines, start, ("#,", "#|", "msg"))
        if lines[index].lstrip().startswith("#,"):
            yield index, index + 1, [lines[index].replace("#,", "#, fuzzy,", 1).rstrip(", ")]
        else:
            yield index, index, ["#, fuzzy"]
    keyword_index = _find_line(
        lines, _find_line(lines, start, ("msgid",)) + 1, ("msgid ", "msgstr")
    )
    if not "".join(lines[keyword_index : keyword_index + 1]).lstrip().startswith("msgstr"):
        raise source.create_error(f"the entry at line {start + 1} has no msgstr")
    replacement = [
        line
        for index, text in texts.items()
        for line in _format_field(f"msgstr[{index}]" if entry.msgid_plural else "msgstr", text)
    ]
    yield keyword_index, _find_field_end(lines, keyword_index), replacement


def _create_header_edit(lines: list[str], metadata: dict[str, str]) -> Edit:
    field = _format_field("msgstr", "".join(f"{key}: {value}\n" for key, value in metadata.items()))
    for index, line in enumerate(lines[1:], 1):
        if line.lstrip().startswith("msgstr") and lines[index - 1].split() == ["msgid", '""']:
            return index, _find_field_end(lines, index), field
    return 0, 0, ['msgid ""', *field, ""]


def _find_line(lines: list[str], start: int, prefixes: tuple[str, ...]) -> int:
    indices = range(start, len(lines))
    return next((i for i in indices if lines[i].lstrip().startswith(prefixes)), len(lines))


def _find_field_end(lines: list[str], start: int) -> int:
    """Return the index after the msgstr fields at `start` and their continuation lines."""
    end = start
    for index in range(start, len(lines)):
        if lines[index].lstrip().startswith(("msgstr", '"')):
            end = index + 1
        elif lines[index].strip():
            break
    return end


def _format_field(keyword: str, text: str) -> list[str]:
    strings = [
        '"' + CONTROL_PATTERN.sub(lambda match: f"\\{ord(match[0]):03o}", polib.escape(line)) + '"'
        for line in re.findall(r"[^\n]*\n|[^\n]+", text)
    ]
    return [f"{keyword} {strings[0]}"] if len(strings) == 1 else [f'{keyword} ""', *strings]
