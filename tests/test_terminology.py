"""The glossary and the translation memory."""

import subprocess
import sys

import pytest

from dragoman import DragomanError
from dragoman.corpus.alignment import train_lexicon
from dragoman.text.normalization import Normalizer
from dragoman.translation.entries import read_entries
from dragoman.translation.glossary import Glossary
from dragoman.translation.translation_memory import TranslationMemory

NORMALIZER = Normalizer(unicode_form="NFC", lowercase=False, remove_invisible=True, strip=[])
TERMS = {
    "cat": "chat",
    "cat food": "pâtée",
    "food processor unit": "robot",
    "IT": "informatique",
    "apple": "pomme",
    "Apple": "Apple Inc.",
    "C++": "C plus plus",
    "driver's seat": "siège",
    "ılık": "tiède",
    "数据库": "database",
    "कम": "less",
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A cat, a CAT and a bobcat's cats.", [("cat", "chat"), ("CAT", "chat")]),
        ("Cat food", [("Cat food", "pâtée")]),
        ("cat foods", [("cat", "chat")]),
        ("cat food processor unit", [("cat", "chat"), ("food processor unit", "robot")]),
        ("It is IT, is it?", [("IT", "informatique")]),
        ("Apple sells no apple", [("Apple", "Apple Inc."), ("apple", "pomme")]),
        ("I use C++.", [("C++", "C plus plus")]),
        ("the driver’s seat", [("driver’s seat", "siège")]),
        ("İİ ILIK 😀 cat", [("ILIK", "tiède"), ("cat", "chat")]),
        ("这个数据库和cat很大", [("数据库", "database"), ("cat", "chat")]),
        ("कमी", []),
    ],
)
def test_find_terms(text, expected):
    matches = Glossary(TERMS.items()).find_terms(text)
    assert [(text[start:end], target) for start, end, target in matches] == expected


def read_text_entries(tmp_path, content, name="terms.csv", lexicon=None, read_options=None):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return read_entries(tmp_path / name, NORMALIZER, lexicon, read_options)


@pytest.mark.parametrize(
    "header", ["", "English,French\n", "source,target\n", "Term,Translation\n"]
)
@pytest.mark.parametrize(
    "entries",
    [
        [("invoice", "facture")],
        [("comment", "note"), ("Kubernetes", "Kubernetes"), ("VAT", "taxe sur la valeur ajoutée")],
        [("cat", "chat"), ("user_id", "id_utilisateur"), ("number", "no")],
        [("input", "entrée"), ("English", "anglais")],
    ],
)
def test_one_word_entries_are_neither_headers_nor_filtered(tmp_path, header, entries):
    content = header + "".join(f"{source},{target}\n" for source, target in entries)
    assert read_text_entries(tmp_path, content) == entries


def test_ambiguous_first_row_needs_a_read_option(tmp_path):
    content = "Polish,vernis\ncat,chat\n"
    with pytest.raises(DragomanError, match="line 1: ambiguous row"):
        read_text_entries(tmp_path, content)
    entries = read_text_entries(tmp_path, content, read_options={"header": False})
    assert entries == [("Polish", "vernis"), ("cat", "chat")]


def test_untranslated_and_fuzzy_entries_are_skipped(tmp_path):
    unapproved = 'msgid "Open"\nmsgstr ""\n\n#, fuzzy\nmsgid "Quit"\nmsgstr "Partir"\n\n'
    content = unapproved + 'msgid "Save\\nnow?"\nmsgstr "Garder\\nici\u00a0?"\n'
    assert read_text_entries(tmp_path, content, "a.po") == [("Save now?", "Garder ici\u00a0?")]
    with pytest.raises(DragomanError, match="no entry with both a source and a target"):
        read_text_entries(tmp_path, unapproved, "a.po")


def test_file_in_opposite_direction_is_reversed(tmp_path):
    entries = [("the cat", "le chat"), ("the dog", "le chien")]
    lexicon = train_lexicon(*zip(*entries, strict=True))
    for content in ("the cat,le chat\nthe dog,le chien\n", "le chat,the cat\nle chien,the dog\n"):
        assert read_text_entries(tmp_path, content, lexicon=lexicon) == entries


def test_memory_lookup_in_line_aligned_files(tmp_path):
    paths = [tmp_path / "memory.en", tmp_path / "memory.fr"]
    paths[0].write_text("It’s a cafe\u0301.\nGo!\nGo!\n", encoding="utf-8")
    paths[1].write_text("C’est un café.\nVa\u202f!\nAllez !\n", encoding="utf-8")
    memory = TranslationMemory.load(paths, NORMALIZER)
    assert memory.lookup(" It's  a café.") == memory.lookup("It’s a café.") == "C’est un café."
    assert memory.lookup("Go!") == "Va\u202f!"
    assert [memory.lookup(text) for text in ("Go?", "It's a", "")] == [None] * 3


def test_translator_does_not_import_corpus_readers():
    script = (
        "import sys, dragoman.translation.translator;"
        "print({'pandas', 'torch', 'dragoman.corpus.reader'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
