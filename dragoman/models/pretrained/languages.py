"""Language codes and task prefixes: how each family is told the translation direction."""

import re
from collections.abc import Iterable

import regex
from babel import Locale

from dragoman.corpus.column_names import get_language_code
from dragoman.runtime.errors import DragomanError

# Marian's `>>fra<<`, M2M-100's `__fr__` and NLLB's `fra_Latn`.
LANGUAGE_TOKEN_PATTERN = re.compile(
    r">>([a-z]{2,3}\w*)<<|__([a-z]{2,3})__|([a-z]{3}_[A-Z][a-z]{3})"
)
SCRIPT_SUFFIX_PATTERN = re.compile(r"_([A-Z][a-z]{3})$")


def require_language(side: str, language: str | None) -> str:
    if not language:
        raise DragomanError(
            f"pretrained.{side}_language: this model needs the {side} language, which the corpus "
            f"does not name; set it, as in `-S pretrained.{side}_language=fr`"
        )
    return language


def build_task_prefix(source_language: str | None, target_language: str | None) -> str:
    """Return the prompt that T5 was trained to translate with."""
    names = []
    for side, language in (("source", source_language), ("target", target_language)):
        language = require_language(side, language)
        names.append(Locale("en").languages.get(get_language_code(language) or "", language))
    return "translate {} to {}:".format(*names)


def list_language_tokens(vocabulary: Iterable[str]) -> dict[str, str]:
    """Return the language tokens by their code."""
    matches = filter(None, map(LANGUAGE_TOKEN_PATTERN.fullmatch, sorted(vocabulary)))
    return {"".join(match.groups("")): match[0] for match in matches}


def find_language_code(side: str, language: str, codes: list[str], text: str) -> str | None:
    """Return the one of `codes` for `language` in the script of `text`, if there is one."""
    if language in codes:
        return language
    canonical_code = get_language_code(language) or language
    candidates = [code for code in codes if get_language_code(code.split("_")[0]) == canonical_code]
    in_script = [code for code in candidates if _matches_script(code, text)]
    with_script = [code for code in in_script if SCRIPT_SUFFIX_PATTERN.search(code)]
    if len(selected := with_script or in_script or candidates) > 1:
        raise DragomanError(
            f"pretrained.{side}_language: {language!r} is ambiguous; "
            f"set it to one of {', '.join(selected)}"
        )
    return selected[0] if selected else None


def _matches_script(code: str, text: str) -> bool:
    """Whether most letters of `text` are in the ISO 15924 script that `code` names, if any."""
    if not (match := SCRIPT_SUFFIX_PATTERN.search(code)):
        return True
    try:
        letter_count = len(regex.findall(rf"\p{{Script={match[1]}}}", text))
    except regex.error:  # Hans and Hant are not Unicode scripts
        return False
    return letter_count > sum(map(str.isalpha, text)) / 2
