import math
import random
from collections import defaultdict

import pytest

from dragoman.corpus import alignment
from dragoman.corpus.alignment import Lexicon, train_lexicon
from dragoman.text.words import find_word_spans, split_words

SOURCE_WORDS = ["cat", "dog", "bird", "red", "big", "eats", "sees", "the"]
DICTIONARY = dict(zip(SOURCE_WORDS, "猫犬鳥赤大食見其", strict=True))


def make_pairs(pair_count):
    """Return English-like sources, and word-for-word targets without spaces in another order."""
    rng = random.Random(0)
    sentences = [rng.sample(SOURCE_WORDS, rng.randint(1, 5)) for _ in range(pair_count)]
    targets = [rng.sample([DICTIONARY[word] for word in words], len(words)) for words in sentences]
    return [" ".join(words) + "." for words in sentences], ["".join(t) + "。" for t in targets]


def train_reference_model(given_sentences, generated_sentences):
    """Return P(generated | given) by the equations of Dyer et al. (2013), with a fixed tension."""
    probabilities = defaultdict(lambda: 1.0)
    for _ in range(5):
        counts, totals = defaultdict(float), defaultdict(float)
        for given, generated in zip(given_sentences, generated_sentences, strict=True):
            for j, word in enumerate(generated):
                weights = [
                    math.exp(-4 * abs((i + 0.5) / len(given) - (j + 0.5) / len(generated)))
                    for i in range(len(given))
                ]
                priors = [0.08] + [0.92 * weight / sum(weights) for weight in weights]
                keys = [(given_word, word) for given_word in [None, *given]]
                scores = [p * probabilities[key] for p, key in zip(priors, keys, strict=True)]
                for key, score in zip(keys, scores, strict=True):
                    counts[key] += score / sum(scores)
                    totals[key[0]] += score / sum(scores)
        probabilities = {key: count / totals[key[0]] for key, count in counts.items()}
    return probabilities


def test_probabilities_equal_reference_implementation():
    rng = random.Random(0)
    sources, targets = (
        [rng.choices(alphabet, k=rng.randint(1, 6)) for _ in range(40)]
        for alphabet in ("abcdefgh", "stuvwxyz")
    )
    lexicon = train_lexicon(list(map(" ".join, sources)), list(map(" ".join, targets)))
    for table, sides in (
        (lexicon.source, (sources, targets)),
        (lexicon.target, (targets, sources)),
    ):
        expected = {
            key: probability
            for key, probability in train_reference_model(*sides).items()
            if key[0] and probability >= 0.02
        }
        actual = {
            (word, translation): probability
            for word in table.words
            for translation, probability in table.get_translations(word).items()
        }
        assert actual == pytest.approx(expected, rel=1e-3)  # stored as float16


@pytest.mark.parametrize("limits", [{}, {"MAX_LINKS": 1000}, {"MAX_CHARACTERS": 2000}])
def test_lexicon_recovers_dictionary_of_unspaced_script(monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(alignment, name, value)
    sources, targets = make_pairs(500)
    lexicon = train_lexicon(sources, targets)
    for word, translation in DICTIONARY.items():
        assert next(iter(lexicon.source.get_translations(word))) == translation
        assert next(iter(lexicon.target.get_translations(translation))) == word
    is_fully_counted = lexicon.source.get_count("cat") == sum("cat" in text for text in sources)
    assert is_fully_counted == ("MAX_CHARACTERS" not in limits)


def test_align_links_translations_and_copies():
    lexicon = train_lexicon(*make_pairs(200))
    source, target = split_words("The cat sees the Oslo fjord"), split_words("其Oslo見猫其")
    assert lexicon.align(source, target) == [(0, 0), (1, 3), (2, 2), (3, 4), (4, 1)]
    assert lexicon.align([], target) == []


def test_saved_lexicon_is_deterministic_and_loads(tmp_path):
    for name in "ab":
        lexicon = train_lexicon(*make_pairs(50))
        lexicon.save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    loaded = Lexicon.load(tmp_path / "a")
    assert loaded.source.get_translations("cat") == lexicon.source.get_translations("cat")
    assert loaded.target.get_translations("犬") == lexicon.target.get_translations("犬")
    assert loaded.source.get_count("cat") == lexicon.source.get_count("cat") > 0


@pytest.mark.parametrize("pairs", [([], []), (["a", "?"], ["!", "b"]), (["a " * 200], ["b"])])
def test_corpus_without_alignable_pair_gives_no_translations(tmp_path, pairs):
    train_lexicon(*pairs).save(tmp_path / "lexicon")
    assert Lexicon.load(tmp_path / "lexicon").source.get_translations("a") == {}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("L’été, c'est 2x_mieux!", ["l", "été", "c", "est", "2x", "mieux"]),
        ("猫がiPhoneを。", ["猫", "が", "iphone", "を"]),
        ("नमस्ते दुनिया ❤️", ["नमस्ते", "दुनिया"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("می\u200cخواهم", ["می\u200cخواهم"]),
    ],
)
def test_split_words(text, expected):
    assert split_words(text) == expected
    assert [text[start:end].lower() for start, end in find_word_spans(text)] == expected


def test_word_spans_correspond_to_words():
    rng = random.Random(0)
    for _ in range(2000):
        text = "".join(rng.choices("aÉİ1²ª_ '’€猫\u0301\u200c\u200d", k=5))
        expected = [text[start:end].lower() for start, end in find_word_spans(text)]
        assert split_words(text) == expected


def test_link_probability_matrix_equals_the_single_probabilities():
    lexicon = train_lexicon(*make_pairs(100))
    sources, targets = ["cat", "tom", "the", "cat", "ann"], ["tom", "猫", "cat", "其", "tom", "犬"]
    expected = [
        [lexicon.get_link_probability(word, other) for other in targets] for word in sources
    ]
    assert lexicon.compute_link_probabilities(sources, targets).tolist() == expected
