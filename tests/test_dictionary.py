"""The word-for-word dictionary and its CSV file."""

import csv
from itertools import permutations

import pandas as pd
import pytest

from dragoman.text.normalization import Normalizer
from dragoman.translation.dictionary import DICTIONARY_FILENAME, Dictionary, add_dictionary_baseline
from dragoman.translation.glossary import Glossary

WORDS = {"house": "kiye", "water": "+ha'", "singing": "'uta", "Paris": "Parí", "dog": "ts+k+"}


def build_pairs(words=WORDS, tag="", source_separator=" ", target_separator=" "):
    rows = [
        (source_separator.join(sentence), target_separator.join(map(words.get, sentence)), tag)
        for sentence in permutations(words, 3)
    ]
    return pd.DataFrame(rows, columns=["source", "target", "tag"])


def train_dictionary(pairs):
    return Dictionary(pairs["source"].tolist(), pairs["target"].tolist())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("dog, water!", "ts+k+, +ha'!"),
        ("House Paris", "Kiye Parí"),
        ("houses singin", "kiye 'uta"),
        ("dog zebra Waterloo 12", "ts+k+ zebra Waterloo 12"),
        ("", ""),
    ],
)
def test_words_are_translated_by_entry_or_stem_or_copied(source, expected):
    assert train_dictionary(build_pairs()).translate_text(source) == expected


def test_spaces_follow_the_target_script():
    words = {"house": "家", "water": "水", "dog": "狗", "tree": "木"}
    pairs = build_pairs(words, target_separator="")
    assert train_dictionary(pairs).translate_text("dog water") == "狗水"
    reversed_pairs = pairs.rename(columns={"source": "target", "target": "source"})
    assert train_dictionary(reversed_pairs).translate_text("狗水") == "dog water"


def test_word_without_counterpart_is_omitted():
    pairs = build_pairs(source_separator=" the ")
    assert train_dictionary(pairs).translate_text("dog the house") == "ts+k+ kiye"


def test_each_tag_has_its_own_dictionary(tmp_path):
    other_words = {word: word[::-1] for word in WORDS}
    pairs = pd.concat([build_pairs(tag="a"), build_pairs(other_words, "b")[:40]])
    sentences = [{"source": "dog", "tag": tag} for tag in ("a", "b", "unseen")]
    add_dictionary_baseline(sentences, pairs, tmp_path)
    assert [row["baselines"]["dictionary"] for row in sentences] == ["ts+k+", "god", "ts+k+"]
    assert set(pd.read_csv(tmp_path / DICTIONARY_FILENAME)["tag"]) == {"a", "b"}


def test_csv_has_no_formula_and_loads_as_glossary(tmp_path):
    add_dictionary_baseline([], build_pairs(), tmp_path)
    path = tmp_path / DICTIONARY_FILENAME
    cells = [cell for row in csv.reader(path.read_text("utf-8-sig").splitlines()) for cell in row]
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    normalizer = Normalizer(unicode_form="NFC", lowercase=False, remove_invisible=True, strip=[])
    matches = Glossary.load(path, normalizer).find_terms(" ".join(WORDS))
    assert [match.target for match in matches] == list(WORDS.values())


def test_corpus_without_words_copies_the_source(tmp_path):
    sentences = [{"source": "dog?", "tag": ""}]
    add_dictionary_baseline(sentences, build_pairs().assign(source="?", target="!"), tmp_path)
    assert sentences[0]["baselines"] == {"dictionary": "dog?"}
