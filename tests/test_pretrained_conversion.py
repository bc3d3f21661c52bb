"""Converted models against `transformers`' own tokenizers, loss and `generate`."""

import json
import random
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from pretrained_support import FAMILIES, PAIRS, convert_model, save_base_model
from support import CPU

from dragoman.models.engine import DecodingConstraints, SearchBatch
from dragoman.models.interface import PackedBatch
from dragoman.models.pretrained.languages import build_task_prefix, find_language_code
from dragoman.models.storage import load_model
from dragoman.runtime.errors import DragomanError
from dragoman.text.tokenizer import BOS_ID, EOS_ID, UNK_ID, Tokenizer
from dragoman.translation.export import export_model
from dragoman.translation.export_engine import ExportEngine
from dragoman.translation.torch_engine import TorchEngine

SOURCES, TARGETS = (PAIRS[side][:6].tolist() for side in ("source", "target"))
MAX_LENGTH = 12


@pytest.fixture(scope="module", params=FAMILIES)
def converted(request, tmp_path_factory):
    """The base model without the output tokens that only one of the two vocabularies has."""
    family, root = request.param, tmp_path_factory.mktemp("converted")
    base, base_tokenizer = save_base_model(family, root)
    directory, _ = convert_model(
        root / "base", root / "model", prefix="" if "t5" in family else None
    )
    tokenizer = Tokenizer.load(directory.path / "tokenizer")
    base_ids = base_tokenizer.get_vocab()
    to_base = {i: base_ids[t] for t, i in tokenizer.target.get_vocab().items() if t in base_ids}
    to_base[EOS_ID] = base_tokenizer.eos_token_id
    code = ">>fra<< " if "multilingual" in family else ""
    batch = base_tokenizer([code + text for text in SOURCES], text_target=TARGETS, padding=True)
    return SimpleNamespace(
        **{"base": base, "base_tokenizer": base_tokenizer, "root": root, "directory": directory},
        **{"tokenizer": tokenizer, "to_base": dict(sorted(to_base.items()))},
        batch={key: torch.tensor(value) for key, value in batch.items()},
        forced_count=int(family in ("m2m_100", "nllb")),  # the target language code
    )


def test_tokenization_equals_that_of_the_base_model(converted):
    tokenizer, base_tokenizer = converted.tokenizer, converted.base_tokenizer
    expected = base_tokenizer(
        PAIRS["source"].tolist(), text_target=PAIRS["target"].tolist(), add_special_tokens=False
    )
    for side, key in (("source", "input_ids"), ("target", "labels")):
        encodings = getattr(tokenizer, side).encode_batch(PAIRS[side].tolist())
        assert [[converted.to_base[i] for i in e.ids] for e in encodings] == expected[key]


@torch.no_grad()
def test_loss_equals_that_of_transformers(converted):
    tokenizer, model = converted.tokenizer, load_model(converted.directory, CPU)
    targets = tokenizer.encode_targets(TARGETS)
    hidden_states = model(
        PackedBatch.from_lists(tokenizer.encode_sources(SOURCES, [""] * len(SOURCES)), CPU),
        PackedBatch.from_lists([[BOS_ID, *ids[:-1]] for ids in targets], CPU),
    )
    logits = torch.full((len(hidden_states), converted.base.config.vocab_size), -torch.inf)
    common_ids = list(converted.to_base.values())
    logits[:, common_ids] = model.compute_logits(hidden_states)[:, list(converted.to_base)]

    labels = converted.batch["labels"].clone()
    labels[labels == converted.base_tokenizer.pad_token_id] = -100
    mask = (labels >= 0) & (torch.arange(labels.shape[1]) >= converted.forced_count)
    bias = logits[0].isfinite().float().log()
    with converted.base.lm_head.register_forward_hook(lambda _, __, output: output + bias):
        expected = converted.base(**converted.batch | {"labels": labels})
    torch.testing.assert_close(logits, expected.logits[mask], atol=1e-4, rtol=1e-4)
    if not converted.forced_count:
        loss = torch.nn.functional.cross_entropy(logits, labels[mask])
        torch.testing.assert_close(loss, expected.loss)


