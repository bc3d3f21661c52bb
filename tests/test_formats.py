"""Rules specific to one corpus format: TMX, XLIFF, PO, SGM, JSON and workbooks."""

import pytest
from corpus_files import (
    PAIRS,
    SERIALIZERS,
    build_workbook,
    format_csv,
    format_json_lines,
    format_tmx,
    format_xliff_1,
    format_xliff_2,
    read_files,
    read_pairs,
    write_file,
)

from dragoman.runtime.errors import DragomanError


@pytest.mark.parametrize("name", ["a.tmx", "a.xlf", "a.po", "a.jsonl", "objects.json", "a.xlsx"])
def test_format_is_detected_despite_wrong_suffix(tmp_path, name):
    assert read_pairs(write_file(tmp_path, "a.csv", SERIALIZERS[name](PAIRS))) == PAIRS


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ('a <bpt i="1">{\\b </bpt>b<ept i="1">}</ept> c', "a b c"),
        ('a<ph type="lb"/>b<ph>\\line </ph>c<ut>&lt;BR&gt;</ut>d', "a b c d"),
        ('a<it pos="end">&lt;/p&gt;</it>b', "a b"),
        ("a <ph>%1$s</ph> <ph>{{name}}</ph> <ph>&amp;amp;</ph>", "a %1$s {{name}} &"),
        ('a<ph>&lt;img alt="<sub>A cat</sub>"&gt;</ph> <hi>b <ph>{0}</ph></hi>', "a b {0}"),
        ("a<!-- note --> <![CDATA[<b>]]>", "a <b>"),
    ],
)
def test_tmx_inline_codes(tmp_path, segment, expected):
    path = write_file(tmp_path, "a.tmx", format_tmx([[("en", segment), ("fr", "x")]]))
    assert read_pairs(path) == [[expected, "x"]]


def test_tmx_region_first_seen_after_schema_sample(tmp_path):
    units = [[("en-US", "a"), ("fr-FR", "b")]] * 1500 + [[("FR-ca", "d"), ("en_GB", "c")]]
    assert read_pairs(write_file(tmp_path, "a.tmx", format_tmx(units)))[-1] == ["c", "d"]


@pytest.mark.parametrize(
    ("columns", "expected_targets"),
    [
        (["en", "fr"], ["courriel", "e-mail"]),
        (["English", "fr_CA"], ["courriel"]),
        (["en-us", "zh-TW"], ["郵件"]),
        (["en", "zh"], ["邮件"]),
        (["en", "id"], ["surel"]),
    ],
)
def test_tmx_columns_select_language_or_variety(tmp_path, columns, expected_targets):
    unit = [("en-US", "mail"), ("fr-CA", "courriel"), ("fr-FR", "e-mail")]
    unit += [("zh-TW", "郵件"), ("zh-CN", "邮件"), ("id", "surel")]
    path = write_file(tmp_path, "a.tmx", format_tmx([unit]))
    with pytest.raises(DragomanError, match="en, fr, zh-hant, zh, id; set `columns`"):
        read_pairs(path)
    assert read_pairs(path, columns=columns) == [["mail", text] for text in expected_targets]


@pytest.mark.parametrize("source_code", ["to", "bzd", "x-dialect"])
def test_tmx_unit_srclang_sets_direction_if_header_allows_all(tmp_path, source_code):
    content = format_tmx([[("en", "b"), (source_code, "a")]], srclang="*all*")
    content = content.replace("<tu>", f'<tu srclang="{source_code}">')
    assert read_pairs(write_file(tmp_path, "a.tmx", content)) == [["a", "b"]]


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_xml_declaration_selects_encoding(tmp_path, encoding):
    prolog = f'<?xml version="1.0" encoding="{encoding}"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
    content = (prolog + SERIALIZERS["a.tmx"](PAIRS)).encode(encoding)
    corpus = read_files(write_file(tmp_path, "a.xml", content))
    assert corpus.targets == [target for _, target in PAIRS]
    assert corpus.line_numbers == [4, 5, 6]


