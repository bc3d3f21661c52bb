"""Round trips of generated and installed documents, read back with independent parsers."""

import html
import io
import random
import re
from pathlib import Path

import docx
import pytest
from babel.messages.pofile import read_po
from document_support import (
    build_docx,
    build_run,
    convert_to_uppercase,
    read_docx,
    read_html,
    read_markdown,
    remove_tags,
    run_gettext,
    translate_bytes,
    translate_text,
)
from lxml import etree
from markdown_it import MarkdownIt

WORDS = [
    "we",
    "like",
    "Paris",
    "the",
    "garden.",
    "why?",
    "café,",
    "Mr.",
    "12",
    '"so"',
    "&",
    "<",
    "%",
]
SEED_COUNT = 25
INSTALLED_FILE_COUNT = 10
MAX_INSTALLED_FILE_BYTES = 30_000
# Each translator, and its effect on the text if the markup is in the right positions.
TRANSLATORS = [(str, str), (convert_to_uppercase, str.upper), (remove_tags, str.upper)]


def generate_inline(rng, format_text, pairs, codes, separators=(" ",)):
    """Return words with nested `pairs` and standalone `codes`."""
    parts = [format_text(rng.choice(WORDS[:4]))]
    for _ in range(rng.randrange(6)):
        parts.append(rng.choice(separators))
        if pairs and rng.random() < 0.3:
            pair = rng.choice(pairs)
            others = [other for other in pairs if other != pair]
            parts.append(pair.format(generate_inline(rng, format_text, others, codes, separators)))
        else:
            parts.append(rng.choice([*codes, *map(format_text, WORDS)]))
    return "".join(parts)


def generate_html(rng, convert):
    pairs = ["<b>{}</b>", '<a href="?a&amp;b">{}</a>', "<span class=x>{}</span>"]
    codes = ["<code>a &lt; b</code>", "<img src=a>", "<!-- c -->"]
    blocks = ["<p>{}", "<ul><li>{}</ul>", "<table><td>{}</table>", "<h1>\n{} </h1><pre>\n\na</pre>"]
    return "".join(
        rng.choice(blocks).format(
            generate_inline(
                rng, lambda word: html.escape(convert(word)), pairs, codes, [" ", "\n ", " <br> "]
            )
        )
        for _ in range(5)
    )


def generate_markdown(rng, convert):
    pairs = ["**{}**", "_{}_", "[{}](a_b 'c')"]
    codes = ["`a * b`", "![a](b)", "\\*", "&lt;", "<sup>2</sup>"]
    blocks = [("{}", "\n"), ("> 1. {}", "\n>    "), ("- {}", "  \n  "), ("## {} ##", " ")]
    blocks += [("| 1 |\n|-|\n| {} |", " "), ("{}\n---\n\n```\na\n```", " ")]
    return "\n\n".join(
        block.format(generate_inline(rng, convert, pairs, codes, [" ", " ", separator]))
        for block, separator in rng.sample(blocks, 4)
    )


def generate_cues(rng, convert, decimal_mark):
    pairs = ["<i>{}</i>", "<b>{}</b>"]
    return "".join(
        f"{index + 1}\n00:00:{2 * index:02}{decimal_mark}000 --> "
        f"00:00:{2 * index + 1:02}{decimal_mark}500 line:0\n{rng.choice(['', '- '])}"
        + generate_inline(rng, convert, pairs, [], [" ", " ", "\n"])
        + "\n\n"
        for index in range(8)
    )


def generate_srt(rng, convert):
    return generate_cues(rng, convert, ",")


def generate_vtt(rng, convert):
    return "WEBVTT\n\n" + generate_cues(rng, lambda word: html.escape(convert(word), False), ".")


def read_cues(text):
    return [read_html(cue) for cue in text.strip().split("\n\n")]


def generate_docx(rng, convert):
    def format_run(word):
        return build_run(html.escape(convert(word)), rng.choice(["", "", "<w:b/>", "<w:i/>"]))

    pairs = ['<w:hyperlink w:anchor="a">{}</w:hyperlink>', '<w:ins w:id="1">{}</w:ins>']
    codes = [f"<w:r><w:{name}/></w:r>" for name in ("tab", "footnoteReference", "drawing")]
    paragraphs = (
        generate_inline(rng, format_run, pairs, codes, [build_run(" ")]) for _ in range(9)
    )
    return build_docx(*paragraphs)


@pytest.mark.parametrize(("function", "convert"), TRANSLATORS)
@pytest.mark.parametrize(
    ("format", "generate_document", "read_document"),
    [
        ("html", generate_html, read_html),
        ("markdown", generate_markdown, read_markdown),
        ("srt", generate_srt, read_cues),
        ("vtt", generate_vtt, read_cues),
        ("docx", generate_docx, read_docx),
    ],
)
def test_generated_document_round_trip(format, generate_document, read_document, function, convert):
    translate = translate_bytes if format == "docx" else translate_text
    for seed in range(4 if format == "docx" else SEED_COUNT):
        source, expected = (generate_document(random.Random(seed), c) for c in (str, convert))
        assert read_document(translate(source, format, function)) == read_document(expected), seed


