"""The split: no sentence is in two sets, and the reported overlap measures the same thing."""

import random
import re

import pandas as pd
import pytest
from support import REPOSITORY_ROOT, SAMPLE_PATH, load_config, load_kept_pairs

from dragoman.corpus.frames import hash_texts
from dragoman.corpus.sentence_hashes import SentenceHashes
from dragoman.corpus.sentence_keys import build_key_table, compute_template_key
from dragoman.corpus.split import build_split_warnings, describe_split, split_pairs
from dragoman.runtime.errors import DragomanError
from dragoman.translation.held_out import load_held_out_sentences

CORPORA = REPOSITORY_ROOT / "tests" / "corpora"
DEFAULT_CONFIG = load_config().split
EQUIVALENT_TEXTS = [
    ("L’été, déjà !", "l'E\u0301TÉ déjà"),
    ("Room 12 costs 1,000.50.", "Room ٧ costs 3."),
    ("第3章", "第12章"),
    ("Open %s now", "Open %1 now"),
    ("Open %1$s now", "Open {file} now"),
    ("Open %(name)s now", "Open {{ path }} now"),
    ("Open $FILE now", "Open %.2f now"),
    ('Open <a href="x">it</a>', "Open <b>it</b>"),
    ("It &apos;s here", "It's here"),
    ("Add a &note", "Add a _note"),
    ("İyi geceler", "iyi geceler"),
    ("IŞIK KAPALI", "ışık kapalı"),
]


def spell_number(number):
    """Sentence keys ignore digits, so distinct test sentences must differ in letters."""
    return str(number).translate(str.maketrans("0123456789", "abcdefghjk"))


def make_rows(numbers, source_word="source", target_word="cible"):
    return [
        (f"A {source_word} {x}z.", f"Une {target_word} {x}z.") for x in map(spell_number, numbers)
    ]


def make_linked_rows(row_count, seed):
    """Return pairs of which many share a side, up to case and punctuation."""
    rng = random.Random(seed)

    def make_sentence(word):
        text = f"{word} {spell_number(rng.randrange(2 * row_count))}{rng.choice('.!»')}"
        return rng.choice([text, text.upper()])

    return [(make_sentence("source"), make_sentence("cible é")) for _ in range(row_count)]


def join_rows(rows):
    return tuple(map(" ".join, zip(*rows, strict=True)))


def make_part(rows, use="split"):
    return pd.DataFrame(rows, columns=["source", "target"]).assign(
        tag="", use=use, set_name=use, is_frozen=False, row_index=range(len(rows)), row_count=0
    )


def split_parts(*parts, **overrides):
    return split_pairs(pd.concat(parts), DEFAULT_CONFIG.model_copy(update=overrides))


def get_warnings(pairs):
    return "\n".join(build_split_warnings(pairs, SentenceHashes()))


def assert_disjoint_sets(pairs):
    """Check with a definition of a sentence that is independent of the product's."""
    sets_by_sentence = {}
    for source, target, set_name in pairs[["source", "target", "set"]].values:
        for sentence in re.split(r"(?<=\.) ", source) + re.split(r"(?<=\.) ", target):
            sets_by_sentence.setdefault(re.sub(r"\W", "", sentence.lower()), set()).add(set_name)
    assert all(len(sets - {"overlaps_held_out"}) <= 1 for sets in sets_by_sentence.values())
    assert {"train", "validation", "test"} <= set(pairs["set"])


@pytest.mark.parametrize(("text", "variant"), EQUIVALENT_TEXTS)
def test_variant_of_a_test_sentence_is_measured_and_dropped(text, variant):
    parts = make_part([(text, "x")], "test"), make_part([("y", variant), *make_rows(range(50))])
    pairs = split_parts(*parts)
    assert pairs["set"][:2].tolist() == ["test", "overlaps_held_out"]
    pairs.loc[1, "set"] = "train"
    assert describe_split(pairs)["test"]["sources_in_train"] == 1


