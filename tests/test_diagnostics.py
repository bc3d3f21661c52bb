"""Warnings about a corpus: each defect is reported with its lines, and clean text with none."""

import re

import pytest
from support import SAMPLE_PATH, load_cleaned_pairs
from test_filters import CORPORA, filter_parts

from dragoman.corpus.diagnostics import build_corpus_warnings
from dragoman.project.inspection import inspect_corpus
from dragoman.runtime.files import read_lines


@pytest.fixture
def rows():
    return [line.split("\t") for line in read_lines(SAMPLE_PATH)[1:1501]]


def get_warnings(directory, *parts, overrides=None):
    return build_corpus_warnings(filter_parts(directory, *parts, overrides=overrides))


def test_clean_corpus_has_no_warnings(tmp_path, rows):
    assert get_warnings(tmp_path, ("split", rows[:1400]), ("test", rows[1400:])) == []


@pytest.mark.parametrize(
    "rows", [[("a", "")], [("1", "2")], [("same text here",) * 2] * 60, [("水", "a")] * 60]
)
def test_degenerate_corpus_is_only_reported_for_its_drops(tmp_path, rows):
    assert all("filter" in warning for warning in get_warnings(tmp_path, ("split", rows)))


@pytest.mark.parametrize(("offset", "expected"), [(1, "1 row above"), (-2, "2 rows below")])
def test_shifted_rows_are_located(tmp_path, rows, offset, expected):
    rows[500:900] = [(rows[index][0], rows[index + offset][1]) for index in range(500, 900)]
    (warning,) = get_warnings(tmp_path, ("split", rows))
    first, last = re.search(r"lines (\d+)-(\d+) .* misaligned", warning).groups()
    assert (int(first), int(last)) == pytest.approx((501, 900), abs=5)
    assert expected in warning


def test_swapped_rows_are_located(tmp_path, rows):
    rows[500:900] = [row[::-1] for row in rows[500:900]]
    assert get_warnings(tmp_path, ("split", rows)) == [
        "0.tsv: source and target look swapped in 400 pairs (lines 501-900)"
    ]


def test_reversed_part_is_named(tmp_path, rows):
    reversed_rows = [row[::-1] for row in rows[760:]]
    (warning,) = get_warnings(tmp_path, ("split", rows[:760]), ("test", reversed_rows))
    assert warning.startswith("1.tsv: its translation direction looks opposite to that of 0.tsv")


@pytest.mark.parametrize(
    ("target", "row_count", "expected"),
    [
        ("#N/A", 2, "dropped 2 pairs (lines 11-12) with an error value"),
        ("Texte manquant", 75, "dropped 75 pairs (lines 11-85) with a filler text"),
        ("Texte manquant", 16, "the same target in 16 pairs (lines 11-26)"),
        ('["Oui", "Non"]', 1, "a JSON list or object in place of text in 1 pair (line 11)"),
        ("Il est l\ufffd.", 1, "lost in decoding in 1 pair (line 11)"),
        ("C&apos;est lui.", 1, "decoded HTML entities such as &apos; in 1 pair (line 11)"),
        ("Un bÃ©bÃ© dort.", 1, "mojibake (misdecoded UTF-8) in 1 pair (line 11)"),
        ("Un bé@@ bé dort.", 1, "joined subwords marked with @@ or U+2581 in 1 pair (line 11)"),
    ],
)
def test_defective_targets_are_located(tmp_path, rows, target, row_count, expected):
    for row in rows[10 : 10 + row_count]:
        row[1] = target
    (warning,) = get_warnings(tmp_path, ("split", rows))
    assert expected in warning


def test_filter_that_drops_a_large_fraction_is_named(tmp_path, rows):
    (warning,) = get_warnings(tmp_path, ("split", rows), overrides={"clean.max_words": 7})
    assert re.search(r"'too_many_words' dropped \d+% .* see clean.max_words", warning)


def test_targets_in_another_script_are_located():
    (warning,) = build_corpus_warnings(load_cleaned_pairs(CORPORA / "wrong_language.tsv"))
    assert warning.endswith("in Cyrillic script, but not those of 3 pairs (lines 11, 19, 26)")


def test_han_and_kana_are_one_script(tmp_path):
    rows = [("Water.", "水。"), ("Yes.", "はい。"), ("Bread.", "パン。"), ("OK", "OK")]
    assert not any("script" in warning for warning in get_warnings(tmp_path, ("split", rows)))


def test_inspect_advises_tags_for_two_scripts_until_they_are_tagged(capsys):
    inspect_corpus([CORPORA / "two_scripts.tsv"], [], None, [], False, False)
    assert re.search(r"warning: two_scripts.tsv: .*--read tag=COLUMN", capsys.readouterr().out)
    pairs = load_cleaned_pairs(CORPORA / "two_scripts.tsv")
    pairs["tag"] = pairs["target"].str.contains("[а-я]").map({True: "cyrillic", False: "latin"})
    assert build_corpus_warnings(pairs) == []
