"""Every way to save a corpus yields the pairs of a clean file, or an error that names the cause."""

import bz2
import csv
import gzip
import json
import lzma
import random
import re
import tracemalloc

import pytest
from corpus_files import (
    PAIRS,
    SERIALIZERS,
    build_workbook,
    build_zip,
    encode_text,
    format_csv,
    format_tsv,
    read_files,
    read_pairs,
    write_file,
)
from support import INPUTS_DIRECTORY, load_kept_pairs, run_command

from dragoman.corpus import archives
from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.config import CorpusFileConfig
from dragoman.corpus.reader import read_corpus
from dragoman.runtime.errors import DragomanError

EXPECTED = json.loads((INPUTS_DIRECTORY / "expected.json").read_text(encoding="utf-8"))
EXPECTED_ERRORS = {
    "short.en short.fr": "short.en has 2 lines but short.fr has 3",
    "cp1252.tsv": "cp1252.tsv, line 2.*`encoding`",
}
TSV = format_tsv(PAIRS)
COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def generate_pairs(seed, pair_count=30):
    words = ['"', '"so"', "a,b", "c;", "l'été", "N/A", "007", "=1", "<b>", "&", "\\n", "|"]
    words += ["水", "سلام", "one", "two"]
    rng = random.Random(seed)
    return [
        [" ".join(rng.sample(words, rng.randint(2, 6))) for _ in range(2)]
        for _ in range(pair_count)
    ]


@pytest.mark.parametrize("names", EXPECTED)
def test_input_fixture_matches_expected_json(names):
    paths = [INPUTS_DIRECTORY / name for name in names.split()]
    if "pairs" in EXPECTED[names]:
        assert load_kept_pairs(paths) == EXPECTED[names]["pairs"]
    else:
        with pytest.raises(DragomanError, match=EXPECTED_ERRORS[names]):
            load_kept_pairs(paths)


def test_encoding_option_decodes_cp1252():
    assert (
        read_pairs(INPUTS_DIRECTORY / "cp1252.tsv", encoding="cp1252")
        == EXPECTED["title.csv"]["pairs"]
    )


@pytest.mark.parametrize("name", SERIALIZERS)
def test_round_trip_in_every_format_and_container(tmp_path, name):
    for seed, suffix in enumerate([*COMPRESSORS, ".zip"]):
        pairs = generate_pairs(seed)
        content = encode_text(SERIALIZERS[name](pairs))
        content = build_zip({name: content}) if suffix == ".zip" else COMPRESSORS[suffix](content)
        assert read_pairs(write_file(tmp_path, name + suffix, content)) == pairs, suffix


@pytest.mark.parametrize("name", SERIALIZERS)
def test_chunk_boundaries_do_not_change_pairs(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "CHUNK_SIZE", 127)
    pairs = generate_pairs(seed=7, pair_count=200)
    assert read_pairs(write_file(tmp_path, name, SERIALIZERS[name](pairs))) == pairs


@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r", "\r\r\n"])
def test_iter_lines_joins_terminator_split_across_chunks(tmp_path, monkeypatch, terminator):
    lines = ["a", "", "bé", "c\u2028d", "", "", "水"] * 9
    path = write_file(tmp_path, "a.txt", terminator.join([*lines, ""]))
    for chunk_size in range(12, 24):
        monkeypatch.setattr(archives, "CHUNK_SIZE", chunk_size)
        assert list(CorpusFile(path).iter_lines()) == lines, chunk_size


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "objects.json", "a.po"])
def test_byte_order_mark_selects_encoding(tmp_path, name, encoding):
    content = ("\ufeff" + SERIALIZERS[name](PAIRS)).encode(encoding)
    assert read_pairs(write_file(tmp_path, name, content)) == PAIRS


