"""The behavior that is particular to each document format."""

import io
import re
import zipfile

import docx
import polib
import pytest
from document_support import (
    FunctionTranslator,
    build_docx,
    build_run,
    convert_to_uppercase,
    extract_lines,
    read_markdown,
    remove_tags,
    run_gettext,
    translate_bytes,
    translate_text,
)
from lxml import etree

from dragoman.documents.translate import translate_document
from dragoman.runtime.errors import DragomanError

PO_HEADER = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset={}\\n"\n"Language: {}\\n"\n\n'
PLURAL_ENTRY = '#, c-format\nmsgid "{}"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
XLIFF_1 = (
    '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
    '<file source-language="en"><body>{}</body></file></xliff>'
)
XLIFF_2 = (
    '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en">'
    '<file id="f">{}</file></xliff>'
)


def translate_catalogue(entries, function, language="de", **options):
    output = translate_text(
        PO_HEADER.format("UTF-8", language) + entries, "po", function, **options
    )
    run_gettext("msgfmt", "--check", "--use-fuzzy", "-o-", content=output.encode())
    return polib.pofile(output)


def build_subtitles(*texts, step_seconds=2):
    return "".join(
        f"{number}\n00:00:{number * step_seconds:02},000 --> "
        f"00:00:{number * step_seconds + 1:02},500\n{text}\n\n"
        for number, text in enumerate(texts, 1)
    )


def test_po_changes_only_untranslated_entries():
    kept = (
        PO_HEADER.format("UTF-8", "fr")
        + '#, fuzzy\n#| msgid "Old"\nmsgid "Draft"\nmsgstr "Brouillon"\n\n'
        + 'msgid "translator-credits"\nmsgstr ""\n\n#~| msgid "A"\n#~ msgid "B"\n#~ msgstr ""\n\n'
    )
    entry = '#. Note\n#: a.c:1\n{}msgctxt "menu"\nmsgid ""\n"\\aOpen \\101ll\\n"\nmsgstr "{}"\n'
    output = translate_text(kept + entry.format("", ""), "po", str.upper)
    assert output == kept + entry.format("#, fuzzy\n", "\\007OPEN ALL\\n")


@pytest.mark.parametrize(
    ("language", "singular", "expected_forms"),
    [
        ("de", "One file", ["One file", "%d files"]),
        ("ja", "%d file", ["%d files"]),
        ("pl", "%d file", ["%d file", "%d files", "%d files"]),
        ("ru", "One file", ["%d files"] * 3),  # the first form also covers 21
    ],
)
def test_po_fills_each_plural_form_of_the_language(language, singular, expected_forms):
    (entry,) = translate_catalogue(PLURAL_ENTRY.format(singular), str, language)
    assert list(entry.msgstr_plural.values()) == expected_forms and entry.fuzzy


def test_po_keeps_existing_plural_form():
    entries = PLURAL_ENTRY.format("%d file").replace('[0] ""', '[0] "%d fichier"')
    (entry,) = translate_catalogue(entries, convert_to_uppercase)
    assert entry.msgstr_plural == {0: "%d fichier", 1: "%d FILES"}


def test_pot_gets_charset_language_and_plural_forms():
    header = PO_HEADER.format(
        "CHARSET", '\\n"\n"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;'
    )
    output = translate_text(header + PLURAL_ENTRY.format("%d é"), "po", language="ar")
    run_gettext("msgfmt", "--check", "--use-fuzzy", "-o-", content=output.encode())
    catalogue = polib.pofile(output)
    assert catalogue.metadata["Language"] == "ar" and len(catalogue[0].msgstr_plural) == 6


@pytest.mark.parametrize(
    ("flag", "source", "expected"),
    [
        ("c-format", "%s has %d", "%2$d has %1$s"),
        ("c-format", "%s owns %s", "%2$s owns %1$s"),
        ("python-format", "%(a)s has %(b)d", "%(b)d has %(a)s"),
        ("python-format", "%s has %d", "%s has %d"),  # Python cannot number arguments
    ],
)
def test_po_arguments_keep_their_values_when_reordered(flag, source, expected):
    entries = f'#, {flag}\nmsgid "{source}"\nmsgstr ""\n'
    (entry,) = translate_catalogue(entries, lambda line: " ".join(line.split()[::-1]))
    assert entry.msgstr == expected


