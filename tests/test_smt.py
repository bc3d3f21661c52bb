"""The phrase-based model as a whole: training, search, the Translator and the pipeline."""

import random
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sacrebleu.metrics import CHRF
from support import SAMPLE_PATH, load_config, run_command

from dragoman.corpus.monolingual import read_monolingual_text
from dragoman.models.architecture import TextCorpus, TextPair
from dragoman.models.model_directory import ModelDirectory, PreprocessingConfig
from dragoman.models.smt.decoder import Lattice
from dragoman.models.smt.engine import translate_sentences
from dragoman.models.smt.language_model import EOS_ID
from dragoman.models.smt.training import train_model
from dragoman.models.smt.tuning import INITIAL_PARAMETERS
from dragoman.models.storage import save_model
from dragoman.runtime.files import read_json, read_lines, write_lines
from dragoman.training.prepare_data import prepare_data
from dragoman.translation.profile_builder import write_text_profile
from dragoman.translation.translator import Translator

PAIRS = [TextPair(*line.split("\t")) for line in read_lines(SAMPLE_PATH)[1:]]
random.Random(0).shuffle(PAIRS)
TRAIN, VALIDATION, TEST = PAIRS[:1000], PAIRS[1000:1100], PAIRS[1100:1200]
SOURCES = [pair.source for pair in TEST]


def translate_best(model, sources, tag=""):
    results = translate_sentences(model, sources, [tag] * len(sources), model.tuned.weights, 4, 1)
    return [translations[0][0] for translations in results]


def compute_test_chrf(hypotheses):
    return CHRF(word_order=2).corpus_score(hypotheses, [[pair.target for pair in TEST]]).score


@pytest.fixture(scope="module")
def model():
    return train_model(TextCorpus(TRAIN, VALIDATION), 3, 3)


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    directory, config = tmp_path_factory.mktemp("smt"), load_config("sample")
    train, path = pd.DataFrame(TRAIN), directory / "model"
    prepare_data(train, train[:1], config.bpe, config.normalise, directory)
    text = PreprocessingConfig.parse(read_json(directory / "text.json"), "text")
    sizes = [len(read_json(directory / "tokenizer" / "vocab.json"))]
    settings = config.architectures["smt"].model_dump()
    save_model(path, model.to_arrays(), "smt", settings, sizes, directory / "tokenizer", text)
    write_text_profile(ModelDirectory.open(path), Translator.load(path), train)
    return path


def test_tuning_improves_held_out_chrf(model):
    untuned = replace(model, tuned=INITIAL_PARAMETERS)
    tuned_score = compute_test_chrf(translate_best(model, SOURCES))
    assert tuned_score > max(75, compute_test_chrf(translate_best(untuned, SOURCES)))


def test_validation_changes_only_tuned_parameters(model):
    other = train_model(TextCorpus(TRAIN, [TextPair("Zyx runs.", "Wvu court.")]), 3, 3).to_arrays()
    changed = [
        key for key, array in model.to_arrays().items() if not np.array_equal(array, other[key])
    ]
    assert changed and all(key.startswith("tuned.") for key in changed)


@pytest.mark.parametrize("validation", [[("", "")], [("", "chat"), ("cat", "")]])
def test_blank_validation_lines_and_sources_are_accepted(validation):
    pairs = [TextPair(*pair) for pair in validation]
    model = train_model(TextCorpus([TextPair("cat", "chat")], pairs), 1, 2)
    assert np.isfinite([*model.tuned.weights, *model.tuned.confidence]).all()
    assert all(translate_best(model, ["cat", ""]) + translate_best(model, [""]))


def test_wide_beam_finds_best_derivation(model):
    lattice = Lattice(model, [" ".join(SOURCES[0].split()[:3])], [""])
    weights, language_model = model.tuned.weights, model.language_model
    paths = {0: [(0.0, language_model.get_initial_state())]}
    for option in np.argsort(lattice.starts):
        scores, states = map(np.array, zip(*paths[lattice.starts[option]], strict=True))
        phrases = lattice.targets[[option] * len(states)]
        log_probs, states = language_model.score_phrases(states, phrases)
        scores = scores + lattice.features[option] @ weights + weights[-1] * log_probs
        end = lattice.starts[option] + lattice.span_lengths[option]
        paths.setdefault(end, []).extend(zip(scores, states, strict=True))
    scores, states = map(np.array, zip(*paths[max(paths)], strict=True))
    scores += weights[-1] * language_model.score_words(states, np.full(len(states), EOS_ID))[0]
    assert lattice.search(weights[None], 100).scores[0] == pytest.approx(scores.max(), abs=1e-3)


