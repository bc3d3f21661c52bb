"""CommonMark with GitHub's tables and strikethrough. Only the text of its blocks is replaced."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from markdown_it.token import Token

from dragoman.documents.html import escape_text, iter_items, tokenize_html
from dragoman.documents.items import Block, BlockTranslator, has_letters, join_items
from dragoman.documents.markdown_inline import (
    InlineText,
    create_parser,
    parse_inline,
    render_inline,
)
from dragoman.documents.source import SourceDocument

WHITESPACE = " \t\n"
FRONT_MATTER_PATTERN = re.compile(r"(---|\+\+\+) *\n(?!\n)(?:.*\n)*?(?:\1|\.\.\.) *(?:\n|\Z)")


class _Range(NamedTuple):
    start: int
    end: int
    line_prefix: str  # the quote marks and indentation of the containers
    items: Block
    render: Callable[[Block], str]


def translate_document(source: SourceDocument, translate: BlockTranslator) -> bytes:
    document = source.decode_text()
    front_matter = match[0] if (match := FRONT_MATTER_PATTERN.match(document.text)) else ""
    text = document.text[len(front_matter) :]
    ranges = [text_range for text_range in _iter_ranges(text) if has_letters(text_range.items)]
    results = translate([text_range.items for text_range in ranges])
    parts, offset = [front_matter], 0
    for (start, end, line_prefix, _, render), result in zip(ranges, results, strict=True):
        parts += [text[offset:start], render(result.items).replace("\n", f"\n{line_prefix}")]
        offset = end
    return document.encode_output("".join([*parts, text[offset:]]))


def _iter_ranges(text: str) -> Iterator[_Range]:
    """Yield the content of each paragraph, heading, table cell and HTML block."""
    parser, environment = create_parser(), dict[str, Any]()
    tokens = parser.parse(text, environment)
    lines = text.split("\n")
    line_offsets = list(accumulate((len(line) + 1 for line in lines), initial=0))
    end = 0
    for index, token in enumerate(tokens):
        if token.type not in ("inline", "html_block") or not token.map or not token.content.strip():
            continue
        parent, line_index = tokens[index - 1], token.map[0]
        line_offset, content = line_offsets[line_index], token.content.strip(WHITESPACE)
        if parent.type in ("th_open", "td_open"):
            content = content.replace("|", "\\|")
            start = text.index(content, max(end, line_offset))
            end = start + len(content)
        else:
            # Each line of the content is a line of the text without the containers' prefix.
            content_lines = [line.strip(WHITESPACE) for line in content.split("\n")]
            # Some versions of the parser strip leading lines of no-break spaces.
            while content_lines[0] not in lines[line_index]:
                line_offset = line_offsets[line_index := line_index + 1]
            last_index, last_line = line_index + len(content_lines) - 1, content_lines[-1]
            start = line_offset + lines[line_index].rindex(content_lines[0])
            end = line_offsets[last_index] + lines[last_index].rindex(last_line) + len(last_line)
        line_prefix = re.sub(r"[^>\s]", " ", text[line_offset:start]) if "\n" in content else ""
        if token.type == "html_block":
            indentation = len(token.content) - len(token.content.lstrip(" "))
            line_prefix = line_prefix.removesuffix(" " * indentation)
            items = list(iter_items(tokenize_html(content)))
            yield _Range(start, end, line_prefix, items, lambda i: join_items(i, escape_text))
        else:
            inline = parse_inline(token.children or [])
            render = _create_renderer(inline, parent, parser, environment)
            yield _Range(start, end, line_prefix, inline.items, render)


def _create_renderer(
    inline: InlineText, parent: Token, parser: Any, environment: dict[str, Any]
) -> Callable[[Block], str]:
    is_cell = parent.type in ("th_open", "td_open")

    def parse_candidate(text: str) -> list[Token] | None:
        """Return the inline tokens of `text` in its context, or None if it is another block."""
        references = {"references": environment.get("references", {})}
        if is_cell:
            return parser.parseInline(text, references)[0].children
        is_heading = parent.markup.startswith("#")
        tokens = parser.parse(f"# {text}" if is_heading else text, references)
        is_valid = len(tokens) == 3 and (is_heading or tokens[0].type == "paragraph_open")
        return tokens[1].children if is_valid else None

    def render_items(items: Block) -> str:
        text = render_inline(items, inline.escapes, parse_candidate)
        return text.replace("|", "\\|") if is_cell else text

    return render_items