def test_po_escapes_translation_and_records_flags():
    content = PO_HEADER.format("ISO-8859-1", "fr") + '#, c-format\nmsgid "Café %s"\nmsgstr ""\n'
    translator = FunctionTranslator(lambda line: f'"{line}" \\ 5%', ["low_confidence"])
    output, summary = translate_document(translator, content.encode("latin-1"), "a.po")
    (entry,) = polib.pofile(output.decode())
    assert (entry.msgstr, entry.tcomment) == ('"Café %s" \\ 5%%', "dragoman: low_confidence")
    assert b"charset=UTF-8" in output and summary[:2] == (1, 1)


def test_po_joins_wrapped_lines_and_separates_columns():
    message = "  -a, --all     show the\\n   hidden files\\nUsage:\\tlist\\n"
    lines = extract_lines(f'msgid "{message}"\nmsgstr ""\n', "po")
    assert lines == ["show the hidden files", "Usage:", "list"]


def test_xliff_1_fills_only_untranslated_units():
    kept = (
        '<trans-unit id="1"><source>a</source><target>b</target></trans-unit>'
        '<group translate="no"><trans-unit id="2"><source>c</source></trans-unit></group>'
    )
    source = (
        'a <g id="1">b</g> <bpt id="2">&lt;i></bpt>c<ept id="2">&lt;/i></ept> <x id="3"/> &amp;'
    )
    units = f'<trans-unit id="3"><source>{source}</source><note>n</note></trans-unit>'
    assert extract_lines(XLIFF_1.format(kept + units), "xliff") == [
        "a <g1>b</g1> <g2>c</g2> {x3} &"
    ]
    output = translate_text(XLIFF_1.format(kept + units), "xliff", convert_to_uppercase)
    assert kept in output
    assert (
        '</source><target state="needs-review-translation" state-qualifier="mt-suggestion">A '
        '<g id="1">B</g> <bpt id="2">&lt;i&gt;</bpt>C<ept id="2">&lt;/i&gt;</ept> <x id="3"/> &amp;'
        "</target><note>"
    ) in output


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("", ["A", "B"]),
        ('<target state="new">ab</target>', ["A", "B"]),
        ('<target><mrk mtype="seg" mid="1">x</mrk><mrk mtype="seg" mid="2"/></target>', ["x", "B"]),
    ],
)
def test_xliff_1_target_has_segment_markers(target, expected):
    markers = '<mrk mtype="seg" mid="1">a</mrk><mrk mtype="seg" mid="2">b</mrk>'
    unit = f"<trans-unit><source>ab</source><seg-source>{markers}</seg-source>{target}</trans-unit>"
    root = etree.fromstring(translate_bytes(XLIFF_1.format(unit).encode(), "xliff", str.upper))
    assert [marker.text for marker in root.iterfind(".//{*}target/{*}mrk")] == expected


def test_xliff_2_marks_segment_and_declares_language():
    source = 'a <pc id="1">b</pc> <mrk id="m" translate="no">c</mrk>'
    content = XLIFF_2.format(f'<unit id="u"><segment><source>{source}</source></segment></unit>')
    translator = FunctionTranslator(convert_to_uppercase, ["repaired"])
    output = translate_document(translator, content.encode(), "a.xlf", language="pt_BR")[0].decode()
    assert 'trgLang="pt-BR"' in output
    assert '<notes><note>dragoman: repaired</note></notes><segment state="initial"' in output
    assert '<target>A <pc id="1">B</pc> <mrk id="m" translate="no">c</mrk></target>' in output


def test_xliff_does_not_read_external_entity(tmp_path):
    (path := tmp_path / "entity.txt").write_text("content")
    doctype = f'<!DOCTYPE xliff [<!ENTITY e SYSTEM "{path.as_uri()}">]>'
    with pytest.raises(DragomanError, match="invalid XML"):
        extract_lines(
            doctype + XLIFF_1.format("<trans-unit><source>&e;</source></trans-unit>"), "xliff"
        )


def test_subtitles_join_sentences_but_not_speakers():
    texts = [
        "<i>Ask Mr.\nSmith if you left it</i>",
        "<i>in Paris.</i>",
        "- Really\n- Yes",
        "[door]",
    ]
    expected = ["Ask Mr. Smith if you left it in Paris.", "- Really", "- Yes", "[door]"]
    assert extract_lines(build_subtitles(*texts), "srt") == expected
    assert extract_lines(build_subtitles("We", "left", step_seconds=9), "srt") == ["We", "left"]


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("Un deux trois, <g1>quatre</g1> cinq.", ["Un deux trois,", "<b>quatre</b> cinq."]),
        ("<g1>Un deux trois quatre</g1>.", ["<b>Un deux trois</b>", "<b>quatre</b>."]),
        ("<g1>Oui</g1>.", ["<b>Oui</b>.", "<b>Oui</b>."]),
        ("一二三，四<g1>五</g1>六。", ["一二三，", "四<b>五</b>六。"]),
    ],
)
def test_subtitles_distribute_sentence_over_its_cues(translation, expected):
    content = build_subtitles("One or two,", "and <b>four</b>.")
    assert translate_text(content, "srt", lambda _: translation) == build_subtitles(*expected)