def test_xliff_1_segments_states_and_inline_codes(tmp_path):
    body = """
    <trans-unit><source>Hi <g id="1">you</g><x ctype="lb"/><x equiv-text="{0}"/></source>
      <target>Salut <ph>{0}</ph></target><note>a note</note>
      <alt-trans><source>Hey</source><target>Hé</target></alt-trans></trans-unit>
    <trans-unit><source>One. Two.</source>
      <seg-source><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk>
      </seg-source>
      <target><mrk mtype="seg" mid="2">Deux.</mrk> <mrk mtype="seg" mid="1">Un.</mrk></target>
    </trans-unit>
    <trans-unit><source>Draft</source><target state="needs-translation">Brouillon</target>
    </trans-unit>
    <trans-unit><source>Missing</source></trans-unit>
    <group translate="no"><trans-unit><source>A</source><target>B</target></trans-unit></group>"""
    corpus = read_files(write_file(tmp_path, "a.xlf", format_xliff_1(body)))
    assert corpus.sources == ["Hi you {0}", "One.", "Two.", "Draft", "Missing"]
    assert corpus.targets == ["Salut {0}", "Un.", "Deux.", "", ""]
    assert corpus.schema.languages == ("en", "fr")


def test_xliff_2_segments_states_and_inline_codes(tmp_path):
    body = """<unit id="1">
      <originalData><data id="d1">%d</data><data id="d2">&lt;br/></data></originalData>
      <segment state="final"><source><ph dataRef="d1"/> <pc>new</pc> files</source>
        <target><ph dataRef="d1"/> nouveaux<ph dataRef="d2"/>fichiers</target></segment>
      <ignorable><source>-</source><target>-</target></ignorable>
      <segment state="initial"><source>Draft</source><target>Brouillon</target></segment>
    </unit>"""
    actual = read_pairs(write_file(tmp_path, "a.xliff", format_xliff_2(body)))
    assert actual == [["%d new files", "%d nouveaux fichiers"], ["Draft", ""]]


def test_po_charset_context_and_continuation_lines(tmp_path):
    content = (
        'msgid ""\nmsgstr "Content-Type: text/plain; charset=ISO-8859-1\\nLanguage: fr_CA\\n"\n\n'
        'msgctxt "season"\nmsgid ""\n"The "\n"summer"\nmsgstr "L\'été"\n'
    )
    corpus = read_files(write_file(tmp_path, "a.po", content.encode("latin-1")))
    assert (corpus.sources, corpus.targets, corpus.line_numbers) == (["The summer"], ["L'été"], [4])
    assert corpus.schema.languages == (None, "fr")


def test_po_line_separator_is_text(tmp_path):
    path = write_file(tmp_path, "a.po", 'msgid "a\u2028b"\nmsgstr "c"\n')
    assert read_pairs(path) == [["a\u2028b", "c"]]


@pytest.mark.parametrize(
    ("forms", "expected"),
    [
        (["other"], [["files", "other"]]),
        (["one", "other"], [["file", "one"], ["files", "other"]]),
        (["one", "few", "many"], [["file", "one"], ["files", "few"]]),
        (["zero", "one", "two", "few", "many", "other"], [["file", "one"], ["files", "few"]]),
    ],
)
def test_po_plural_forms(tmp_path, forms, expected):
    content = 'msgid "file"\nmsgid_plural "files"\n'
    content += "".join(f'msgstr[{index}] "{form}"\n' for index, form in enumerate(forms))
    assert read_pairs(write_file(tmp_path, "a.po", content)) == expected


