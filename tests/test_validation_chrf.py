"""The validation chrF that is displayed during training."""

import math
import sys
from types import SimpleNamespace

import pytest
from sacrebleu.metrics import CHRF
from support import CPU, run_command
from torch.testing import assert_close
from training_support import (
    VOCABULARY_SIZE,
    InterruptCallback,
    build_trainer,
    split_sentences,
)

from dragoman.models.interface import PackedBatch
from dragoman.pipeline.fingerprints import find_stage_files
from dragoman.text.tokenizer import BOS_ID, EOS_ID, Tokenizer, TokenizerConfig
from dragoman.training import progress, validation_chrf
from dragoman.training.validation_chrf import ValidationChrf


class MetricsRecorder:
    def __init__(self):
        self.scores = {}

    def on_metrics(self, step, metrics):
        self.scores[step] = metrics["validation_chrf"]


@pytest.fixture
def tokenizer_directory(tmp_path):
    text = " ".join(letter * 2 for letter in "abcdefghijklmnopqrstuvwxyz")
    config = TokenizerConfig(kind="words", size=VOCABULARY_SIZE, min_count=1)
    Tokenizer.train([text], [text], [], config).save(tmp_path / "tokenizer")
    return tmp_path / "tokenizer"


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("gru", {"train.batch_size": 300, "machine.precision": "bfloat16"}),
        ("transformer", {"train.batch_size": 600, "machine.threads": 2}),
    ],
)
def test_evaluation_changes_no_weight_of_a_resumed_run(
    tmp_path, tokenizer_directory, monkeypatch, name, overrides
):
    monkeypatch.setattr(validation_chrf, "MIN_INTERVAL_SECONDS", 0)
    for constant in ("TARGET_TIME_FRACTION", "MAX_TIME_FRACTION"):
        monkeypatch.setattr(validation_chrf, constant, math.inf)
    expected = build_trainer(name, overrides).run(tmp_path / "expected.pt", [])

    recorder, path = MetricsRecorder(), tmp_path / "actual.pt"
    with pytest.raises(KeyboardInterrupt):
        callbacks = [ValidationChrf(tokenizer_directory, [recorder]), InterruptCallback(2)]
        build_trainer(name, overrides).run(path, callbacks)
    callbacks = [ValidationChrf(tokenizer_directory, [recorder])]
    actual = build_trainer(name, overrides).run(path, callbacks)
    assert list(recorder.scores) == list(range(1, expected.step + 1))
    assert actual.epoch_metrics == expected.epoch_metrics
    assert_close(actual.best_state_dict, expected.best_state_dict, atol=0, rtol=0)


def search_without_cache(model, source_ids, max_length):
    prefix = [BOS_ID]
    while prefix[-1] != EOS_ID and len(prefix) <= max_length:
        batches = (PackedBatch.from_lists([ids], CPU) for ids in (source_ids, prefix))
        prefix.append(int(model.compute_logits(model(*batches))[-1].argmax()))
    return prefix[1:]


@pytest.mark.parametrize("name", ["gru", "transformer"])
def test_score_is_the_chrf_of_greedy_search(tmp_path, tokenizer_directory, name):
    trainer = build_trainer(name, {"train.epochs": 8, "train.checkpoint_seconds": 60})
    trainer.run(tmp_path / "checkpoint.pt", [callback := ValidationChrf(tokenizer_directory, [])])
    actual = callback.compute_chrf(math.inf)

    pairs, decode = trainer.validation_pairs, Tokenizer.load(tokenizer_directory).decode
    model, max_length = trainer.model.eval(), 2 * pairs.target.lengths.max() + 10
    sources = split_sentences(pairs.source)
    hypotheses = [decode(search_without_cache(model, ids, max_length)) for ids in sources]
    references = [decode(ids) for ids in split_sentences(pairs.target)]
    assert actual == pytest.approx(CHRF().corpus_score(hypotheses, [references]).score)
    assert actual > 0
    with pytest.raises(TimeoutError):
        callback.compute_chrf(0)
    assert trainer.model.training


@pytest.mark.parametrize("evaluation_seconds", [0.1, 3, 40])
def test_evaluations_stay_within_the_time_budget(monkeypatch, evaluation_seconds):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(validation_chrf, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def simulate_evaluation(deadline):
        clock.now = min(deadline, clock.now + evaluation_seconds)
        if clock.now == deadline:
            raise TimeoutError
        return 1.0

    callback = ValidationChrf(None, [recorder := MetricsRecorder()])
    callback.compute_chrf = simulate_evaluation
    callback.on_train_start(None)
    for step in range(1, 10_000):  # of one second each
        clock.now += 1
        callback.on_step_end(step, 10_000)
        assert clock.now < 1.03 * step
    assert len(recorder.scores) >= 2 and min(recorder.scores) >= 60


def test_progress_display_shows_the_latest_score(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    with progress.ProgressDisplay("gru") as display:
        display.on_step_end(1, 4)
        display.on_metrics(1, {"validation_chrf": 31.26})
        display.on_step_end(2, 4)
    assert "step 2 of 4, validation chrF 31.3" in capsys.readouterr().out


def test_training_stage_imports_no_translation_or_evaluation_code():
    packages = ("dragoman/translation/", "dragoman/evaluation/")
    assert [name for name in find_stage_files("train-gru") if name.startswith(packages)] == []
    code = "import sys, dragoman.pipeline.train; print('sacrebleu' in sys.modules)"
    assert run_command(sys.executable, "-c", code) == "False\n"