def test_vtt_keeps_metadata_and_escapes_text():
    template = (
        "WEBVTT title\n\nSTYLE\n::cue {{ color: red }}\n\nNOTE remark\n\n"
        "intro\n00:00:01.000 --> 00:00:02.000 align:start\n<v Ann>{}\n\n"
        "00:00:02.000 --> 00:00:03.000\n<v Bob>{}</v>\n"
    )
    output = translate_text(template.format("a &amp; b", "c"), "vtt", lambda line: f"{line} -->")
    assert output == template.format("a &amp; b --&gt;", "c --&gt;")


def test_markdown_changes_only_text():
    template = (
        "---\ntitle: kept\n---\n\u00a0\n{0}\n===\n\n"
        "> * [ ] {0} **{0}**\n>   {0} `code` <kbd>key</kbd>[^1]\n\n"
        '|{0}|  {0} \\| {0} |\n|-|:-:|\n\n[{0}](<a b> "title") ![alt](a.png) https://a.org/a_b_\n\n'
        '```\ncode\n```\n<p align="center">{0}</p>\n\n[^1]: {0} {0} &lt;{0}&gt;\n'
    )
    output = translate_text(template.format("word"), "markdown", convert_to_uppercase)
    assert output == template.format("WORD")


def test_markdown_shortcut_link_keeps_its_definition():
    output = translate_text("See [book].\n\n[book]: a\n", "markdown", convert_to_uppercase)
    assert output == "SEE [BOOK][book].\n\n[book]: a\n"


@pytest.mark.parametrize("context", ["{}", "# {}", "- {}", "|a|\n|-|\n|{}|"])
@pytest.mark.parametrize(
    "translation", ["1. a", "- a", "# a #", "> a", "*a* _b_", "<b>a", "[a](b)", "a | `b`", "&amp;"]
)
def test_markdown_escapes_translation(context, translation):
    output = translate_text(context.format("x"), "markdown", lambda s: s.replace("x", translation))
    escaped = re.sub(r"[^\w ]|_", lambda match: f"\\{match[0]}", translation)
    assert read_markdown(output) == read_markdown(context.format(escaped))


def test_markdown_emphasis_falls_back_to_html_tags():
    output = translate_text("a **b**", "markdown", lambda _: 'l<g1>"b"</g1>s')
    assert output == 'l<strong>"b"</strong>s'


def test_html_changes_only_text():
    template = (
        '<!DOCTYPE html PUBLIC "-//W3C//DTD HTML 4.01//EN"><title>{0}</title><![if IE]>'
        "<script>if (a<b) f('<p>text')</script><P class=a>{0} <a href='?a&amp;b'>{0}</a>\n {0}<br>"
        "<pre>\n\n<b>text</b></pre><ul><li translate=no>text<li>{0} <code>text</code></ul>"
        "<svg viewBox='0 0'><text>text</text></svg><!-- text -->{0} {{{{ name }}}} &lt;<a href='"
    )
    output = translate_text(template.format("word"), "html", convert_to_uppercase)
    assert output == template.format("WORD")


def test_html_line_break_separates_segments_unless_sentence_continues():
    content = "<p>We <b>like <i>the</i> </b>big<br>\ngarden.<br>Anne<br>Paris <img> {x1}</p>"
    expected = ["We <g1>like <g2>the</g2></g1> big garden.", "Anne", "Paris <x2/> {x1}"]
    assert extract_lines(content, "html") == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"<meta charset=latin1>\x93caf\xe9", "<meta charset=utf-8>“café"),
        (b"<head></head>caf&eacute;", '<head><meta charset="utf-8" /></head>café'),
        (b"<b>caf&eacute;</b>", "<b>café</b>"),
    ],
)
def test_html_declares_output_encoding(content, expected):
    assert translate_bytes(content, "html").decode() == expected