def test_sgm_segments_are_matched_by_document_and_id(tmp_path):
    source = '<srcset>\n<doc docid="a"><p>\n<seg id="1">R&D &amp; a < b</seg></p></doc>\n'
    source += "<DOC docid=b><SEG id=1>Two</SEG></DOC></srcset>"
    target = '<refset><doc sysid="x" docid="b"><seg id="1">Deux</seg></doc>'
    target += '<doc sysid="y" docid="b"><seg id="1">2</seg></doc>'
    target += '<doc sysid="x" docid="a"><seg id="1">&quot;Un&quot;</seg></doc></refset>'
    paths = write_file(tmp_path, "a.en", source), write_file(tmp_path, "a.fr", target)
    assert read_pairs(*paths) == [["R&D & a < b", '"Un"'], ["Two", "Deux"], ["Two", "2"]]
    for content, message in (
        (target.replace('docid="a"', 'docid="c"'), "segment 1 of document 'a'"),
        (target.replace("</seg>", "", 1), "closing tag"),
        ("Un\nDeux\n", "a.en has format sgm and a.fr has format lines"),
    ):
        with pytest.raises(DragomanError, match=message):
            read_pairs(paths[0], write_file(tmp_path, "a.fr", content))


def test_verse_range_with_missing_verse_has_empty_side(tmp_path):
    source = write_file(tmp_path, "a.en", "a b c\n<range>\n<range>\nd e\n<range>\n")
    target = write_file(tmp_path, "a.fr", "A B\n<range>\nC\nD\n\n")
    assert read_pairs(source, target) == [["a b c", "A B C"], ["d e", ""]]


def test_typed_values_become_text(tmp_path):
    workbook = build_workbook(one=[["Title"], [], ["en", "fr"], [7, "sept"]])
    assert read_pairs(write_file(tmp_path, "a.xlsx", workbook)) == [["7", "sept"]]
    records = '{"en": 1.50, "fr": ["1,50"]}\n{"fr": "x", "en": null}\n{"fr": [], "en": true}'
    actual = read_pairs(write_file(tmp_path, "a.jsonl", records))
    assert actual == [["1.50", "1,50"], ["", "x"], ["true", ""]]


def test_hugging_face_translation_layouts(tmp_path):
    records = [
        {"translation": {"en": "Yes", "id": "Ya"}, "id": 1},
        {"id": 2, "translation": {"language": ["id", "en"], "translation": ["Tidak", "No"]}},
    ]
    corpus = read_files(write_file(tmp_path, "a.jsonl", format_json_lines(records)))
    assert (corpus.sources, corpus.targets) == (["Yes", "No"], ["Ya", "Tidak"])
    assert corpus.schema.languages == ("en", "id")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"en": "Yes", "fr": "Oui"}\n{"en": "Hi", "fr": ["Salut", "Bonjour"]}\n'),
        ("a.csv", format_csv([["en", "fr"], ["Hi", ["Salut", "Bonjour"]]])),
    ],
)
def test_list_value_is_rejected(tmp_path, name, content):
    path = write_file(tmp_path, name, content)
    with pytest.raises(DragomanError, match=r"line 2: a list.*Salut.*`ragged_rows: drop`"):
        read_pairs(path)
    assert read_files(path, ragged_rows="drop").malformed_line_numbers == [2]


@pytest.mark.parametrize("stray_cell", ["H40", "XFD1048576"])
def test_workbook_with_offset_table_and_stray_cell(tmp_path, stray_cell):
    rows = [[], [None, "en", "fr"], *([None, *pair] for pair in PAIRS), [None, 1.5, "a_x000D_b"]]
    path = write_file(tmp_path, "a.xlsx", build_workbook({stray_cell: "x"}, pairs=rows))
    corpus = read_files(path)
    assert corpus.sources == [*(source for source, _ in PAIRS), "1.5"]
    assert corpus.targets == [*(target for _, target in PAIRS), "a\rb"]
    assert (corpus.line_numbers, corpus.schema.source_index, corpus.schema.target_index) == (
        [3, 4, 5, 6],
        1,
        2,
    )
