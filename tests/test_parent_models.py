"""Fine-tuning, back-translation and distillation, none of which may leak held-out sentences."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from support import (
    REPOSITORY_ROOT,
    SAMPLE_PATH,
    TINY_OVERRIDES,
    load_cleaned_pairs,
    load_config,
    replace_text,
    run_command,
)

from dragoman.corpus.config import CorpusConfig, CorpusFileConfig
from dragoman.corpus.filters import filter_pairs
from dragoman.corpus.frames import hash_texts
from dragoman.corpus.reader import read_corpus_file
from dragoman.corpus.sentence_hashes import HASHES_FILENAME, SentenceHashes
from dragoman.corpus.sentence_keys import build_key_table
from dragoman.corpus.split import build_split_warnings, split_pairs
from dragoman.models.model_directory import ModelDirectory
from dragoman.pipeline.parent_models import find_hashes_file, write_parent_data
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_json, read_lines, write_lines

CONFIG = load_config("sample")
STORED_MODEL = REPOSITORY_ROOT / "tests" / "stored" / "format-1" / "gru"
# The hashes of the keys "tom" and "水", as format 1 stored them.
FORMAT_1_HASHES = {"sources": 7618270007507430140, "targets": 13533998120543626157}


def get_texts(pairs, *set_names):
    selected = pairs[pairs["set"].isin(set_names)]
    return {*selected["source"], *selected["target"]}


def compute_training_hashes(pairs):
    return SentenceHashes.from_keys(build_key_table(pairs[pairs["set"] == "train"]))


def load_sample_with_part(directory, use, rows):
    write_lines(path := directory / f"{use}.tsv", map("\t".join, rows))
    made_by = "model" if use in ("back-translation", "distillation") else None
    corpora = [
        read_corpus_file(CorpusFileConfig(path=[str(SAMPLE_PATH)]), [SAMPLE_PATH]),
        read_corpus_file(CorpusFileConfig(path=[str(path)], use=use, made_by=made_by), [path]),
    ]
    pairs = filter_pairs(corpora, CONFIG.normalise, CONFIG.clean)
    return pairs[pairs["reason"] == ""]


def load_parent_hashes(directory, start_from):
    """Return the hashes that the download stage writes for a parent model in `directory`."""
    parts = [CorpusFileConfig(path=["pairs.tsv"])]
    corpus = CorpusConfig(parts=parts, folder=str(directory), reverse=False)
    write_parent_data(corpus, start_from, directory / "output")
    return SentenceHashes.load(directory / "output" / HASHES_FILENAME)


@pytest.fixture(scope="module")
def sample_pairs():
    return split_pairs(load_cleaned_pairs(SAMPLE_PATH), CONFIG.split)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_training_sentences_of_a_parent_are_not_held_out(tmp_path, sample_pairs, is_reversed):
    parent_pairs = split_pairs(sample_pairs[::2], CONFIG.split.model_copy(update={"seed": 2}))
    if is_reversed:
        parent_pairs = parent_pairs.rename(columns={"source": "target", "target": "source"})
    model = ModelDirectory.open(shutil.copytree(STORED_MODEL, tmp_path / "parent"))
    compute_training_hashes(parent_pairs).save(tmp_path / f"{model.weights_checksum}.hashes")

    parent_hashes = load_parent_hashes(tmp_path, "parent")
    pairs = split_pairs(sample_pairs, CONFIG.split, parent_hashes)
    held_out_texts = get_texts(pairs, "validation", "test")
    assert held_out_texts and held_out_texts < get_texts(sample_pairs, "validation", "test")
    assert not held_out_texts & (get_texts(parent_pairs, "train") | get_texts(pairs, "train"))
    (warning,) = build_split_warnings(pairs, parent_hashes)
    assert "overlap a parent model's training data" in warning


def test_given_set_loses_training_sentences_of_a_parent(tmp_path, sample_pairs):
    source = sample_pairs.loc[sample_pairs["set"] == "train", "source"].iloc[0]
    rows = [
        (source.upper(), "Autre chose."),
        (f"It has an introduction. {source}", "Encore autre chose."),
        ("Something new.", "Du nouveau."),
    ]
    parent_hashes = compute_training_hashes(sample_pairs)
    pairs = split_pairs(load_sample_with_part(tmp_path, "test", rows), CONFIG.split, parent_hashes)
    assert pairs["set"][-3:].tolist() == ["seen_by_earlier_model"] * 2 + ["test"]
    with pytest.raises(DragomanError, match="test set is empty"):
        split_pairs(load_sample_with_part(tmp_path, "test", rows[:2]), CONFIG.split, parent_hashes)


def test_format_1_hashes_keep_matching_in_descendants(tmp_path, sample_pairs):
    shutil.copytree(STORED_MODEL, tmp_path / "parent")
    tensors = {side: np.array([value], np.uint64) for side, value in FORMAT_1_HASHES.items()}
    safetensors.numpy.save_file(tensors, tmp_path / "parent" / "seen.safetensors")
    child_hashes = load_parent_hashes(tmp_path, "parent") | compute_training_hashes(sample_pairs)
    child_hashes.save(tmp_path / "child.hashes")

    rows = [("Tom!", "Thomas !"), ("水。", "De l'eau."), ("Tim!", "Timothée !")]
    corpus = load_sample_with_part(tmp_path, "test", rows)
    pairs = split_pairs(corpus, CONFIG.split, SentenceHashes.load(tmp_path / "child.hashes"))
    assert pairs["set"][-3:].tolist() == ["seen_by_earlier_model"] * 2 + ["test"]


def test_stored_hashes_of_both_key_versions_never_change():
    keys = build_key_table(pd.DataFrame({"source": ["İ <b>%s</b> 12"], "target": ["Tom."]}))
    assert (keys["surface_hash"] == hash_texts(pd.Series(["i\u0307bsb12", "tom"]))).all()
    assert keys["template_hash"].tolist() == [11729593921041323747, FORMAT_1_HASHES["sources"]]


def test_parent_without_hashes_is_reported(tmp_path, sample_pairs):
    shutil.copytree(STORED_MODEL, tmp_path / "shared")
    compute_training_hashes(sample_pairs).save(tmp_path / f"{'0' * 64}.hashes")  # of another model
    inherited_hashes = load_parent_hashes(tmp_path, "shared") | SentenceHashes()
    (warning,) = build_split_warnings(sample_pairs, inherited_hashes)
    assert warning.startswith("the parent model shared has no sentence hashes")


def test_hashes_are_found_in_the_project_of_the_parent(tmp_path):
    model = ModelDirectory.open(shutil.copytree(STORED_MODEL, tmp_path / "data/models/gru"))
    SentenceHashes().save(path := tmp_path / f"data/hashes/gru/{model.weights_checksum}.hashes")
    assert find_hashes_file(model) == path


def test_unreadable_hashes_are_refused(tmp_path):
    safetensors.numpy.save_file({"key_version_9": np.zeros(1, np.uint64)}, tmp_path / "newer")
    with pytest.raises(DragomanError, match="upgrade Dragoman"):
        SentenceHashes.load(tmp_path / "newer")
    (tmp_path / "truncated").write_bytes((tmp_path / "newer").read_bytes()[:-3])
    with pytest.raises(DragomanError, match="is corrupt"):
        SentenceHashes.load(tmp_path / "truncated")


def test_backward_model_leaves_the_forward_sets_unchanged(sample_pairs):
    reversed_pairs = sample_pairs.rename(columns={"source": "target", "target": "source"})
    backward_pairs = split_pairs(reversed_pairs, CONFIG.split, reverse=True)
    forward_pairs = split_pairs(sample_pairs, CONFIG.split, compute_training_hashes(backward_pairs))
    assert backward_pairs["set"].equals(sample_pairs["set"])
    assert forward_pairs["set"].equals(sample_pairs["set"])


@pytest.mark.parametrize(
    ("use", "expected_uses_and_tags"),
    [
        ("back-translation", {("split", ""), ("back-translation", "back-translated")}),
        ("distillation", {("distillation", "")}),
    ],
)
def test_synthetic_pairs_never_contain_a_held_out_sentence(
    tmp_path, sample_pairs, use, expected_uses_and_tags
):
    """The generator translates every sentence of one side, including the held-out ones."""
    rows = [
        (source, f"Bon, {target}") if use == "distillation" else (f"Well, {source}", target)
        for source, target in sample_pairs[["source", "target"]].values
    ]
    pairs = split_pairs(load_sample_with_part(tmp_path, use, rows), CONFIG.split)
    held_out_texts = get_texts(pairs, "validation", "test")
    assert held_out_texts == get_texts(sample_pairs, "validation", "test")
    assert not held_out_texts & get_texts(pairs, "train")
    train_pairs = pairs[pairs["set"] == "train"]
    assert set(zip(train_pairs["use"], train_pairs["tag"], strict=True)) == expected_uses_and_tags


def test_synthetic_part_requires_made_by():
    with pytest.raises(DragomanError, match="made_by"):
        CorpusFileConfig.parse({"path": "pairs.tsv", "use": "distillation"}, "corpus.parts")


@pytest.mark.slow
def test_fine_tuning_continues_from_the_initial_model(completed_project, tmp_path):
    parent_model, project = completed_project / "data/models/transformer", tmp_path / "child"
    options = ["--set=train.epochs=1", "--set=machine.threads=1", "--set=decode.beam=1"]
    run_command(
        "dragoman", "init", project, "--corpus", SAMPLE_PATH, "--start-from", parent_model, *options
    )
    run_command("dvc", "repro", "train-transformer", cwd=project)

    model = project / "data/models/transformer"
    vocabulary_path, curve_path = "tokenizer/vocab.json", "metrics/curves/transformer.csv"
    assert read_json(model / vocabulary_path) == read_json(parent_model / vocabulary_path)
    parent_losses = pd.read_csv(completed_project / curve_path)["train_loss"]
    assert pd.read_csv(project / curve_path)["train_loss"][0] < parent_losses[1]
    parent_sources = pd.read_parquet(completed_project / "data/split/train.parquet")["source"]
    for set_name in ("validation", "test"):
        held_out = pd.read_parquet(project / f"data/split/{set_name}.parquet")
        assert len(held_out) and not held_out["source"].isin(parent_sources).any()

    parent_hashes, hashes = (
        SentenceHashes.load(find_hashes_file(ModelDirectory.open(path))).by_key_version[2]
        for path in (parent_model, model)
    )
    assert set(parent_hashes) < set(hashes)
    assert find_hashes_file(ModelDirectory.open(shutil.copytree(model, tmp_path / "copy"))) is None

    for key, value in (("transformer.heads", 2), ("normalise.lowercase", "true")):
        run_command("git", "checkout", "params.yaml", cwd=project)
        output = run_command(
            "dvc", "exp", "run", "-S", f"{key}={value}", cwd=project, succeeds=False
        )
        assert re.search(f"error: .*{key}.*start_from", output)


@pytest.mark.slow
@pytest.mark.manual_page
def test_back_translation_as_documented(tmp_path):
    rows = [line.split("\t") for line in read_lines(SAMPLE_PATH)]
    write_lines(tmp_path / "pairs.tsv", map("\t".join, rows[:600]))
    overrides = TINY_OVERRIDES | {"clean.max_pairs": "null", "models.gru": "false"}
    options = ["--corpus=pairs.tsv", *(f"--set={key}={value}" for key, value in overrides.items())]
    backward_project, project = tmp_path / "backward", tmp_path / "forward"
    run_command("dragoman", "init", "backward", *options, "--set=corpus.reverse=true", cwd=tmp_path)
    run_command("dvc", "repro", "decode@transformer", cwd=backward_project)
    run_command("dragoman", "init", "forward", *options, cwd=tmp_path)

    shutil.copytree(backward_project / "data/models/transformer", project / "corpora/backward")
    (hashes_path,) = (backward_project / "data/hashes/transformer").glob("*.hashes")
    shutil.copy(hashes_path, project / "corpora")
    write_lines(project / "corpora/news.fr", (target for _, target in rows[1:2000]))
    stage_options = "-n back-translate -d corpora/backward -d corpora/news.fr -o corpora/news.en"
    command = "dragoman translate corpora/backward corpora/news.fr > corpora/news.en"
    run_command("dvc", "stage", "add", *stage_options.split(), command, cwd=project)
    part = "    - {path: [news.en, news.fr], use: back-translation, made_by: backward}\n"
    replace_text(project / "params.yaml", "  parts:\n", f"  parts:\n{part}")
    run_command("dvc", "repro", "decode@transformer", cwd=project)

    train_pairs = pd.read_parquet(project / "data/split/train.parquet")
    test_targets = pd.read_parquet(project / "data/split/test.parquet")["target"]
    backward_test_pairs = pd.read_parquet(backward_project / "data/split/test.parquet")
    assert train_pairs["tag"].mode()[0] == "back-translated"
    assert ModelDirectory.open(project / "data/models/transformer").config.text.tags == [""]
    assert not test_targets.isin(train_pairs["target"]).any()
    assert set(test_targets) == set(backward_test_pairs["source"])
    assert "no sentence hashes" not in str(read_json(project / "data/split/warnings.json"))