def test_different_sentences_have_different_keys():
    texts = ["a", "à", "कि", "का", "?", "!", "12", "13", "50% done", "50% one", "a < b or c > d"]
    assert len(set(map(compute_template_key, [*texts, "a d"]))) == len(texts) + 1


def test_key_prefilter_does_not_change_keys():
    rng = random.Random(0)
    alphabet = [*"aIiİı\u0307 .%{}$<>/&;²٣7sé水", "&amp;", "<b>"]
    texts = pd.Series(["".join(rng.choices(alphabet, k=4)) for _ in range(2000)])
    keys = build_key_table(pd.DataFrame({"source": texts, "target": "x"}))
    expected_hashes = hash_texts(texts.map(compute_template_key))
    assert keys["template_hash"][: len(texts)].tolist() == expected_hashes.tolist()


@pytest.mark.parametrize(("name", "expected_count"), [("ui", 16), ("turkish", 3)])
def test_overlap_count_with_given_test_set(name, expected_count):
    pairs = split_parts(
        make_part(load_kept_pairs(CORPORA / f"{name}-train.tsv"), "train"),
        make_part(load_kept_pairs(CORPORA / f"{name}-test.tsv"), "test"),
        make_part(make_rows(range(50))),
    )
    assert (pairs["set"] == "overlaps_held_out").sum() == expected_count


@pytest.mark.parametrize("seed", range(5))
def test_no_sentence_is_in_two_sets(seed):
    training_part = make_part(make_linked_rows(500, seed + 99), "train")
    pairs = split_parts(make_part(make_linked_rows(1500, seed)), training_part, seed=seed)
    assert_disjoint_sets(pairs)
    assert set(pairs.loc[pairs["use"] == "train", "set"]) == {"train", "overlaps_held_out"}


def test_reversed_pair_is_in_the_set_of_its_original():
    rows = make_rows(range(1000))
    sets = split_parts(make_part(rows + [row[::-1] for row in rows]))["set"].tolist()
    assert sets[:1000] == sets[1000:] == split_parts(make_part(rows))["set"].tolist()


def test_multi_sentence_rows_are_grouped_with_their_sentences():
    rows = make_rows(range(900))
    paragraphs = [join_rows(rows[start : start + 3]) for start in range(0, 900, 3)]
    pairs = split_parts(make_part(rows + paragraphs))
    assert_disjoint_sets(pairs)
    assert "overlaps_held_out" not in set(pairs["set"])
    leaky_pairs = split_parts(make_part(rows + paragraphs), by="pair")
    assert describe_split(leaky_pairs)["test"]["sources_in_train"] > 0.8


def test_chain_of_overlapping_rows_is_split_without_leaks():
    rows = make_rows(range(1001))
    pairs = split_parts(make_part([join_rows(rows[start : start + 2]) for start in range(1000)]))
    assert_disjoint_sets(pairs)
    assert 30 < (pairs["set"] == "test").sum() < 70
    assert "training pairs share a sentence with a held-out set" in get_warnings(pairs)


@pytest.mark.parametrize("shared_row", [("Yes.", "Oui."), ("Read more here.", "Lire la suite.")])
def test_trivial_shared_sentence_links_and_drops_nothing(shared_row):
    rows = [join_rows([shared_row, row]) for row in make_rows(range(1000))]
    pairs = split_parts(make_part([shared_row, rows[0]], "test"), make_part(rows[1:]))
    assert set(pairs["set"]) == {"train", "validation", "test"}
    assert 30 < (pairs["set"] == "validation").sum() < 70


def test_set_sizes_follow_fractions_cap_and_seed():
    part = make_part(make_linked_rows(10_000, 0))
    pairs = split_parts(part)
    fractions = pairs["set"].value_counts(normalize=True).to_dict()
    assert fractions == pytest.approx({"train": 0.9, "test": 0.05, "validation": 0.05}, abs=0.015)
    assert get_warnings(pairs) == ""
    assert 290 < (split_parts(part, max_held_out=300)["set"] == "test").sum() <= 300
    assert pairs.equals(split_parts(part))
    assert not pairs["set"].equals(split_parts(part, seed=2)["set"])