@pytest.mark.parametrize(
    "content",
    [
        TSV.replace("\n", "\r\n"),
        TSV.replace("\n", "\r"),
        TSV.rstrip(),
        "\n\n" + TSV.replace("\n", "\n \t\n"),
        TSV.replace("\n", "\t\t\n"),
        TSV.replace("\t", " ||| "),
        "ENGLISH \t French\n" + TSV,
        "Anglais\tFrançais\n" + TSV,
        "eng_Latn\tfra_Latn\n" + TSV,
        "English words/sentences\tFrench words/sentences\n" + TSV,
        "source_text\ttarget_text\n" + TSV,
        "sentence1\tsentence2\n" + TSV,
        "My phrases\nExported:\t2024-05-01\n\nen\tfr\n" + TSV,
        "en\tfr\n" + TSV.replace("\n", "\n\ufeffen\tfr\n", 1),
        format_tsv(["1", source, "70", target] for source, target in PAIRS),
        format_tsv(["eng_Latn", source, "fra_Latn", target] for source, target in PAIRS),
        "sep=;\n" + format_csv(PAIRS, delimiter=";"),
        format_csv(PAIRS, delimiter=";"),
        format_csv(PAIRS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
        format_csv(([pair[0].replace(" ", "\n", 1), pair[1]] for pair in PAIRS), delimiter="\t"),
        format_csv(PAIRS, lineterminator="\r").replace("Yes, I", "Yes,\nI"),
        "Phrases, March\n" + format_csv([["English", "French"], *PAIRS], delimiter=";"),
    ],
)
def test_delimited_dialects_give_same_pairs(tmp_path, content):
    assert load_kept_pairs(write_file(tmp_path, "PAIRS.CSV", content)) == PAIRS


@pytest.mark.parametrize(
    ("header", "row_template"),
    [
        ("target\tid\tsource", "{target}\t{index}\t{source}"),
        ("\tEnglish\tFrench\tnotes", "{index}\t{source}\t{target}\ton {source}"),
        ("French translation\tEnglish", "{target}\t{source}"),
        ("French\tOriginal", "{target}\t{source}"),
        ("Wixarika (target)\tEnglish (source)", "{target}\t{source}"),
        ("German\ttgt_fr\tsrc_en", "Ja {source}\t{target}\t{source}"),
        ("Source\tEnglish\tTranslation", "School reader\t{source}\t{target}"),
        ("English\tTranslation\tSource", "{source}\t{target}\thttps://example.org/{index}"),
        ("English\tWixarika\tSource", "{source}\t{target}\tSchool reader"),
        ("source\ttarget\tRemarks", "{source}\t{target}\tOn {source}"),
    ],
)
def test_column_roles_select_columns_and_direction(tmp_path, header, row_template):
    rows = [
        row_template.format(index=index, source=source, target=target)
        for index, (source, target) in enumerate(PAIRS)
    ]
    assert read_pairs(write_file(tmp_path, "a.tsv", "\n".join([header, *rows]))) == PAIRS


@pytest.mark.parametrize(
    "first_row",
    [
        *("English\tAnglais", "No\tNon", "no\tnon", "Hi\tSalut", "It\tIl", "Source\tOrigine"),
        *("my\tmi", "Text\tTexte", "Number\tNuméro", "To\tDe", "Go.\tVa !"),
        "Turkish coffee\tCafé turc",
    ],
)
def test_first_pair_is_not_taken_for_header(tmp_path, first_row):
    path = write_file(tmp_path, "a.tsv", f"{first_row}\n{TSV}")
    assert read_pairs(path) == [first_row.split("\t"), *PAIRS]


def test_quotes_spanning_tsv_rows_are_literal(tmp_path):
    pairs = [['"Wait here.', "Attends ici."], ["Then go.", "Puis pars."], ['Now."', "Maintenant."]]
    assert read_pairs(write_file(tmp_path, "a.tsv", format_tsv(pairs))) == pairs


def test_quoting_is_detected_from_last_row(tmp_path):
    pairs = [["Go.", "Va."]] * 2000 + [['Say "hi".', "Salue."]]
    assert read_pairs(write_file(tmp_path, "a.tsv", format_csv(pairs, delimiter="\t"))) == pairs


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("English\tTachawit\n" + TSV, "line 1.*`header`", {"header": True}),
        ("Made by\tour team\nen\tfr\n" + TSV, "line 1.*`header: 2`", {"header": 2}),
        (TSV + "a\tb\tc\n", "line 4.*`ragged_rows: drop`", {"ragged_rows": "drop"}),
        (
            "en\tde\tfr\n" + TSV.replace("\t", "\tJa.\t"),
            "line 1.*`columns`.*en, de, fr",
            {"columns": ["English", 3]},
        ),
        (
            format_tsv([["English", "Translation", "Source"]])
            + format_tsv([*pair, f"The book of {pair[0]}"] for pair in PAIRS),
            "line 1.*`columns`",
            {"columns": ["en", "translation"]},
        ),
        (TSV.encode("cp1252"), "line 2.*`encoding`", {"encoding": "cp1252"}),
    ],
)
def test_ambiguous_table_error_names_option_that_resolves_it(tmp_path, content, message, options):
    path = write_file(tmp_path, "a.tsv", content)
    with pytest.raises(DragomanError, match=f"a.tsv, {message}"):
        load_kept_pairs(path)
    assert load_kept_pairs(path, **options) == PAIRS


