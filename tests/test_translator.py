import json
import os
import pty
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import sacrebleu
import torch
from support import (
    INPUTS_DIRECTORY,
    REPOSITORY_ROOT,
    load_config,
    read_until,
    run_command,
    start_process,
)

from dragoman import DragomanError, Translator
from dragoman.models.engine import SearchBatch
from dragoman.models.model_directory import INFERENCE_DIRECTORY, ModelDirectory
from dragoman.models.storage import save_model
from dragoman.runtime.files import read_json
from dragoman.text.token_arrays import TokenPairs
from dragoman.translation.export import export_model
from dragoman.translation.manifest import EXPORT_DIRECTORY, save_manifest
from dragoman.translation.shortlist import build_shortlist

# An undertrained model: its hypotheses have similar scores, so search details change its output.
STORED_MODEL = REPOSITORY_ROOT / "tests" / "stored" / "format-1" / "transformer"

FORK_SCRIPT = """
import os, signal, sys, torch, dragoman
torch.set_num_threads(2)
(torch.ones(500, 500) @ torch.ones(500, 500)).exp()  # starts OpenMP's threads
translator = dragoman.Translator.load(sys.argv[1], engine=sys.argv[2], device="cpu", threads=2)
lines = [f"I like {number} dogs." for number in range(100, 300)]
expected = translator.translate(lines)
if os.fork() == 0:
    signal.alarm(120)
    is_equal = translator.translate(lines) == expected
    del translator
    sys.exit(0 if is_equal else 1)
assert os.wait()[1] == 0
assert translator.translate(lines) == expected
"""


@pytest.fixture(params=["gru torch", "transformer torch", "transformer export"])
def translator(request, trained_models_directory):
    model_name, engine = request.param.split()
    return Translator.load(trained_models_directory / model_name, engine=engine, device="cpu")


@pytest.fixture
def held_out_pairs(trained_models_directory):
    return pd.read_parquet(trained_models_directory / "test.parquet").query("tag == 'plain'")


@pytest.fixture
def model_path(trained_models_directory, tmp_path):
    return shutil.copytree(trained_models_directory / "transformer", tmp_path / "modèle copié")


def test_model_learns_sample_grammar_and_tags(translator, held_out_pairs):
    hypotheses = translator.translate(held_out_pairs["source"])
    assert sacrebleu.corpus_bleu(hypotheses, [held_out_pairs["target"].tolist()]).score > 70
    assert translator.tags == ["plain", "loud"]
    assert translator.translate(["He is calm."], tag="LOUD")[0].endswith(" !")
    with pytest.raises(DragomanError, match="has plain, loud"):
        translator.translate([], tag="quiet")


def test_blank_long_uppercase_and_multi_sentence_lines(translator):
    lines = (INPUTS_DIRECTORY / "to_translate.txt").read_text(encoding="utf-8").split("\n")
    hypotheses = translator.translate(lines)
    assert [bool(text) for text in hypotheses] == [bool(line.strip()) for line in lines]
    assert hypotheses == [translator.translate([line])[0] for line in lines]
    assert len(hypotheses) == 9 and hypotheses[0] == hypotheses[-1]
    assert len(hypotheses[4].split()) > 100
    sentences = ["I am tired.", "We like the dog.", "The cat is not calm."]
    expected = translator.translate(sentences)
    assert translator.translate([" ".join(sentences)]) == [" ".join(expected)]
    uppercase = translator.translate([sentence.upper() for sentence in sentences])
    assert uppercase == [text.upper() for text in expected]


def test_translation_is_independent_of_batch_and_calling_thread(translator, held_out_pairs):
    sources = held_out_pairs["source"].tolist()[:40]
    with ThreadPoolExecutor(4) as pool:
        unbatched = list(pool.map(lambda source: translator.translate([source])[0], sources))
    assert unbatched == translator.translate(sources)


@pytest.mark.parametrize("engine", ["torch", "export"])
@pytest.mark.parametrize(("n", "beam_size"), [(3, None), (8, None), (3, 1)])
def test_n_best_is_distinct_sorted_and_starts_with_best_translation(engine, n, beam_size):
    translator = Translator.load(STORED_MODEL, engine=engine, device="cpu")
    lines = [
        f"{subject} {verb} the {noun}."
        for subject in ("We", "They", "You")
        for verb in ("like", "do not find")
        for noun in ("dog", "strange baker")
    ] + ["I am tired. We like the dog."]
    n_best_lists = translator.n_best(lines, n, beam=beam_size)
    best_texts = [translations[0].text for translations in n_best_lists]
    assert best_texts == translator.translate(lines, beam=beam_size)
    for translations in n_best_lists:
        texts, scores = zip(*translations, strict=True)
        assert len(set(texts)) == len(texts) and list(scores) == sorted(scores, reverse=True)
    assert max(map(len, n_best_lists)) == n
    assert translator.n_best([""], n) == [[("", 0.0)]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (pd.DataFrame({"source": ["I am tired."]}), "pass one of its columns"),
        ({"source": ["I am tired."]}, "list of strings, not dict"),
        ("I am tired.", "list of strings, not str"),
        (None, "list of strings, not NoneType"),
        (["I am tired.", None], r"lines\[1\] must be a string, not NoneType"),
        (pd.Series(["I am tired.", float("nan")]), r"lines\[1\] must be a string"),
    ],
)
def test_translate_rejects_input_other_than_strings(lines, message):
    with pytest.raises(DragomanError, match=message):
        Translator.load(STORED_MODEL).translate(lines)


@pytest.mark.parametrize("engine", ["torch", "export"])
def test_translator_works_in_forked_process(engine):
    run_command(sys.executable, "-c", FORK_SCRIPT, STORED_MODEL, engine)


