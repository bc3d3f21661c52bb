"""Rendering of the page. It contains the models' descriptions; the script adds all other text."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup

from dragoman.documents.formats import FORMAT_EXTENSIONS
from dragoman.serving.middleware import MAX_BODY_BYTES
from dragoman.serving.served_models import UNKNOWN_LANGUAGE, ServedModel, get_language_name

STATIC_DIRECTORY = Path(__file__).with_name("static")
TEMPLATE_PATH = Path(__file__).with_name("page.html")
# A model's card is untrusted: its HTML is escaped, and its links and images stay text.
CARD_PARSER = MarkdownIt("js-default").disable(["link", "image", "autolink", "reference"])


def render_page(models: Sequence[ServedModel]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "render_card": lambda card: Markup(CARD_PARSER.render(card)),
        "format_languages": _format_languages,
    }
    return environment.from_string(TEMPLATE_PATH.read_text(encoding="utf-8")).render(
        models=models,
        tags=list(dict.fromkeys(tag for model in models for tag in model.translator.tags)),
        extensions=[extensions[0] for extensions in FORMAT_EXTENSIONS.values()],
        max_body_bytes=MAX_BODY_BYTES,
    )


def _format_languages(model: ServedModel) -> str:
    codes = (model.source_language, model.target_language)
    if set(codes) == {UNKNOWN_LANGUAGE}:
        return "Languages not recorded"
    return " → ".join(map(get_language_name, codes))
