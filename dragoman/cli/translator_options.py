"""The options of `Translator.load`, which `translate` and `serve` share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from dragoman.runtime.errors import DragomanError

Device = Literal["auto", "cpu", "cuda"]
Engine = Annotated[Literal["auto", "torch", "export"], Option(help="`export` is CTranslate2.")]
Glossary = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Terms and their translations, in any corpus format."),
]
TranslationMemory = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Approved translations, in any corpus format."),
]


def parse_terminology_options(
    glossary: list[Path] | None,
    translation_memory: list[Path] | None,
    read_options: list[str] | None,
) -> dict[str, Any]:
    """Return the keyword arguments of `Translator.load` for the three options."""
    arguments = {"glossary": glossary or None, "translation_memory": translation_memory or None}
    if not read_options:
        return arguments
    if not (glossary or translation_memory):
        raise DragomanError("--read requires --glossary or --translation-memory")
    from dragoman.project.recipes import parse_assignments

    return {**arguments, "read_options": parse_assignments(read_options)}