def test_tag_selects_output_and_unseen_form_uses_similar_word():
    words = {"walking": ("marche", "ходьба"), "garden": ("jardin", "сад"), "cat": ("chat", "кот")}
    train = [
        TextPair(f"{left} {right}", f"{words[left][index]} {words[right][index]}", tag)
        for left in words
        for right in words
        for index, tag in enumerate(["latin", "cyrillic back-translated"])
    ]
    model = train_model(TextCorpus(train, []), 2, 2)
    assert translate_best(model, ["gardens cat"], "latin") == ["jardin chat"]
    assert translate_best(model, ["garden cat Ada"], "cyrillic") == ["сад кот Ada"]


@pytest.mark.parametrize("expected", ["rive", "bord"])
def test_monolingual_text_selects_between_translations(expected):
    train = [TextPair("bank", "rive"), TextPair("bank", "bord"), TextPair("river", "fleuve")] * 3
    model = train_model(TextCorpus(train, [], [f"{expected} fleuve"] * 5), 1, 2)
    assert translate_best(model, ["bank river"]) == [f"{expected} fleuve"]


def test_monolingual_text_excludes_held_out_sentences(tmp_path):
    held_out = pd.DataFrame({"source": ["He has 3 cats."], "target": ["Il a 3 chats."]})
    lines = ["il a 4 chats", "Nous marchons vite. Il a 3 chats.", "", "Il  pleut.", "Il pleut."]
    (tmp_path / "news.txt").write_text("\r\n".join(lines), encoding="utf-16")
    normalizer = load_config("sample").normalise
    assert read_monolingual_text([tmp_path / "news.txt"], normalizer, held_out)[0] == ["Il pleut."]


def test_translation_is_independent_of_batch_and_never_empty(model_path):
    translator = Translator.load(model_path)
    sources = [*SOURCES[:10], "the", "a the", "?", "我爱你", "x " * 300, "\x01"]
    outputs = translator.translate(sources)
    assert outputs == [translator.translate([source])[0] for source in sources]
    assert all(outputs[:-1]) and compute_test_chrf(translator.translate(SOURCES)) > 75


def test_records_have_sorted_alternatives_and_lower_confidence_for_unknown_words(model_path):
    translator = Translator.load(model_path)
    known, unknown = translator.translate_records([SOURCES[0], "Quarks emit gluons rarely."], 5)
    texts, scores = zip(*known.translations, strict=True)
    assert len(set(texts)) == 5 and list(scores) == sorted(scores, reverse=True)
    assert texts[0] == translator.translate(SOURCES[:1])[0]
    assert 0 < unknown.confidence < known.confidence <= 1


def test_protected_spans_and_glossary_terms_are_kept(model_path, tmp_path):
    write_lines(tmp_path / "terms.tsv", ["source\ttarget", "dashboard\ttableau de bord"])
    translator = Translator.load(model_path, glossary=tmp_path / "terms.tsv")
    (output,) = translator.translate(["I see the <b>dashboard</b> of {user} and 1,250 cats."])
    assert all(span in output for span in ("<b>", "</b>", "tableau de bord", "{user}", "250"))


def test_translating_does_not_import_torch(model_path):
    code = (
        "import sys, dragoman; dragoman.Translator.load(sys.argv[1]).translate(['I see.']);"
        "print('torch' in sys.modules)"
    )
    assert run_command(sys.executable, "-c", code, model_path).strip() == "False"


def test_training_is_independent_of_hash_seed_and_thread_count():
    code = (
        "import sys, zlib, safetensors.numpy;"
        "from dragoman.models.architecture import TextCorpus, TextPair;"
        "from dragoman.models.smt.training import train_model;"
        "pairs = [TextPair(*line.split('\\t')) for line in open(sys.argv[1], encoding='utf-8')];"
        "arrays = train_model(TextCorpus(pairs[50:500], pairs[:50]), 3, 3).to_arrays();"
        "print(zlib.crc32(safetensors.numpy.save(arrays)))"
    )
    checksums = {
        run_command(sys.executable, "-c", code, SAMPLE_PATH, env=environment)
        for environment in ({"PYTHONHASHSEED": n, "OPENBLAS_NUM_THREADS": n} for n in (1, 2))
    }
    assert len(checksums) == 1
