"""Classifying a cell as a column name: a language, a side of the pair, text or metadata."""

import re
from functools import cache
from typing import Literal, NamedTuple

from babel import Locale
from babel.core import get_global

Side = Literal["source", "target"]

MAX_NAME_LENGTH = 40
MAX_NAME_WORDS = 3
# Language names are recognized in these locales.
HEADER_LOCALES = "en fr de es pt it nl tr id sw ru ar zh ja"
EXTRA_LANGUAGE_NAMES = {"darija": "ary", "farsi": "fa", "mandarin": "zh", "amazigh": "zgh"}
KEYWORDS_BY_KIND = {
    "source": "source src original input from front quelle fuente origen origem",
    "target": "target tgt trg translation translated output reference ref to back cible "
    "traduction ziel übersetzung destino traducción tradução",
    "text": "text texts sentence sentences phrase segment texte satz frase texto utterance "
    "word words term terms col column lang language",
    "metadata": "id idx index no nr number tag label score note notes comment split domain url "
    "author license licence attribution date script",
}
KIND_BY_KEYWORD = {word: kind for kind, words in KEYWORDS_BY_KIND.items() for word in words.split()}
SUBTAGGED_CODE_PATTERN = re.compile(r"(?!src|tgt|trg)([a-z]{2,3})[-_]([a-z]{2}|[a-z]{4}|\d{3})")


class ColumnRole(NamedTuple):
    kind: Literal["language", "source", "target", "text", "metadata"]
    key: str  # equal for names that translate each other, such as English and anglais
    is_unambiguous: bool  # False if the name is also a common word: "it", "no", "to"
    side: Side | None = None  # also set for a language, as in "French (target)"


@cache
def _load_language_tables() -> tuple[dict[str, str], dict[str, str]]:
    """Canonical language codes by language name, and by any ISO 639 code."""
    code_by_name = {
        name.casefold(): code.split("_")[0]
        for locale in reversed(HEADER_LOCALES.split())
        for code, name in Locale(locale).languages.items()
    }
    code_by_alias = {code: code for code in code_by_name.values()}
    for alias, code in get_global("language_aliases").items():
        code_by_alias.setdefault(alias, code.split("_")[0])
    return code_by_name | EXTRA_LANGUAGE_NAMES, code_by_alias


def classify_column_name(cell: str) -> ColumnRole | None:
    """None unless the whole cell is a name, such as `English`, `fr-CA`, `source_text`, `text2`."""
    text = " ".join(cell.strip().lstrip("\ufeff#").casefold().split())
    if not text or len(text) > MAX_NAME_LENGTH or re.search(r"\.$|[!?,;]", text):
        return None
    code_by_name, code_by_alias = _load_language_tables()
    if text in code_by_name:
        return ColumnRole("language", code_by_name[text], len(text) > 3)
    match = SUBTAGGED_CODE_PATTERN.fullmatch(text)
    if match and match[1] in code_by_alias and match[2] not in KIND_BY_KEYWORD:
        return ColumnRole("language", f"{code_by_alias[match[1]]}-{match[2]}", "_" in text)

    words = re.findall(r"[^\W\d_]+", text)
    kinds = [KIND_BY_KEYWORD[word] for word in words if word in KIND_BY_KEYWORD]
    other_words = [word for word in words if word not in KIND_BY_KEYWORD]
    languages = [code_by_name.get(word) or code_by_alias.get(word) for word in other_words]
    side: Side | None = "source" if "source" in kinds else "target" if "target" in kinds else None
    is_identifier = "_" in text and " " not in text
    if not words or not all(languages) or len(words) > MAX_NAME_WORDS:
        # An unlisted language can still have an explicit side: "Wixarika (source)".
        if side and re.search(r"[(\[](source|src|target|tgt)[)\]]$", text):
            return ColumnRole(side, side, True, side)
        return ColumnRole("metadata", text, True) if is_identifier and words else None
    is_unambiguous = is_identifier or any(
        len(word) > 4 or word in ("src", "tgt", "text") for word in words
    )
    if len(words) > 1 and not is_unambiguous:
        return None
    if "metadata" in kinds or ({"lang", "language"} & {*words} and len(kinds) > 1):
        return ColumnRole("metadata", text, is_unambiguous)
    if languages:
        return ColumnRole("language", str(languages[0]), is_unambiguous, side)
    if side:
        return ColumnRole(side, side, is_unambiguous, side)
    return ColumnRole("text", "".join(re.findall(r"\d", text)), is_unambiguous)


def get_language_code(column_name: str) -> str | None:
    """The language that the name of a text column denotes, without region or script."""
    if (code := column_name.strip().casefold()) in ("id", "no"):  # not metadata in a text column
        return code
    role = classify_column_name(column_name)
    return role.key.split("-")[0] if role and role.kind == "language" else None
