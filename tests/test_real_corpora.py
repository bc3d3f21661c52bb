"""The recipes' counts on the public corpora, if DRAGOMAN_MIRROR has copies of them."""

import os

import pytest
from support import load_config

from dragoman.corpus.config import get_download_paths
from dragoman.corpus.diagnostics import build_corpus_warnings
from dragoman.corpus.download import download_corpus
from dragoman.corpus.filters import filter_pairs
from dragoman.corpus.reader import read_corpus
from dragoman.corpus.split import describe_split, split_pairs
from dragoman.runtime.files import read_lines

pytestmark = pytest.mark.skipif("DRAGOMAN_MIRROR" not in os.environ, reason="needs the corpora")


def prepare_recipe(directory, recipe, overrides=None):
    """Return all pairs that were read, and the split of those that pass the filters."""
    config = load_config(recipe, overrides)
    download_corpus(config.corpus, directory, directory)
    parts = config.corpus.parts
    paths = [[directory / name for name in names] for names in get_download_paths(parts)]
    pairs = filter_pairs(read_corpus(parts, paths, False), config.normalise, config.clean)
    return pairs, split_pairs(pairs[pairs["reason"] == ""], config.split)


def test_tatoeba_gru_has_the_published_counts(tmp_path):
    pairs, kept = prepare_recipe(tmp_path, "tatoeba-gru")
    description = describe_split(kept)
    assert (len(pairs), len(kept), kept["source"].nunique()) == (135_842, 102_659, 69_865)
    assert [values["pairs"] for values in description.values()] == [92_393, 10_266, 0]
    assert description["validation"]["sources_in_train"] == pytest.approx(0.498, abs=0.015)
    (warning,) = build_corpus_warnings(pairs)
    assert "'too_many_words' dropped 24%" in warning


def test_darija_transformer_has_the_published_counts(tmp_path):
    pairs, kept = prepare_recipe(tmp_path, "darija-transformer")
    assert (len(pairs), len(kept)) == (16_089, 16_003)
    assert "overlaps_held_out" not in set(kept["set"])  # although 4,000 sources share a prompt


def test_darija_strips_prompts_and_tags_scripts(tmp_path):
    overrides = {"clean.max_words": None, "clean.max_ratio": None, "clean.drop_copies": False}
    pairs, kept = prepare_recipe(tmp_path, "darija", overrides)
    assert pairs["tag"].value_counts().to_dict() == {"arabizi": 10_062, "arabic": 6_027}
    assert not pairs["source"].str.contains("Moroccan Arabic[.:]$").any()
    assert len(kept) == 12_020


def test_multi30k_keeps_the_published_references(tmp_path):
    pairs, kept = prepare_recipe(tmp_path, "multi30k")
    assert pairs["use"].value_counts().tolist() == [29_000, 1_014, 1_000]
    for set_name, pattern in (("validation", "val.*.de"), ("test", "test_*.de")):
        references = read_lines(next(tmp_path.glob(f"*.2/{pattern}")))
        assert kept.loc[kept["set"] == set_name, "target"].tolist() == references
    assert all("kept HTML entities" in warning for warning in build_corpus_warnings(pairs))