@pytest.mark.parametrize("recipe", [None, "darija-transformer"])
def test_float32_export_equals_torch(model_path, held_out_pairs, trained_models_directory, recipe):
    config, sources = ModelDirectory.open(model_path).config, held_out_pairs["source"]
    if recipe:  # an untrained model that covers the other architecture options
        architecture, sources = load_config(recipe).architectures["transformer"], sources[:3]
        torch.manual_seed(0)
        save_model(
            model_path,
            architecture.build(config.vocabulary_sizes).state_dict(),
            "transformer",
            architecture.model_dump(),
            config.vocabulary_sizes,
            trained_models_directory / "tokens" / "tokenizer",
            config.text,
        )
    directory = ModelDirectory.open(model_path)
    export_model(directory, model_path / INFERENCE_DIRECTORY / EXPORT_DIRECTORY, "float32")
    save_manifest(directory, load_config().decode.search)
    expected, actual = (
        [best for (best,) in Translator.load(model_path, engine=engine).n_best(sources, 1, beam=1)]
        for engine in ("torch", "export")
    )
    assert actual == [(text, pytest.approx(score, abs=1e-3)) for text, score in expected]


@pytest.mark.parametrize("engine", ["torch", "export"])
def test_shortlist_preserves_translations(
    model_path, held_out_pairs, trained_models_directory, engine
):
    directory, hypotheses = ModelDirectory.open(model_path), []
    export_directory = model_path / INFERENCE_DIRECTORY / EXPORT_DIRECTORY
    target_ids = set(TokenPairs.load(trained_models_directory / "tokens/train").target.ids.tolist())
    assert len(target_ids) < 0.7 * directory.config.vocabulary_sizes[0]
    for shortlist in (None, build_shortlist(target_ids, Translator.load(model_path).tokenizer)):
        shutil.rmtree(model_path / INFERENCE_DIRECTORY)
        export_model(directory, export_directory, "float32", shortlist)
        save_manifest(directory, load_config().decode.search, shortlist)
        translator = Translator.load(model_path, engine=engine)
        hypotheses.append(translator.translate(held_out_pairs["source"], beam=1))
    assert hypotheses[0] == hypotheses[1]
    assert len(read_json(export_directory / "target_vocabulary.json")) < len(target_ids) + 50


def test_thread_pool_preserves_translations_and_thread_count(model_path, held_out_pairs):
    translator, original_count = (
        Translator.load(model_path, engine="torch"),
        torch.get_num_threads(),
    )
    try:
        torch.set_num_threads(1)
        expected = translator.translate(held_out_pairs["source"])
        torch.set_num_threads(2)
        assert translator.translate(held_out_pairs["source"]) == expected
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(original_count)


@pytest.mark.parametrize(
    ("model_name", "expected_modules"), [("transformer", {"ctranslate2"}), ("gru", {"torch"})]
)
def test_cli_imports_only_its_engine(model_name, expected_modules):
    arguments = [
        "translate",
        STORED_MODEL.parent / model_name,
        INPUTS_DIRECTORY / "to_translate.txt",
    ]
    lines = run_command(
        sys.executable, "-X", "importtime", "-m", "dragoman", *arguments
    ).splitlines()
    modules = {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}
    assert modules & {"ctranslate2", "torch", "pandas", "mlflow"} == expected_modules
    assert sum(not line.startswith(("import time", "flagged lines")) for line in lines) == 9


def test_cli_options_and_errors(model_path):
    command = ["dragoman", "translate", model_path]
    text = "\ufeffI am tired.\r\nWe like\u2028the dog.\rHe is calm."
    output = run_command(*command, "--n-best=2", "--tag=loud", input=text)
    records = [json.loads(line) for line in output.splitlines()]
    assert [len(record["translations"]) for record in records] == [2, 2, 2]
    assert records[0]["source"] == "I am tired."
    for arguments, message in [
        (["--beam=0"], "beam"),
        ([INPUTS_DIRECTORY / "cp1252.tsv"], "line 2 is not utf-8"),
        (["missing.txt"], "missing.txt"),
    ]:
        assert message in run_command(*command, *arguments, input="", succeeds=False)
    assert "limit" in run_command(*command, input="a" * 2_000_000, succeeds=False)


def test_cli_translates_each_terminal_line_immediately(model_path):
    lines = ["I am tired.", "We like the dog."]
    master_fd, terminal_fd = pty.openpty()
    with start_process("dragoman", "translate", model_path, stdin=terminal_fd) as process:
        for line, expected in zip(lines, Translator.load(model_path).translate(lines), strict=True):
            os.write(master_fd, f"{line}\n".encode())
            assert read_until(process, "\n") == f"{expected}\n"
        os.write(master_fd, b"\x04")
        assert process.wait(60) == 0


def test_cli_exits_silently_on_broken_pipe(tmp_path):
    (tmp_path / "long.txt").write_text("I am tired.\n" * 100_000)
    with start_process(
        "dragoman", "translate", STORED_MODEL, tmp_path / "long.txt", stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize("length_penalty", [0.0, 0.6, 1.0, 1.5])
def test_export_score_is_log_probability_over_penalized_length(length_penalty):
    translator = Translator.load(STORED_MODEL, engine="export", threads=1)
    (source,) = translator.tokenizer.encode_sources(["We like the dog."], [""])
    (hypotheses,) = translator.engine.search([SearchBatch([source], 30)], 4, length_penalty, 4)
    results = translator.engine.translator.score_batch(
        [list(map(str, source))] * 4, [list(map(str, tokens)) for tokens, _ in hypotheses]
    )
    expected = [sum(r.log_probs) / len(r.log_probs) ** length_penalty for r in results]
    scores = [score for _, score in hypotheses]
    assert scores == sorted(scores, reverse=True) == pytest.approx(expected, rel=0.05)
