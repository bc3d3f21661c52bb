"""Post-processing and the decode stage, on a Transformer that has memorized a few pairs."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from support import CPU, load_config, load_raw_params, run_command

from dragoman import Translator
from dragoman.models.architecture import SpecialIds
from dragoman.models.interface import PackedBatch
from dragoman.models.model_directory import ModelDirectory, PreprocessingConfig
from dragoman.models.storage import save_model
from dragoman.models.transformer import TransformerConfig
from dragoman.runtime.files import read_json, read_lines, write_json
from dragoman.text.token_arrays import TokenArray, TokenPairs
from dragoman.text.tokenizer import EOS_ID, PAD_ID, Tokenizer, TokenizerConfig
from dragoman.translation.export import export_model, quantize_rows
from dragoman.translation.manifest import DEFAULT_SEARCH_CONFIG, load_manifest, save_manifest
from dragoman.translation.postprocessing import trim_surplus_sentences

PAIRS = [
    *[("Ready?", f"Prêt{space}?") for space in "\u202f\u202f\u202f\u202f \u00a0"],
    ("Ready?", "Prête ?"),
    ("Cats see.", "猫は見ます。"),
    ("NHK buys.", "NHKは買います。"),
    ('"Dogs buy."', "「犬は買います。」"),
    ("I run.", "Je cours. Je cours."),
    ("We walk.", "Nous marchons. Il pleut."),
    ("Water.", "水"),
]
# The last byte of these targets is removed, which leaves an incomplete UTF-8 sequence.
TRUNCATED_PAIRS = [("Water.", "水龘"), ("Water.", "水龘"), ("Fire.", "火龘")]
MODEL_OVERRIDES = {
    "transformer.width": 32,
    "transformer.feed_forward": 64,
    "transformer.encoder_layers": 1,
    "transformer.decoder_layers": 1,
}

COPY_ARCHITECTURE = """
import numpy as np
from dragoman.models.architecture import StatisticalArchitecture
from dragoman.models.engine import Hypothesis

class CopyEngine:
    def __init__(self, table):
        self.table = table

    def search(self, batches, beam_size, length_penalty, n_best):
        sources = [source for batch in batches for source in batch.sources]
        return [[Hypothesis(self.table[source[:-1]].tolist(), 0.0)] for source in sources]

class CopyConfig(StatisticalArchitecture):
    title = "Copy"

    def fit(self, corpus):
        return {"table": np.arange(10_000)}

    def build_engine(self, weights, tokenizer):
        return CopyEngine(weights["table"])