def test_reversed_corpus_has_the_same_sets():
    rows = load_kept_pairs(SAMPLE_PATH)[:1500]
    rows += [join_rows(rows[start : start + 2]) for start in range(0, 600, 2)]
    reversed_pairs = split_pairs(make_part([x[::-1] for x in rows]), DEFAULT_CONFIG, reverse=True)
    assert reversed_pairs["set"].equals(split_parts(make_part(rows))["set"])


def test_held_out_source_keeps_all_references():
    rows = [row for word in ("un", "deux", "trois") for row in make_rows(range(200), "s", word)]
    pairs = split_parts(make_part(rows))
    sentences = load_held_out_sentences(pairs[pairs["set"] == "test"], None)
    assert {len(sentence["references"]) for sentence in sentences} == {3}


def test_appended_pairs_do_not_move_existing_pairs():
    old_rows = make_rows(range(2000))
    new_rows = make_rows(range(1000, 3000), target_word="autre") + make_rows(range(500), "other")
    old_sets = split_parts(make_part(old_rows))["set"]
    assert split_parts(make_part(old_rows + new_rows))["set"][:2000].equals(old_sets)


def test_oversized_group_stays_in_training_with_a_warning():
    oversized_rows = [(source, "Yes.") for source, _ in make_rows(range(1500), "other")]
    for seed in range(5):
        pairs = split_parts(make_part(oversized_rows + make_rows(range(500))), seed=seed)
        assert set(pairs["set"][:1500]) == {"train"}
        assert 60 < (pairs["set"] == "test").sum() < 140
    assert "link 1,500 of 2,000 pairs into groups too large" in get_warnings(pairs)
    with pytest.raises(DragomanError, match="largest group has 1,500"):
        split_parts(make_part(oversized_rows))


def test_tiny_corpus_fills_every_set():
    for seed in range(10):
        assert_disjoint_sets(split_parts(make_part(make_rows(range(20))), seed=seed))


def test_given_test_set_is_kept_and_training_overlaps_are_dropped():
    test_part = make_part([("A cat.", "Un chat."), ("A cat.", "Une chatte.")], "test")
    training_part = make_part([("a cat", "x"), ("y", "UN CHAT !"), *make_linked_rows(100, 0)])
    pairs = split_parts(test_part, training_part)
    assert pairs["set"][:4].tolist() == ["test", "test", "overlaps_held_out", "overlaps_held_out"]
    expected = {"pairs": 2, "sentences": 2, "sources_in_train": 0, "targets_in_train": 0}
    assert describe_split(pairs)["test"] == expected
    with pytest.raises(DragomanError, match="no part has `use: validation`"):
        split_parts(test_part, training_part.assign(use="train"))


def test_given_validation_set_loses_its_overlap_with_the_test_set():
    test_part, training_part = (
        make_part(make_rows(range(9)), "test"),
        make_part(make_rows(range(99))),
    )
    pairs = split_parts(make_part(make_rows([8, 100]), "validation"), test_part, training_part)
    assert pairs["set"][:2].tolist() == ["overlaps_held_out", "validation"]
    assert "1 of the 2 pairs with `use: validation`" in get_warnings(pairs)

    identical_part = test_part.assign(use="validation")
    assert_disjoint_sets(split_parts(identical_part, test_part, training_part))
    with pytest.raises(DragomanError, match="shares a sentence with the test set"):
        split_parts(identical_part, test_part, training_part.assign(use="train"))


def test_split_by_pair_reports_its_leak():
    rows = [
        row for word in ("un", "deux", "trois", "six") for row in make_rows(range(250), "s", word)
    ]
    description = describe_split(split_parts(make_part(rows), by="pair", test=0.1))
    assert description["test"]["pairs"] == 100
    assert description["test"]["sources_in_train"] > 0.9
    assert description["validation"]["pairs_in_test"] > 0.1
