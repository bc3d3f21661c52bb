"""HTML documents and fragments. The markup is tokenized, not parsed, so it is copied unchanged."""

import codecs
import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from itertools import accumulate
from typing import NamedTuple

from dragoman.documents.items import (
    Block,
    BlockTranslator,
    Code,
    CodeKind,
    Item,
    join_items,
    split_soft_breaks,
    split_text,
)
from dragoman.documents.source import SourceDocument

CODE_ELEMENTS = {"code", "kbd", "samp", "tt", "var", "math"}
OPAQUE_ELEMENTS = CODE_ELEMENTS | {"script", "style", "pre", "textarea", "svg", "xmp", "listing"}
INLINE_ELEMENTS = CODE_ELEMENTS | {
    *("a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "data", "del", "dfn", "em", "font"),
    *("i", "img", "ins", "mark", "nobr", "q", "ruby", "s", "small", "span", "strike", "strong"),
    *("sub", "sup", "svg", "time", "u", "wbr"),
}
VOID_ELEMENTS = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"}
OPTIONAL_END_ELEMENTS = {"p", "li", "dt", "dd", "td", "th", "tr", "option"}
NESTING_ELEMENTS = ("ul", "ol", "dl", "table")  # in which one of those can contain itself
PRESCAN_BYTES = 4096
CHARSET_PATTERN = re.compile(
    r"""(<meta\s[^<>]{0,200}?charset\s*=\s*["']?|<\?xml\s[^<>]{0,200}?encoding=["'])([\w-]+)""",
    re.I,
)
HEAD_PATTERNS = [re.compile(rf"<{tag}(?:\s[^<>]*)?>", re.I) for tag in ("head", "html", "!doctype")]
TEMPLATE_PATTERN = re.compile(r"(\{\{[^{}]{0,500}\}\}|\{%[^{}]{0,500}%\}|\{#[^{}]{0,500}#\})")


class Token(NamedTuple):
    markup: str
    items: Block
    tag: str = ""
    nesting: int = 0  # 1 for a start tag that has an end tag, -1 for an end tag
    is_opaque: bool = False  # it starts an element whose content is not translated


def translate_document(source: SourceDocument, translate: BlockTranslator) -> bytes:
    declaration = CHARSET_PATTERN.search(source.content[:PRESCAN_BYTES].decode("latin-1"))
    document = source.decode_text(_resolve_charset(declaration[2]) if declaration else "utf-8")
    (result,) = translate([list(iter_items(tokenize_html(document.text)))])
    return document.encode_output(_declare_utf8(join_items(result.items, escape_text)))


def escape_text(text: str) -> str:
    return html.escape(text, quote=False).replace("\u00a0", "&nbsp;")


def tokenize_html(text: str) -> Iterator[Token]:
    """Yield tokens whose markup concatenates to `text`."""
    tokenizer = _Tokenizer()
    # `close` takes quadratic time for an unterminated tag, so the remainder is one token instead.
    tokenizer.feed(f"{text}\n")
    tokenizer.add_event("boundary")
    lengths = (len(line) + 1 for line in text.split("\n"))
    line_offsets = list(accumulate(lengths, initial=0))
    offsets = [line_offsets[line - 1] + column for (line, column), _, _ in tokenizer.events]
    for (_, kind, token), start, end in zip(
        tokenizer.events, offsets, [*offsets[1:], len(text)], strict=True
    ):
        if not (markup := text[start:end]):
            continue
        if kind is None:
            yield Token(markup, _split_character_data(markup))
        else:
            code = Code(_classify_tag(token) if token.tag else kind, markup, token.tag)
            yield token._replace(markup=markup, items=[code])


def iter_items(tokens: Iterable[Token]) -> Iterator[Item]:
    """Yield the items of `tokens`, with one code for each opaque element."""
    element: list[Token] = []
    open_counts: Counter[str] = Counter()
    for token in tokens:
        if element and _has_implied_end(element[0].tag, open_counts, token):
            yield _merge_element(element)
            element = []
        if element:
            element.append(token)
            open_counts[token.tag] += token.nesting
            if not open_counts[element[0].tag]:
                yield _merge_element(element)
                element = []
        elif token.is_opaque and token.nesting > 0:
            element, open_counts = [token], Counter([token.tag])
        else:
            yield from token.items
    if element:
        yield _merge_element(element)


class _Tokenizer(HTMLParser):
    """Records the position at which each token starts."""

    def __init__(self) -> None:
        super().__init__()
        self.events: list[tuple[tuple[int, int], CodeKind | None, Token]] = []

    def add_event(
        self, kind: CodeKind | None, tag: str = "", nesting: int = 0, is_opaque: bool = False
    ) -> None:
        """`kind` is None for text, and is ignored for a tag."""
        self.events.append((self.getpos(), kind, Token("", [], tag, nesting, is_opaque)))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: (value or "").lower() for name, value in attrs}
        is_opaque = (
            tag in OPAQUE_ELEMENTS
            or attributes.get("translate") == "no"
            or "notranslate" in attributes.get("class", "").split()
        )
        # Sites mark the root to disable the browser's translation.
        self.add_event("marker", tag, tag not in VOID_ELEMENTS, is_opaque and tag != "html")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.add_event("marker", tag)

    def handle_endtag(self, tag: str) -> None:
        self.add_event("marker", tag, -(tag not in VOID_ELEMENTS))

    def handle_data(self, data: str) -> None:
        if not self.events or self.events[-1][1] is not None:
            self.add_event(None)

    def handle_comment(self, data: str) -> None:
        self.add_event("marker")

    def handle_pi(self, data: str) -> None:
        self.add_event("marker")

    def handle_decl(self, decl: str) -> None:
        self.add_event("boundary")

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Read `<![…>` as a comment, as browsers do. The base class raises an AssertionError."""
        return self.parse_bogus_comment(i)


def _split_character_data(markup: str) -> Block:
    def create_code(expression: str) -> Code:
        return Code("word" if expression.startswith("{{") else "boundary", expression)

    return [
        item
        for part in split_text(markup, TEMPLATE_PATTERN, create_code)
        for item in (split_soft_breaks(html.unescape(part)) if isinstance(part, str) else [part])
    ]


def _classify_tag(token: Token) -> CodeKind:
    if token.tag not in INLINE_ELEMENTS:
        return "line_break" if token.tag == "br" else "boundary"
    return "open" if token.nesting > 0 else "close" if token.nesting else "marker"


def _has_implied_end(tag: str, open_counts: Counter[str], token: Token) -> bool:
    """Whether `token` ends an ancestor of the open element `tag`, or starts its next sibling."""
    if token.nesting < 0:
        return not open_counts[token.tag] and tag not in ("pre", "textarea", "xmp", "listing")
    is_nested = any(open_counts[name] for name in NESTING_ELEMENTS)
    return token.tag == tag and tag in OPTIONAL_END_ELEMENTS and not is_nested


def _merge_element(tokens: list[Token]) -> Code:
    tag = tokens[0].tag
    kind: CodeKind = "marker" if tag == "svg" else "word" if tag in INLINE_ELEMENTS else "boundary"
    return Code(kind, "".join(token.markup for token in tokens))


def _resolve_charset(label: str) -> str:
    """Apply the HTML Standard's replacements for a declared charset."""
    try:
        name = codecs.lookup(label).name
    except LookupError:
        return "utf-8"
    return {"iso8859-1": "cp1252", "ascii": "cp1252", "utf-16": "utf-8"}.get(name, name)


def _declare_utf8(text: str) -> str:
    """Make a document declare the output's encoding. A fragment cannot."""
    head, tail = text[:PRESCAN_BYTES], text[PRESCAN_BYTES:]
    head, declaration_count = CHARSET_PATTERN.subn(
        lambda match: match[0] if match[2].lower() == "utf-8" else f"{match[1]}utf-8", head
    )
    match = next(filter(None, (pattern.search(head) for pattern in HEAD_PATTERNS)), None)
    if match and not declaration_count and not text.isascii():
        head = f'{head[: match.end()]}<meta charset="utf-8" />{head[match.end() :]}'
    return head + tail