INVALID_FILES = [
    ("a.csv", 'a b,c d\n"open,e\nf,g\n', "line 2.*`quotes: false`"),
    ("a.txt", "One side.\nOnly, alas.\nNo more.\n", "`separator`"),
    ("a.csv", "", "no pairs"),
    ("a.tmx", "<tmx><body></body></tmx>", "no pairs"),
    ("a.json", "[ ]", "no pairs"),
    ("a.jsonl", '{"en": "a", "fr": "b"}\n{"en":\n', "line 2"),
    ("a.jsonl", '{"en": "a", "fr": "b"}\n' * 1000 + '{"src": "a", "tgt": "b"}', "record 1001"),
    ("a.json", '[{"en": "a", "fr": "b"}, {"en": "c", "fr": ', "record 2: invalid JSON"),
    ("a.po", 'msgid "a"\nmsgstr "b"\nstray text\n', "line 3: invalid PO"),
    ("a.tmx", "<tmx><body>", "corrupt"),
    ("a.tmx", '<!DOCTYPE tmx [<!ENTITY a SYSTEM "a.tmx">]><tmx>&a;</tmx>', "corrupt"),
    ("a.tmx", "<resources/>", "<resources>"),
    ("a.parquet", TSV, "corrupt"),
    ("a.xlsx", TSV, "corrupt"),
    ("a.tsv.gz", gzip.compress(TSV.encode())[:30], "corrupt"),
    ("a.tsv.xz", lzma.compress(TSV.encode())[:60] + bytes(99), "corrupt"),
    ("a.tsv.zst", TSV, "corrupt"),
    ("a.zip", build_zip({"one": TSV, "two": TSV}), "`member`.*one, two"),
    ("a.xlsx", build_workbook(one=PAIRS, two=PAIRS), "`sheet`.*one, two"),
]


@pytest.mark.parametrize(
    ("name", "content", "message"), INVALID_FILES, ids=[case[0] for case in INVALID_FILES]
)
def test_invalid_file_error_names_cause(tmp_path, name, content, message):
    with pytest.raises(DragomanError, match=f"{name}.*{message}"):
        read_pairs(write_file(tmp_path, name, content))


NON_CORPUS_FILES = {
    "PDF": b"%PDF-1.7\n1 0 obj\n",
    "image": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "Word document": build_zip({"[Content_Types].xml": "", "word/document.xml": ""}),
    "Word 97": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "zip archive": build_zip({"a.tsv": TSV}),
    "tar archive": b"a.tsv".ljust(257, b"\0") + b"ustar".ljust(255, b"\0") + TSV.encode(),
    "HTML": "<!DOCTYPE html>\n<p>Yes, no.</p>\n<p>Oui, non.</p>\n",
    "XML": '<?xml version="1.0"?>\n<resources>\n</resources>\n',
    "SubRip": "1\r\n00:00:01,000 --> 00:00:02,000\r\nHello.\r\n".encode("utf-16"),
    "WebVTT": "\ufeffWEBVTT\n\n00:01.000 --> 00:02.000\nHello.\n",
    "RTF": "{\\rtf1\\ansi Hello, you.}",
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
}


@pytest.mark.parametrize("file_count", [1, 2])
@pytest.mark.parametrize("file_type", NON_CORPUS_FILES)
def test_non_corpus_file_error_names_its_type(tmp_path, file_type, file_count):
    path = write_file(tmp_path, "a.txt", NON_CORPUS_FILES[file_type])
    with pytest.raises(DragomanError, match=f"a.txt is an? {file_type}"):
        read_pairs(*[path] * file_count)


def test_aligned_zip_members_with_stray_carriage_return(tmp_path):
    content = build_zip({"en": "Go\raway.\nStay.\n\n\n", "fr": "Pars.\nReste.\n"})
    actual = read_pairs(write_file(tmp_path, "a.zip", content), member=["en", "fr"])
    assert actual == [["Go away.", "Pars."], ["Stay.", "Reste."]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"Say ""hi""."\nGo.\n"Yes, I do."\n', ['Say "hi".', "Go.", "Yes, I do."]),
        ('"No, thanks."\nGo.\n"Yes, I do."\n', ["No, thanks.", "Go.", "Yes, I do."]),
        ('"No, thanks."\nOh, go.\n"Yes, I do."\n', ['"No, thanks."', "Oh, go.", '"Yes, I do."']),
        ('"Wait.\nGo.\nNow."\n', ['"Wait.', "Go.", 'Now."']),
    ],
)
def test_aligned_file_is_unquoted_only_if_spreadsheet_saved_it(tmp_path, content, expected):
    paths = write_file(tmp_path, "en.txt", content), write_file(tmp_path, "fr.txt", "a\nb\nc\n")
    assert read_files(*paths).sources == expected
    assert read_files(*paths, quotes=False).sources == content.splitlines()