@pytest.mark.parametrize("engine_name", ["torch", "export"])
def test_greedy_search_equals_generate(converted, engine_name, tmp_path):
    tokenizer, to_base, base = converted.tokenizer, converted.to_base, converted.base
    suppressed_ids = sorted(set(range(tokenizer.target.get_vocab_size())) - set(to_base))
    constraints = DecodingConstraints(suppressed_ids, [suppressed_ids[-1]])
    if engine_name == "torch":
        engine = TorchEngine(converted.directory, constraints, None, "cpu")
    else:
        export_model(converted.directory, tmp_path, "float32")
        engine = ExportEngine(tmp_path, constraints, 1)
    sources = tokenizer.encode_sources(SOURCES, [""] * len(SOURCES))
    results = engine.search([SearchBatch([ids], MAX_LENGTH) for ids in sources], 1, 1.0, 1)

    start_ids = [base.config.decoder_start_token_id]
    start_ids += converted.batch["labels"][0, : converted.forced_count].tolist()
    generated = base.generate(
        converted.batch["input_ids"],
        attention_mask=converted.batch["attention_mask"],
        decoder_input_ids=torch.tensor([start_ids] * len(SOURCES)),
        suppress_tokens=sorted(set(range(base.config.vocab_size)) - set(to_base.values())),
        min_new_tokens=1,
        max_new_tokens=MAX_LENGTH,
    )
    ignored_ids = (base.config.eos_token_id, base.config.pad_token_id)
    expected = [
        [i for i in row[len(start_ids) :] if i not in ignored_ids] for row in generated.tolist()
    ]
    assert [[to_base[i] for i in hypotheses[0].tokens] for hypotheses in results] == expected


def test_beam_scores_of_both_engines_are_equal(converted, tmp_path):
    tokenizer = converted.tokenizer
    constraints = DecodingConstraints(*tokenizer.get_suppressed_and_whitespace_ids())
    export_model(converted.directory, tmp_path, "float32")
    batches = [SearchBatch([ids], 3) for ids in tokenizer.encode_sources(SOURCES[:3], [""] * 3)]
    exported, expected = (
        [hypotheses[0] for hypotheses in engine.search(batches, 8, 1.0, 2)]
        for engine in (
            ExportEngine(tmp_path, constraints, 1),
            TorchEngine(converted.directory, constraints, None, "cpu"),
        )
    )
    assert exported == [(ids, pytest.approx(score, abs=1e-3)) for ids, score in expected]


def test_any_text_is_encoded_without_loss(converted):
    rng, alphabet = random.Random(0), "ae {}<>/0x41É…ﬁ\u200c\u00a0سلام语🙂"
    texts = ["<0x41> </s> <unk> <pad> __fr__ fra_Latn >>fra<< <tag LANGUAGE> <end of text>"]
    texts += ["a" + "".join(rng.choices(alphabet, k=20)) for _ in range(200)]
    tokenizer = converted.tokenizer
    for text, ids in zip(texts, tokenizer.encode_targets(texts), strict=True):
        assert min(ids[:-1]) > UNK_ID + 1 and tokenizer.decode(ids) == text


def test_vocabulary_follows_the_scripts_and_characters_of_the_corpus(converted, tmp_path):
    def list_cyrillic_pieces(tokenizer):
        return [token for token in tokenizer.target.get_vocab() if "ив" in token or "де" in token]

    assert not list_cyrillic_pieces(converted.tokenizer)
    extra_pair = pd.DataFrame({"source": ["Да {x}"], "target": ["سلام мир"], "tag": ["formal"]})
    pairs = pd.concat([PAIRS[:20], extra_pair])
    directory, _ = convert_model(converted.root / "base", tmp_path, pairs)
    tokenizer = Tokenizer.load(tmp_path / "tokenizer")
    assert list_cyrillic_pieces(tokenizer)
    trainable_count = directory.config.settings["network"]["trainable_tokens"]
    assert max(map(tokenizer.target.token_to_id, [*"سلام{", "<tag formal>"])) < trainable_count


