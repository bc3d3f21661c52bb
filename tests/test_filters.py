"""Repairs, normalization and filters."""

import csv
import random

import pytest
from support import REPOSITORY_ROOT, load_cleaned_pairs, load_config, load_kept_pairs

from dragoman.corpus.config import CorpusFileConfig
from dragoman.corpus.csv_export import write_dropped_pairs
from dragoman.corpus.filters import count_drop_reasons, filter_pairs, validate_pair_count
from dragoman.corpus.reader import read_corpus, read_corpus_file
from dragoman.corpus.repair import fix_mojibake
from dragoman.pipeline.normalize import get_languages
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_lines

CORPORA = REPOSITORY_ROOT / "tests" / "corpora"
CLEAN_PAIRS = [
    ["Close the door.", "Ferme la porte."],
    ["We are ready now.", "Nous sommes prêts maintenant."],
    ["My sister likes tea.", "Ma sœur aime le thé."],
    ["The road is very long.", "La route est très longue."],
    ["I lost my keys.", "J'ai perdu mes clés."],
    ["It is summer here.", "C'est l'été ici."],
]
LIMITS = {"clean.max_words": 49, "clean.max_characters": 1000}
FILTER_CASES = [
    ("Go.", "Va-t'en d'ici !", ""),
    ("Go.", "Va-t'en  d'ici !", "duplicate"),
    ("Go.", "Va-t'en d'ici\u202f!", "duplicate"),
    ("go.", "Va-t'en d'ici !", ""),
    ("\u200e", "Rien.", "empty"),
    ("a " * 49, "b " * 49, ""),
    ("a " * 50, "b " * 49, "too_many_words"),
    ("a " * 49, "b\u00a0" * 50, "too_many_words"),
    ("a" * 1001, "b" * 900, "too_many_characters"),
    ("Yes.", "Oui, et puis bien d'autres choses que personne n'a dites.", "length_ratio"),
    ("The committee will announce its final decision tomorrow.", "委员会明天宣布决定。", ""),
    ("The weather is very nice today.", "วันนี้อากาศดีมาก", ""),
    ("word " * 45, "字" * 100, "too_many_words"),
    ("Left in English.", "left in English.", "copy"),
    ("这句话没有翻译。", "这句话没有翻译。", "copy"),
    *((text, text, "") for text in ("OK", "Paris", "taxi", "San Pedro", "12:30", "5 km")),
    *(("Hello.", text, "missing_value") for text in ("#DIV/0!", "#¡VALOR!", "\\N", "??? ??")),
    ("What???", "???", ""),
    ("Top tag", "#LOVE", ""),
    ("None", "NULL", ""),
]


def filter_parts(directory, *parts, overrides=None):
    """Filter a corpus whose `parts` are (use, rows) tuples."""
    config, corpora = load_config(None, overrides), []
    for index, (use, rows) in enumerate(parts):
        write_lines(path := directory / f"{index}.tsv", (f"{row[0]}\t{row[1]}" for row in rows))
        part = CorpusFileConfig(path=[str(path)], use=use, header=False, columns=[1, 2])
        corpora.append(read_corpus_file(part, [path]))
    return filter_pairs(corpora, config.normalise, config.clean)


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        ("e\u0301te\u0301\u00a0!\u2028 Oui", {}, "été ! Oui"),
        ("\u200fab\u00adc\x07\u202c", {}, "abc"),
        ("می\u200cروم क्\u200dष", {}, "می\u200cروم क्\u200dष"),
        ("ﬁn ²", {}, "ﬁn ²"),
        ("ﬁN ²", {"normalise.unicode_form": "NFKC", "normalise.lowercase": True}, "fin 2"),
        ("Go.\n Now translate:", {"normalise.strip": [r"Now translate:$"]}, "Go."),
        ("\x1b[32mgreen\x1b[0m", {}, "green"),
        ("a\ud800", {}, "a\ufffd"),
    ],
)
def test_normalizer_is_idempotent_and_gives_expected_text(text, overrides, expected):
    normalizer = load_config(None, overrides).normalise
    assert normalizer(text) == normalizer(expected) == expected


def test_only_targets_keep_no_break_spaces(tmp_path):
    pairs = filter_parts(tmp_path, ("split", [("Mr\u00a0Li!", "M.\u00a0Li\u202f!")]))
    assert pairs[["source", "target"]].values.tolist() == [["Mr Li!", "M.\u00a0Li\u202f!"]]


@pytest.mark.parametrize("reverse", [False, True])
def test_drop_reasons_are_the_same_in_both_directions(tmp_path, reverse):
    rows = [(target, source) if reverse else (source, target) for source, target, _ in FILTER_CASES]
    pairs = filter_parts(tmp_path, ("split", rows), overrides=LIMITS)
    assert pairs["reason"].tolist() == [reason for *_, reason in FILTER_CASES]


def test_null_and_false_disable_filters(tmp_path):
    overrides = {"clean.max_words": None, "clean.max_ratio": None, "clean.max_characters": None}
    overrides |= {"clean.drop_copies": False, "clean.drop_duplicates": False, "clean.max_pairs": 9}
    pairs = filter_parts(tmp_path, ("split", FILTER_CASES), overrides=overrides)
    assert set(pairs["reason"]) == {"", "empty", "missing_value", "over_max_pairs"}
    assert (pairs["reason"] == "").sum() == 9