def test_docx_translates_sentence_across_runs():
    field = "".join(
        f"<w:r>{child}</w:r>"
        for child in (
            '<w:fldChar w:fldCharType="begin"/><w:instrText>PAGE</w:instrText>',
            '<w:fldChar w:fldCharType="separate"/><w:t>iv</w:t><w:fldChar w:fldCharType="end"/>',
        )
    )
    content = build_docx(
        build_run("We re")
        + '<w:proofErr/><w:bookmarkStart w:id="0"/>'
        + build_run("ally ", '<w:lang w:val="en-GB"/>')
        + build_run("like ", "<w:b/>")
        + f'<w:hyperlink w:anchor="a">{build_run("page")}</w:hyperlink>{build_run(" ")}{field}'
    )
    assert extract_lines(content, "docx") == ["We really<x1/> <g2>like</g2> <g3>page</g3> {x4}"]
    output = translate_bytes(content, "docx", lambda _: "<g3>Seite</g3> {x4} <g2>mag</g2> ich<x1/>")
    (paragraph,) = docx.Document(io.BytesIO(output)).paragraphs
    assert paragraph.text == "Seite iv mag ich" and paragraph.hyperlinks[0].text == "Seite"
    assert [run.text for run in paragraph.runs if run.bold] == ["mag"]


def test_docx_translates_tables_and_headers_and_copies_other_parts():
    document = docx.Document()
    document.add_table(1, 1).cell(0, 0).text = "cell"
    document.sections[0].header.paragraphs[0].text = "header"
    document.save(source := io.BytesIO())
    output = io.BytesIO(translate_bytes(source.getvalue(), "docx", str.upper))
    document = docx.Document(output)
    assert document.tables[0].cell(0, 0).text == "CELL"
    assert document.sections[0].header.paragraphs[0].text == "HEADER"
    before, after = (
        {(e.filename, e.date_time, e.CRC) for e in zipfile.ZipFile(file).infolist()}
        for file in (source, output)
    )
    assert {entry[0] for entry in before ^ after} == {"word/document.xml", "word/header1.xml"}


def test_docx_rejects_oversized_part():
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
        archive.writestr("word/document.xml", bytes(65 * 2**20))
    with pytest.raises(DragomanError, match="limit of 64 MiB"):
        translate_bytes(content.getvalue(), "docx")


@pytest.mark.parametrize(
    "function", [remove_tags, lambda line: line.replace("<g1>", "</g1><g1>").upper()]
)
def test_segment_with_invalid_tags_is_translated_in_fragments(function):
    translator = FunctionTranslator(function)
    output, summary = translate_document(translator, b"a <b>b</b> c", "a.html")
    assert output == b"A <b>B</b> C"
    assert [record.flags for record in summary.records] == [["fragmented"]] * 3


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.pdf", b"%PDF-1.4\n", "PDF"),
        ("a.odt", b"PK\x03\x04", "zip"),
        ("a.docx", b"PK\x03\x04", "corrupt Word"),
        ("a.docx", b"PK\x05\x06" + bytes(18), "document.xml is missing"),
        ("a.po", b"Hello.\n", "line 1"),
        ("a.po", b'msgid "a"\n', "no msgstr"),
        ("a.po", b'msgid "a"\nmsgstr "trunc', "line 2"),
        ("a.po", b'msgid ""\nmsgstr "Plural-Forms: nplurals=2; plural=n/0;"', "Plural-Forms"),
        ("a.xlf", b"<xliff>", "invalid XML"),
        ("a.xlf", b"<tmx/>", "<tmx>"),
        ("a.srt", b"Hello.\n", "line 1"),
        ("a.srt", build_subtitles("a", "b").replace("00:00:04", "4").encode(), "time code"),
        ("a.vtt", b"Hello.\n", "WEBVTT"),
        ("a.vtt", b"WEBVTT\n\n00:01 --> 00:02\na\n", "line 3"),
        ("a.md", b"a\ncaf\xe9", "line 2"),
        ("a.html", b"<p>abc\0", "binary"),
    ],
)
def test_invalid_document_is_rejected_in_one_line(file_name, content, message):
    with pytest.raises(DragomanError, match=rf"\A{file_name}.*{message}.*\Z"):
        translate_document(FunctionTranslator(), content, file_name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_line_endings_and_byte_order_mark_are_kept(encoding):
    text = build_subtitles("café\nau lait").replace("\n", "\r\n")
    assert translate_bytes(text.encode(encoding), "srt") == text.encode("utf-8-sig")