ARCHITECTURE = CopyConfig
"""


def train_memorizing_model(output_directory):
    sources, targets = zip(*PAIRS, *TRUNCATED_PAIRS, strict=True)
    tokenizer_config = TokenizerConfig(kind="bpe", size=400, min_count=1)
    tokenizer = Tokenizer.train(sources, targets[: len(PAIRS)], [], tokenizer_config)
    tokenizer.save(output_directory / "tokens" / "tokenizer")
    source_ids = tokenizer.encode_sources(sources, [""] * len(sources))
    target_ids = tokenizer.encode_targets(targets)
    target_ids[len(PAIRS) :] = [[*ids[:-2], EOS_ID] for ids in target_ids[len(PAIRS) :]]
    arrays = (TokenArray.from_chunks([ids]) for ids in (source_ids, target_ids))
    TokenPairs(*arrays).save(output_directory / "tokens" / "train")

    torch.manual_seed(0)
    config = load_config("sample", MODEL_OVERRIDES)
    architecture, sizes = config.architectures["transformer"], [tokenizer.source.get_vocab_size()]
    model = architecture.build(sizes)
    decoder_ids = [[architecture.special_ids.bos, *ids[:-1]] for ids in target_ids]
    inputs = [PackedBatch.from_lists(ids, CPU) for ids in (source_ids, decoder_ids)]
    labels = torch.tensor(np.concatenate(target_ids))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(150):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model.compute_logits(model(*inputs)), labels).backward()
        optimizer.step()

    path = output_directory / "models" / "transformer"
    preprocessing = PreprocessingConfig(
        normalise=config.normalise.model_dump(), tags=[""], longest_source=20, length_ratio=1.0
    )
    save_model(
        path,
        model.state_dict(),
        "transformer",
        architecture.model_dump(),
        sizes,
        output_directory / "tokens" / "tokenizer",
        preprocessing,
    )
    export_model(ModelDirectory.open(path), path / "inference" / "ctranslate2")
    search = DEFAULT_SEARCH_CONFIG.model_copy(update={"protect_text": False})
    save_manifest(ModelDirectory.open(path), search)
    return path


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return train_memorizing_model(tmp_path_factory.mktemp("data"))


@pytest.fixture(params=["torch", "export"])
def translator(request, model_path):
    return Translator.load(model_path, engine=request.param, device="cpu")


def test_no_break_space_is_generated_once_in_n_best(translator):
    (translations,) = translator.n_best(["Ready?"], 2)
    assert [translation.text for translation in translations] == ["Prêt\u202f?", "Prête ?"]


def test_japanese_sentences_are_joined_without_space(translator):
    assert translator.translate(['"Dogs buy." Cats see. NHK buys. "Dogs buy."']) == [
        "「犬は買います。」猫は見ます。NHKは買います。「犬は買います。」"
    ]


def test_output_is_valid_utf8(translator):
    assert translator.translate(["Water."], beam=1) == ["水"]
    for translations in translator.n_best(["Water.", "Fire."], 5):
        assert all(text and "\ufffd" not in text for text, _ in translations)


def test_indentation_is_preserved(translator):
    lines = ["\t  Cats see.", "\u3000Cats see. ", " \t", "\nCats see."]
    expected = ["\t  猫は見ます。", "\u3000猫は見ます。", "", "猫は見ます。"]
    assert translator.translate(lines) == expected


def test_repeated_sentence_is_trimmed_and_distinct_one_is_kept(translator):
    assert translator.translate(["I run.", "We walk."]) == ["Je cours.", "Nous marchons. Il pleut."]


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("We walk.", "Nous marchons. Il pleut.", "Nous marchons."),
        ("We walk; it rains.", "Nous marchons. Il pleut.", "Nous marchons. Il pleut."),
        ("Go. Go.", "Va donc. Va donc. Va donc.", "Va donc. Va donc."),
    ],
)
def test_multi_sentence_model_is_trimmed_to_expected_length(source, translation, expected):
    def count_words(text):
        return len(text.split())

    trimmed = trim_surplus_sentences(source, translation, count_words(source), count_words, True)
    assert trimmed == expected


def test_both_engines_start_from_bos_id_of_architecture(tmp_path, monkeypatch):
    monkeypatch.setattr(TransformerConfig, "special_ids", SpecialIds(bos=PAD_ID))
    path = train_memorizing_model(tmp_path)
    for engine in ("torch", "export"):
        ((best,),) = Translator.load(path, engine=engine).n_best(["Cats see."], 1)
        assert best.text == "猫は見ます。" and best.score > -0.02


def test_quantized_weights_cannot_saturate_int16():
    weight = np.random.default_rng(0).normal(size=(50, 64)).astype(np.float32)
    weight[0], weight[1] = 0, 3
    values, scale = quantize_rows(weight)
    pair_sums = 255 * np.abs(values.astype(int)).reshape(50, 32, 2).sum(2)
    assert pair_sums.max() <= np.iinfo(np.int16).max
    np.testing.assert_allclose(values / scale[:, None], weight, atol=np.abs(weight).max() / 128)


@pytest.fixture
def project_path(model_path, tmp_path):
    """The inputs of the decode stage. One held-out source has 600 targets."""
    shutil.copytree(model_path.parent.parent, tmp_path / "data")
    shutil.rmtree(tmp_path / "data/models/transformer/inference")
    rows = [(0, "Ready?", f"Prêt {index} ?") for index in range(600)]
    rows += [(1, "We walk.", "Nous marchons. Il pleut fort."), (2, "I run.", "Je cours vite.")]
    (tmp_path / "data" / "split").mkdir()
    pairs = pd.DataFrame(rows, columns=["sentence", "source", "target"]).assign(tag="")
    pairs = pairs.assign(set_name=["words"] * 600 + ["news"] * 2, row_count=3)
    pairs["row_index"] = pairs["sentence"]
    pairs.to_parquet(tmp_path / "data" / "split" / "test.parquet")
    validation_pairs = pairs[-1:].assign(set_name="validation")
    validation_pairs.to_parquet(tmp_path / "data" / "split" / "validation.parquet")
    train_pairs = pd.DataFrame(PAIRS, columns=["source", "target"]).assign(tag="")
    train_pairs.to_parquet(tmp_path / "data" / "split" / "train.parquet")
    params = load_raw_params("sample", {"machine.threads": 1})
    params["models"]["copy"] = True
    write_json(tmp_path / "params.yaml", params)
    return tmp_path


def run_decode_stage(project_path, model_name, setup_code=""):
    code = f"from dragoman.pipeline.decode import *\n{setup_code}\nrun_decode_stage({model_name!r})"
    run_command(sys.executable, "-c", code, cwd=project_path)
    return read_json(project_path / "data" / "translations" / model_name / "translations.json")


def test_decode_stage_scores_default_engine_with_bounded_references(project_path):
    path = project_path / "data" / "models" / "transformer"
    (path / "README.md").write_text("BLEU 99")
    record = run_decode_stage(project_path, "transformer")
    output_directory = project_path / "data" / "translations" / "transformer"
    translator = Translator.load(path)
    expected = translator.translate([sentence["source"] for sentence in record["sentences"]])
    assert record["engine"] == translator.engine_name == "export"
    assert [sentence["output"] for sentence in record["sentences"]] == expected
    assert read_lines(output_directory / "output.txt") == expected
    assert len(record["attention"]) == 3 and not (path / "README.md").exists()
    assert not translator.manifest.multi_sentence_training

    reference_rows = [line.split("\t") for line in read_lines(output_directory / "references.txt")]
    assert [len(row) for row in reference_rows] == [20, 20, 20]
    assert list(map(set, reference_rows)) == [set(s["references"]) for s in record["sentences"]]

    assert [sentence["set_name"] for sentence in record["sentences"]] == ["words", "news", "news"]
    (sentence,) = record["validation_sentences"]
    assert sentence == record["sentences"][2] | {"set_name": "validation"}
    assert sentence["row_index"] == 2 and sentence["baselines"]["dictionary"]
    assert record["row_counts"] == {"validation": 3, "words": 3, "news": 3}
    assert read_lines(output_directory / "news" / "output.txt") == expected[1:]
    assert read_lines(output_directory / "validation" / "references.txt") == ["Je cours vite."]


def test_decode_stage_detects_multi_sentence_training_rows(project_path):
    tokens_directory = project_path / "data" / "tokens"
    sources = Tokenizer.load(tokens_directory / "tokenizer").encode_sources(
        ["We walk. I run.", "Ready? Cats see.", "I run."], ["", "", ""]
    )
    TokenArray.from_chunks([sources]).save(tokens_directory / "train" / "source")
    record = run_decode_stage(project_path, "transformer")
    directory = ModelDirectory.open(project_path / "data" / "models" / "transformer")
    assert load_manifest(directory).multi_sentence_training
    assert record["sentences"][1]["output"] == "Nous marchons."


def test_decode_stage_runs_statistical_architecture(project_path):
    (project_path / "copy_module").mkdir()
    (project_path / "copy_module" / "copy.py").write_text(COPY_ARCHITECTURE)
    setup_code = """
import atexit, sys
import dragoman.models
dragoman.models.__path__.append("copy_module")
from dragoman.models.copy import CopyConfig
from dragoman.models.storage import save_model
config = ModelDirectory.open(MODELS_DIRECTORY / "transformer").config
weights = CopyConfig().fit(None)
path, tokenizer = MODELS_DIRECTORY / "copy", TOKENS_DIRECTORY / "tokenizer"
save_model(path, weights, "copy", {}, config.vocabulary_sizes, tokenizer, config.text)
atexit.register(lambda: write_json(Path("modules.json"), list(sys.modules)))
"""
    record = run_decode_stage(project_path, "copy", setup_code)
    assert (record["engine"], record["title"], record["attention"]) == ("statistical", "Copy", [])
    assert [sentence["output"] for sentence in record["sentences"]] == [
        "Prêt?",  # a single word that the engine does not translate comes from the lexicon
        "We walk.",
        "I run.",
    ]
    assert "ctranslate2" not in json.loads((project_path / "modules.json").read_text())