@pytest.mark.parametrize("converted", ["nllb"], indirect=True)
def test_unknown_language_gets_a_new_code_and_missing_one_is_requested(converted, tmp_path):
    _, summary = convert_model(converted.root / "base", tmp_path, target_language="hch")
    assert "source code eng_Latn, new target code hch" in summary
    with pytest.raises(DragomanError, match=r"-S pretrained\.source_language="):
        convert_model(converted.root / "base", tmp_path, source_language=None)


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("ace", "peue haba", "ace_Latn"),
        ("ace", "ڤيو هاب", "ace_Arab"),
        ("ar", "سلام", "arb_Arab"),
        ("Wolof", "salaam", "wol_Latn"),
        ("fr-CA", "allo", "fr"),
        ("zho_Hant", "语", "zho_Hant"),
        ("bzd", "ìs", None),
    ],
)
def test_language_code_is_matched_by_language_and_script(language, text, expected):
    codes = ["ace_Arab", "ace_Latn", "arb_Arab", "ary_Arab", "wol_Latn", "fr", "zho_Hant"]
    assert find_language_code("target", language, codes, text) == expected


def test_ambiguous_language_is_an_error():
    with pytest.raises(DragomanError, match="one of zho_Hans, zho_Hant"):
        find_language_code("target", "zh", ["zho_Hans", "zho_Hant"], "语")


def test_task_prefix_names_the_languages():
    assert build_task_prefix("eng", "fr") == "translate English to French:"
    assert build_task_prefix("en", "pcm") == "translate English to Nigerian Pidgin:"
    assert build_task_prefix("es", "Wixarika") == "translate Spanish to Wixarika:"


class CodeOnLoad:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("converted", ["marian"], indirect=True)
def test_no_code_of_the_base_model_is_run(converted, tmp_path):
    base_directory, marker = (
        shutil.copytree(converted.root / "base", tmp_path / "base"),
        tmp_path / "x",
    )
    (base_directory / "custom.py").write_text(f"open({str(marker)!r}, 'w')")
    for name in ("config.json", "tokenizer_config.json"):
        auto_map = {"AutoConfig": "custom.A", "AutoTokenizer": ["custom.B", None]}
        values = json.loads((base_directory / name).read_text()) | {"auto_map": auto_map}
        (base_directory / name).write_text(json.dumps(values))
    (base_directory / "model.safetensors").unlink()
    weights = converted.base.state_dict()
    torch.save(weights, base_directory / "pytorch_model.bin")
    directory, _ = convert_model(base_directory, tmp_path / "model")
    assert directory.weights_checksum == converted.directory.weights_checksum

    torch.save(weights | {"extra": CodeOnLoad(marker)}, base_directory / "pytorch_model.bin")
    with pytest.raises(DragomanError, match="more than tensors"):
        convert_model(base_directory, tmp_path / "model")
    assert not marker.exists()


@pytest.mark.parametrize("converted", ["t5", "marian"], indirect=True)
@pytest.mark.parametrize(
    "pattern", ["config.json", "model.safetensors", "tokenizer.json|vocab.json"]
)
def test_incomplete_directory_is_an_error(converted, tmp_path, pattern):
    ignored = shutil.ignore_patterns(*pattern.split("|"))
    shutil.copytree(converted.root / "base", tmp_path / "base", ignore=ignored)
    with pytest.raises(DragomanError, match=r"^pretrained\.base[^\n]*$"):
        convert_model(tmp_path / "base", tmp_path / "model")