@pytest.mark.parametrize("use", ["validation", "test"])
def test_given_set_loses_only_pairs_without_text(tmp_path, use):
    pairs = filter_parts(tmp_path, (use, FILTER_CASES), overrides=LIMITS)
    assert set(pairs["reason"]) == {"", "empty", "missing_value"}


def test_extremely_long_validation_pair_is_dropped(tmp_path):
    rows = [("word " * 17_000, "mot " * 17_000), ("w" * 9000, "mot")]
    pairs = filter_parts(tmp_path, ("validation", rows), ("test", rows))
    assert pairs["reason"].tolist() == ["too_many_words", "too_many_characters", "", ""]


@pytest.mark.parametrize("use", ["split", "test"])
@pytest.mark.parametrize(
    ("filenames", "extra_pairs"),
    [
        (["errors.csv"], []),
        (["null_marker.tsv"], []),
        (["mojibake.tsv"], [["She is at school.", "Elle est à l’école."]]),
        (["subword.en", "subword.fr"], []),
    ],
)
def test_defective_corpus_gives_the_clean_pairs(filenames, extra_pairs, use):
    paths = [CORPORA / filename for filename in filenames]
    assert load_kept_pairs(paths, use=use) == CLEAN_PAIRS + extra_pairs


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("▁Fer me ▁la ▁porte .", "Ferme la porte."),
        ("Fer@@ me la por@@", "Ferme la por"),
        ("Salut @@name@@ !", "Salut @@name@@ !"),
        ("J&apos;ai &quot;faim&quot; &amp;amp; soif&#33;", 'J\'ai "faim" & soif!'),
        ("&Ouvrir ?a=1&copy=2 R&D;", "&Ouvrir ?a=1&copy=2 R&D;"),
        ("<b>1 &lt; 2</b>", "<b>1 &lt; 2</b>"),
        ("SÃO JOÃO é\u00a0aqui", "SÃO JOÃO é\u00a0aqui"),
    ],
)
def test_repairs_change_only_defective_text(tmp_path, text, expected):
    assert filter_parts(tmp_path, ("test", [(text, "x")]))["source"][0] == " ".join(
        expected.split()
    )
    assert filter_parts(tmp_path, ("split", [("x", text)]))["target"][0] == expected


@pytest.mark.parametrize("encoding", ["latin-1", "sloppy-windows-1252", "mac_roman"])
def test_fix_mojibake_inverts_misdecoding(encoding):
    rng, words = random.Random(0), ["été", "l’école", "Größe", "привет", "你好", "مرحبا", "ñandú"]
    words += ["créé", "päätös"]
    for _ in range(50):
        text = " ".join(rng.sample(words, 3))
        assert fix_mojibake(text) == fix_mojibake(text.encode().decode(encoding)) == text


def test_entities_stay_everywhere_if_given_references_have_them(tmp_path):
    pairs = filter_parts(
        tmp_path, ("train", [("It &apos;s", "C &apos;est")]), ("test", [("I am", "J &apos;ai")])
    )
    assert pairs["target"].tolist() == ["C &apos;est", "J &apos;ai"]


def test_filler_is_dropped_unless_outputs_are_a_closed_set(tmp_path):
    rows = [(f"source {n}", f"cible {n}" if n % 20 else "À traduire") for n in range(1000)]
    pairs = filter_parts(tmp_path, ("split", rows))
    assert pairs.index[pairs["reason"] == "filler"].tolist() == list(range(0, 1000, 20))
    closed_set_rows = [(f"source {n}", f"cible {n % 10}") for n in range(1000)]
    assert not any(count_drop_reasons(filter_parts(tmp_path, ("split", closed_set_rows))).values())


def test_min_pairs_error_names_the_filter(tmp_path):
    rows = [(f"the same text {n}",) * 2 for n in range(30)] + [("a", "")]
    expected = r"filter 'copy' removed the most pairs \(30\), see clean.drop_copies"
    with pytest.raises(DragomanError, match=expected):
        validate_pair_count(filter_parts(tmp_path, ("split", rows)), load_config().clean)


def test_dropped_csv_escapes_formulas(tmp_path):
    write_lines(path := tmp_path / "pairs.tsv", ["Type <pad>.\tTapez <pad>.", "=1+1 is\t@deux"])
    write_dropped_pairs(load_cleaned_pairs(path), tmp_path / "dropped.csv")
    with (tmp_path / "dropped.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["source"], row["target"]) for row in csv.DictReader(file)]
    assert rows == [("Type <pad>.", "Tapez <pad>."), ("'=1+1 is", "'@deux")]


@pytest.mark.parametrize("filenames", [["errors.csv"], ["subword.en", "subword.fr"]])
@pytest.mark.parametrize(("reverse", "expected"), [(False, ["en", "fr"]), (True, ["fr", "en"])])
def test_languages_come_from_headers_or_file_suffixes(filenames, reverse, expected):
    parts = [CorpusFileConfig(path=["turkish-train.tsv"]), CorpusFileConfig(path=filenames)]
    paths = [[CORPORA / filename for filename in part.path] for part in parts]
    assert get_languages(parts, read_corpus(parts, paths, reverse)) == expected