@pytest.mark.parametrize(("function", "convert"), TRANSLATORS)
@pytest.mark.parametrize(
    ("unit", "pairs", "codes"),
    [
        (
            "<trans-unit>{}</trans-unit>",
            ['<g id="1">{}</g>', '<bpt id="2">&lt;b></bpt>{}<ept id="2">&lt;/b></ept>'],
            ['<x id="3"/>', '<ph id="4">{0}</ph>', '<x id="5" ctype="lb"/>', "%s"],
        ),
        (
            "<unit><segment>{}</segment></unit>",
            ['<pc id="1">{}</pc>', '<sc id="2"/>{}<ec startRef="2"/>'],
            ['<ph id="3"/>', '<cp hex="1"/>', '<mrk translate="no">a</mrk>'],
        ),
    ],
)
def test_generated_xliff_round_trip(unit, pairs, codes, function, convert):
    def generate_xliff(name, convert):
        rng = random.Random(0)
        texts = (
            generate_inline(rng, lambda word: html.escape(convert(word)), pairs, codes)
            for _ in range(4 * SEED_COUNT)
        )
        return f"<xliff>{''.join(unit.format(f'<{name}>{t}</{name}>') for t in texts)}</xliff>"

    def read_targets(text):
        targets = etree.fromstring(text.encode()).iter("target")
        return [etree.tostring(target).partition(b">")[2] for target in targets]

    output = translate_text(generate_xliff("source", str), "xliff", function)
    assert read_targets(output) == read_targets(generate_xliff("target", convert))


@pytest.mark.parametrize(("function", "convert"), TRANSLATORS)
def test_generated_po_round_trip(function, convert):
    def generate_catalogue(convert):
        def format_text(word):
            return convert(word).replace('"', '\\"').replace("%", "%%")

        rng, codes = random.Random(0), ["%s", "%d", "%.2f", "\\\\", "\\a"]
        return "".join(
            f'#, c-format\nmsgctxt "{index}"\nmsgid "'
            + generate_inline(rng, format_text, [], codes, [" ", " ", "\\n", "\\t", "   "])
            + rng.choice(["", " ", "\\n"])
            + '"\nmsgstr ""\n\n'
            for index in range(4 * SEED_COUNT)
        )

    output = translate_text(generate_catalogue(str), "po", function).encode()
    run_gettext("msgfmt", "--check", "--use-fuzzy", "-o-", content=output)
    messages, expected = (
        list(read_po(io.BytesIO(content.replace(b"\\007", b"\\a"))))[1:]
        for content in (output, generate_catalogue(convert).encode())
    )
    assert [message.string for message in messages] == [message.id for message in expected]
    assert all(message.fuzzy for message in messages)


def sample_installed_files(directory, pattern):
    paths = sorted(Path(directory).glob(pattern))
    paths = [path for path in paths if path.stat().st_size < MAX_INSTALLED_FILE_BYTES]
    if not paths:
        pytest.skip(f"{directory} has no {pattern}")
    return random.Random(0).sample(paths, min(len(paths), INSTALLED_FILE_COUNT))


@pytest.mark.parametrize(
    ("format", "pattern", "read_document"),
    [("markdown", "**/*.md", read_markdown), ("html", "**/*.html", read_html)],
)
def test_installed_markup_round_trip(format, pattern, read_document):
    for path in sample_installed_files(Path(docx.__file__).parents[1], pattern):
        text = path.read_text(encoding="utf-8")
        output = translate_text(text, format)
        # mistletoe departs from CommonMark for a few inputs, such as a backslash in inline code.
        if format == "markdown" and read_markdown(text) != read_markdown(output):
            assert read_html(MarkdownIt().render(output)) == read_html(MarkdownIt().render(text))
        else:
            assert read_document(output) == read_document(text), path


def test_installed_catalogue_round_trip():
    for path in sample_installed_files("/usr/share/locale", "[fjpr]?/LC_MESSAGES/*.mo"):
        catalogue = run_gettext("msgunfmt", content=path.read_bytes())
        catalogue = run_gettext("msgconv", "--to-code=UTF-8", content=catalogue)
        header, _, entries = catalogue.partition(b"\n\n")
        assert translate_bytes(catalogue, "po", str.upper).endswith(entries), path
        entries = re.sub(rb'(?m)^(msgstr\S*) .*(?:\n".*)*', rb'\1 ""', entries)
        output = translate_bytes(header + b"\n\n" + entries, "po")
        run_gettext("msgfmt", "--check", "--use-fuzzy", "-o-", content=output)
        for message in read_po(io.BytesIO(output)):
            if message.id and message.string and not message.pluralizable:
                assert message.string.split() == message.id.split(), path
