import io
import random
import unicodedata

import pytest

from dragoman import DragomanError
from dragoman.text.normalization import normalize_unicode
from dragoman.text.segmentation import (
    join_segments,
    split_long_segment,
    split_sentences,
    truecase_sentence,
)
from dragoman.translation import stream


@pytest.mark.parametrize(
    "expected",
    [
        ["Hi.", "Is it 7:45?", "Go!"],
        ["Mr. Li met J. Doe, e.g. at 3.5 km.", "i saw Tom.", "He left."],
        ['"Stop.', 'Now!" he said.', "« Non. »", "Bien."],
        ["It is due Jan. 5.", "See No. 3 or fig. 2.", "Prof. Li vs. St. John.", "Bye."],
        ['It is a 24" screen.', "I like it.", 'Ann has a 27" one.', "Tom has none."],
        ["The dogs' bowl is empty.", "'Tis so (sadly.", "Fill the cats' too :)"],
        ["Help me.", "Tom is ill.", "Ann said no.", "OK.", "No.", "Bob is 25.", "Eve is 30."],
        ["i said no.", "tom left on jan. 5.", "ask dr. li.", "bye"],
        ["HELP ME.", "TOM LEFT ON JAN. 5.", "ASK DR. LI."],
        ["Il y en a.", "É. Zola est là.", "Am 3. Mai kam er.", "Это г. Москва."],
        ["1. Open setup.py.", "2.1. See www.a.org/b?c=d.", "Wait... what?", "Hm…", "Yes."],
        ["<b>Stop.</b>", "**Go.**", "😀 Now!"],
        ["ខ្ញុំទៅ។", "មានឆ្កែ ឆ្មា ។ល។ នៅផ្ទះ។", "អ្នកមក៕"],
        ["ကျွန်တော် သွားမယ်။", "သူ၊ သူမ လာမယ်။"],
        ["ང་འགྲོ།", "ཁོ་ཡོང་། །", "ང་ཡིན།"],
        ["Բարեւ։", "Ինչպե՞ս ես:", "Լավ։"],
        ["Τι κάνεις;", "Καλά."],
        ["「行く。」と言った。", "３．５です。"],
        ["«\u00a0Non.\u00a0»", "Prêt\u202f?", "Oui."],
        ["你好。", "再见！"],
        ["واش؟", "لا."],
    ],
)
def test_split_sentences(expected):
    assert split_sentences(" ".join(expected)) == expected


def test_split_sentences_needs_no_space_after_unambiguous_terminator():
    expected = ["你好。", "ខ្ញុំទៅ។", "သွားမယ်။", "再见"]
    assert split_sentences("".join(expected)) == expected


def test_split_sentences_preserves_every_character():
    rng = random.Random(0)
    alphabet = [*"aB1.!?…。។\"'»()水😀", ". ", " ", "Mr", "</b>"]
    for _ in range(2000):
        line = " ".join("".join(rng.choices(alphabet, k=20)).split())
        sentences = split_sentences(line)
        assert all(sentences)
        assert "".join(sentences).replace(" ", "") == line.replace(" ", "")


def test_split_sentences_handles_line_of_maximum_length():
    sentence = "今天的天气非常好啊。"  # minutes if sentencex gets the whole line
    assert split_sentences(sentence * 100_000) == [sentence] * 100_000


def test_truecase_sentence_preserves_acronym_in_caseless_script():
    def count_uppercase(text):
        return sum(map(str.isupper, text))

    assert truecase_sentence("I CAN'T GO", count_uppercase) == "I can't go"
    assert truecase_sentence("هذا USB", count_uppercase) == "هذا USB"


def test_split_long_segment_respects_limit_and_preserves_text():
    rng = random.Random(0)
    for _ in range(100):
        text = " ".join("".join(rng.choices("ab,水", k=rng.choice([2, 5, 70]))) for _ in range(30))
        segments = split_long_segment(text, len, 25)
        assert max(map(len, segments)) <= 25
        assert "".join(segments).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        (["見ます。", "NHKは"], "見ます。NHKは"),
        (["「見ます。」", "猫は", "「犬」"], "「見ます。」猫は「犬」"),
        (["他说：“好。”", "3个", "人"], "他说：“好。”3个人"),
        (["안녕.", "잘 가."], "안녕. 잘 가."),
        (["Prêt\u202f? ", "", " Oui,\u2028 moi."], "Prêt\u202f? Oui, moi."),
    ],
)
def test_join_segments_uses_spacing_of_target_script(segments, expected):
    assert join_segments(segments) == expected


@pytest.mark.parametrize("form", ["NFC", "NFKC", "NFD", "NFKD"])
def test_normalize_unicode_equals_unicodedata_on_long_text(form):
    rng = random.Random(0)
    alphabet = "aeé각\u1100\u1161ｶﬁ \u0301\u0316\u0327\u0344\u05b0\u0f71\u0f73\uff9e"
    for _ in range(20):
        text = "".join(rng.choices(alphabet, k=1500))
        assert normalize_unicode(form, text) == unicodedata.normalize(form, text)


def test_normalize_unicode_sorts_long_run_of_combining_marks():
    count = 100_000  # minutes with an insertion sort
    expected = "x" + "\u0316" * count + "\u0301" * count
    assert normalize_unicode("NFC", "x" + "\u0301" * count + "\u0316" * count) == expected


def read_lines(data, encoding="utf-8"):
    return [
        line for batch in stream.iter_line_batches(io.BytesIO(data), encoding) for line in batch
    ]


@pytest.mark.parametrize("chunk_bytes", [1, 3, 1000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_line_batches_accept_every_newline(monkeypatch, newline, encoding, chunk_bytes):
    monkeypatch.setattr(stream, "READ_CHUNK_BYTES", chunk_bytes)
    expected = ["é", "", "a\u2028b", "c"]
    for terminator in ("", newline):
        text = newline.join(expected) + terminator
        assert read_lines(text.encode(encoding), encoding) == expected


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_decoding_error_names_line_number(newline):
    with pytest.raises(DragomanError, match="line 3 is not utf-8"):
        read_lines(newline.join([b"a", b"b", b"\xe9t\xe9"]))