def test_tag_names_map_cell_values(tmp_path):
    path = write_file(tmp_path, "a.csv", "en,fr,formal\nYou,Vous,TRUE\nYou,Tu,false\n")
    corpus = read_files(path, tag="Formal", tag_names={"polite": True, "familiar": False})
    assert corpus.tags == ["polite", "familiar"]
    with pytest.raises(DragomanError, match=r"line 3.*`tag_names`"):
        read_files(path, tag=3, tag_names={"polite": True})


@pytest.mark.parametrize("reverse", [False, True])
def test_parts_take_direction_of_first_part(tmp_path, reverse):
    contents = {
        "a.csv": "en,fr\ncat,chat\n",
        "b.csv": "French,English\nchien,dog\n",
        "c.csv": "cow,vache",
    }
    paths = [[write_file(tmp_path, name, content)] for name, content in contents.items()]
    corpora = read_corpus([CorpusFileConfig(path=name) for name in contents], paths, reverse)
    english = [(corpus.targets if reverse else corpus.sources)[0] for corpus in corpora]
    assert english == ["cat", "dog", "cow"]


@pytest.mark.parametrize("preceding_line_count", [0, 2**18 - 3])
def test_line_length_limit(tmp_path, preceding_line_count):
    prefix, longest_line = "a\tb\n" * preceding_line_count, "c\t".ljust(2**20, "d")
    path = write_file(tmp_path, "a.tsv", f"{prefix}{longest_line}\n")
    assert list(CorpusFile(path).iter_lines())[-1] == longest_line
    path = write_file(tmp_path, "a.tsv", f"{prefix}{longest_line}d\n")
    with pytest.raises(DragomanError, match=f"line {preceding_line_count + 1}: .*limit"):
        read_pairs(path)


@pytest.mark.parametrize("name", ["a.tsv.gz", "a.zip", "a.xlsx", "a.parquet"])
def test_uncompressed_size_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 50_000)
    serializers = SERIALIZERS | {
        "a.tsv.gz": lambda pairs: gzip.compress(format_tsv(pairs).encode()),
        "a.zip": lambda pairs: build_zip({"a": format_tsv(pairs)}),
    }
    with pytest.raises(DragomanError, match="uncompressed size exceeds the limit"):
        read_pairs(write_file(tmp_path, name, serializers[name](PAIRS * 2000)))


@pytest.mark.parametrize(
    "name", ["a.tsv", "a.csv", "a.jsonl", "objects.json", "a.tmx", "a.xlf", "lines"]
)
def test_max_rows_reads_only_a_prefix(tmp_path, name):
    """The file's tail is a sparse gigabyte of NULs, which any parser would reject."""
    pairs = [[f"Sentence {index}" + ", again" * 50, f"Phrase {index}"] for index in range(5000)]
    content = SERIALIZERS.get(name, format_tsv)(pairs)
    path = write_file(tmp_path, name, content)
    with path.open("ab") as file:
        file.truncate(2**30)
    tracemalloc.start()
    try:
        corpus = read_files(*[path] * (2 if name == "lines" else 1), max_rows=100)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        path.unlink()
    assert corpus.is_truncated and corpus.sources[98].startswith(pairs[98][0])
    assert peak_bytes < 2**25


def test_max_rows_keeps_quoting_of_multiline_cells(tmp_path):
    pairs = [["Go\naway\nnow.", "Pars."]] * 400
    path = write_file(tmp_path, "a.tsv", format_csv(pairs, delimiter="\t"))
    for max_rows in (3, 4, 5):
        assert read_pairs(path, max_rows=max_rows) == pairs[:max_rows]


def test_inspect_command():
    lines = run_command(
        "dragoman", "inspect", INPUTS_DIRECTORY / "title.csv", "--pairs"
    ).splitlines()
    assert [list(json.loads(line).values()) for line in lines] == EXPECTED["title.csv"]["pairs"]
    summary = run_command(
        "dragoman", "inspect", INPUTS_DIRECTORY / "blank.en", INPUTS_DIRECTORY / "blank.fr"
    )
    assert "line-aligned" in summary and "3 read, 2 kept" in summary and "Latin 100%" in summary
    message = run_command("dragoman", "inspect", INPUTS_DIRECTORY / "cp1252.tsv", succeeds=False)
    assert re.fullmatch(f".*{EXPECTED_ERRORS['cp1252.tsv']}.*\n", message)
    assert "été" in run_command(
        "dragoman", "inspect", INPUTS_DIRECTORY / "cp1252.tsv", "--read", "encoding=cp1252"
    )
