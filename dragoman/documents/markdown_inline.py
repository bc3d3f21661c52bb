"""Markdown's inline syntax: its conversion to items, and their serialization with escapes."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from dragoman.documents import html
from dragoman.documents.items import Block, Code, CodeKind, join_items, merge_texts, split_text

CODE_KINDS: dict[str, CodeKind] = {
    "code_inline": "word",
    "image": "marker",
    "softbreak": "soft_break",
    "hardbreak": "line_break",
}
# Syntax of common extensions, which CommonMark reads as text.
EXTENSION_PATTERNS: dict[CodeKind, str] = {
    "boundary": r"^\[[ xX]\] |^\[![A-Z]+\]|^\[\^[^\]\s]{1,100}\]:|^(?:!!!|\?\?\?|:::+).*"
    r"|\{%[^{}]{0,500}%\}|\{[#:.][^{}]{1,200}\}",
    "marker": r"\[\^[^\]\s]{1,100}\]",
    "word": r"\{\{[^{}]{0,500}\}\}|\[\[[^\[\]]{1,200}\]\]|\$\$?[^\s$][^$]{0,200}(?<!\s)\$\$?(?!\d)"
    r"|https?://[^\s<>]{1,2000}(?<![.,;:!?)'\"])",
}
EXTENSION_PATTERN = re.compile(f"({'|'.join(EXTENSION_PATTERNS.values())})")
SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<~#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|!$")
BLOCK_START_PATTERN = re.compile(r"^(?:\d+(?=[.)](?:\s|$))|(?=[-+>=]))")
HTML_TAGS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "del"}

InlineRule = Callable[[StateInline, bool], bool]


class InlineText(NamedTuple):
    items: Block
    escapes: dict[int, str]  # of the characters that the source always escapes, for `translate`


def create_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("text_join")
    rules: dict[str, InlineRule] = {
        "newline": rules_inline.newline,
        "backticks": rules_inline.backtick,
        "link": rules_inline.link,
        "image": rules_inline.image,
        "autolink": rules_inline.autolink,
    }
    for name, rule in rules.items():
        parser.inline.ruler.at(name, _record_markup(rule))
    return parser


def _record_markup(rule: InlineRule) -> InlineRule:
    """Wrap `rule` so that the last token that it creates has its source in `meta["markup"]`."""

    def apply_rule(state: StateInline, silent: bool) -> bool:
        start, token_count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if len(state.tokens) > token_count:
            markup = state.src[start : state.pos]
            if rule is rules_inline.link:
                label_end = state.md.helpers.parseLinkLabel(state, start, True)
                label, markup = state.src[start:label_end], state.src[label_end : state.pos]
                if markup in ("]", "][]"):  # the translated text would not match the definition
                    markup = f"]{label}]"
            state.tokens[-1].meta["markup"] = markup
        return True

    return apply_rule


def parse_inline(tokens: list[Token]) -> InlineText:
    literal_characters = set("".join(token.content for token in tokens if token.type == "text"))
    escapes = {
        ord(token.content): token.markup
        for token in tokens
        if token.type == "text_special"
        and len(token.content) == 1
        and token.content not in {*literal_characters, " "}
    }
    return InlineText(merge_texts(html.iter_items(_convert_tokens(tokens))), escapes)


def _convert_tokens(tokens: list[Token]) -> Iterator[html.Token]:
    remaining = iter(tokens)
    for token in remaining:
        markup = token.meta.get("markup", token.markup)
        if token.type == "html_inline":
            yield from html.tokenize_html(token.content)
        elif token.type == "text":
            items = split_text(token.content, EXTENSION_PATTERN, _create_extension_code)
            yield html.Token(token.content, items)
        elif token.type == "text_special":
            yield html.Token(markup, [token.content])
        elif token.markup == "autolink":
            markup = next(t for t in remaining if t.type == "link_close").meta["markup"]
            yield html.Token(markup, [Code("word", markup)])
        else:
            if token.type == "hardbreak":
                markup = f"  {markup}" if markup else "\\\n"
            elif token.type == "link_open":
                markup = "["
            kind = CODE_KINDS.get(token.type) or ("open" if token.nesting > 0 else "close")
            yield html.Token(markup, [Code(kind, markup, f"markdown {token.tag}")])


def _create_extension_code(markup: str) -> Code:
    patterns = EXTENSION_PATTERNS.items()
    return Code(next((kind for kind, p in patterns if re.fullmatch(p, markup)), "word"), markup)


def render_inline(
    items: Block, escapes: dict[int, str], parse_candidate: Callable[[str], list[Token] | None]
) -> str:
    """Serialize `items` with the fewest changes after which they parse as themselves."""
    expected = _get_signature(items)
    for text in (
        join_items(items, lambda text: text.translate(escapes)),
        join_items(items, _escape_text),
    ):
        tokens = parse_candidate(text)
        if tokens is not None and _get_signature(parse_inline(tokens).items) == expected:
            return text
    # Emphasis cannot start or end at every position, and a line cannot start with every code.
    return join_items(merge_texts(map(_convert_to_html, items)), _escape_text)


def _get_signature(items: Block) -> list[str | tuple[str]]:
    merged = merge_texts(
        " " if isinstance(i, Code) and i.kind == "soft_break" else i for i in items
    )
    return [" ".join(i.split()) if isinstance(i, str) else (i.markup.strip(),) for i in merged]


def _escape_text(text: str) -> str:
    return BLOCK_START_PATTERN.sub(r"\g<0>\\", SPECIAL_PATTERN.sub(r"\\\g<0>", text))


def _convert_to_html(item: str | Code) -> str | Code:
    if isinstance(item, Code) and item.kind == "soft_break":
        return " "
    if isinstance(item, Code) and item.markup in HTML_TAGS:
        return Code(item.kind, f"<{'/' * (item.kind == 'close')}{HTML_TAGS[item.markup]}>")
    return item
