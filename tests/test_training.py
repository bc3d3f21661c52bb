"""The training loop, checkpoints and the training job."""

import dataclasses
import io
import sys

import pytest
import torch
from support import TINY_OVERRIDES, load_config, run_command
from torch import nn
from torch.testing import assert_close
from training_support import AUGMENTATION_OVERRIDES, InterruptCallback, build_trainer

from dragoman.runtime.errors import DragomanError
from dragoman.training import progress
from dragoman.training.distributed import DistributedContext
from dragoman.training.job import TrainingJob

TWO_WORKERS = {"machine.threads": 2, "train.batch_size": 600, "train.epochs": 3}


def add_torch_dropout(model):
    model.encoder_norm = nn.Sequential(model.encoder_norm, nn.Dropout(0.2))
    model.encoder_norm.weight = model.encoder_norm[0].weight


@pytest.mark.parametrize(
    ("name", "overrides", "modify_model"),
    [
        ("gru", {}, None),
        ("transformer", AUGMENTATION_OVERRIDES, None),
        ("transformer", TWO_WORKERS, None),
        ("transformer", TWO_WORKERS, add_torch_dropout),
        ("transformer", {"optimiser.kind": "adam", "optimiser.schedule": "one-cycle"}, None),
        ("transformer", {"machine.precision": "float16"}, None),
        ("transformer", {"machine.precision": "bfloat16"}, None),
        ("gru", {"machine.precision": "bfloat16"}, None),
    ],
)
def test_resumed_run_has_identical_weights(tmp_path, name, overrides, modify_model):
    def train_model(filename, callbacks):
        return build_trainer(name, overrides, modify_model).run(tmp_path / filename, callbacks)

    expected = train_model("uninterrupted.pt", [])
    first_epoch, second_epoch = expected.epoch_metrics[:2]
    assert second_epoch["validation_loss"] < first_epoch["validation_loss"]
    for step in (3, first_epoch["step"] + 1, expected.step):
        with pytest.raises(KeyboardInterrupt):
            train_model("interrupted.pt", [InterruptCallback(step)])
    resumed = train_model("interrupted.pt", [InterruptCallback(3)])
    assert resumed.epoch_metrics == expected.epoch_metrics
    assert_close(resumed.best_state_dict, expected.best_state_dict, atol=0, rtol=0)


def test_torch_dropout_is_active_in_training_only(tmp_path):
    trainer, modes = build_trainer(modify_model=add_torch_dropout), set()
    trainer.model.encoder_norm[1].register_forward_hook(
        lambda module, *_: modes.add((torch.is_grad_enabled(), module.training))
    )
    trainer.run(tmp_path / "checkpoint.pt", [])
    assert modes == {(True, True), (False, False)}


@pytest.mark.parametrize("kind", ["muon", "adam"])
@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("gru", {}),
        ("gru", {"gru.tied": False, "gru.bidirectional": False}),
        ("transformer", {}),
        ("transformer", {"transformer.tied": False, "transformer.gated": False}),
    ],
)
def test_training_updates_every_parameter(tmp_path, name, overrides, kind):
    optimizer_overrides = {"optimiser.kind": kind, "optimiser.weight_decay": 0.0}
    trainer = build_trainer(name, overrides | optimizer_overrides | {"train.epochs": 1})
    initial = {key: tensor.clone() for key, tensor in trainer.model.state_dict().items()}
    trained = trainer.run(tmp_path / "checkpoint.pt", []).best_state_dict
    assert [key for key in initial if torch.equal(trained[key], initial[key])] == []


@pytest.mark.parametrize("microbatch_count", [3, 40])
def test_gradient_accumulation_changes_only_rounding(tmp_path, microbatch_count):
    def train_model(count):
        trainer = build_trainer("gru", {"train.accumulate": count, "train.epochs": 1})
        return trainer.run(tmp_path / str(count), []).best_state_dict

    assert_close(train_model(microbatch_count), train_model(1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["gru", "transformer"])
def test_worker_threads_change_only_rounding(tmp_path, name):
    def train_model(thread_count):
        overrides = {"machine.threads": thread_count, "train.batch_size": 1200}
        overrides |= AUGMENTATION_OVERRIDES | {"optimiser.epsilon": 1e-4}
        trainer = build_trainer(name, overrides)
        assert trainer.worker_count == thread_count
        state_dict = trainer.run(tmp_path / str(thread_count), []).best_state_dict
        assert torch.get_num_threads() == thread_count
        return state_dict

    assert_close(train_model(3), train_model(1), atol=1e-3, rtol=0)


def test_weights_of_best_epoch_are_kept(tmp_path):
    trainer = build_trainer(overrides={"train.epochs": 3})
    with pytest.raises(KeyboardInterrupt):
        trainer.run(tmp_path / "first.pt", [InterruptCallback(trainer.steps_per_epoch)])
    trainer.state.epoch_metrics[0]["validation_accuracy"] = 1.0
    first_state_dict = trainer.state.best_state_dict
    state = trainer.run(tmp_path / "second.pt", [])
    assert len(state.epoch_metrics) == 3 and state.best_state_dict is first_state_dict
    assert not torch.equal(first_state_dict["output_bias"], trainer.model.output_bias)


@pytest.mark.parametrize(
    "corrupt_bytes", [lambda data: data[:999], lambda data: data[:9000] + bytes(500) + data[9500:]]
)
def test_corrupt_checkpoint_is_rejected(tmp_path, corrupt_bytes):
    build_trainer().run(path := tmp_path / "checkpoint.pt", [])
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    with pytest.raises(DragomanError, match=r"checkpoint.pt is corrupt"):
        build_trainer().run(path, [])


def build_job(directory, overrides=None):
    config = load_config(None, TINY_OVERRIDES | {"train.epochs": 1} | (overrides or {}))
    params = config.architectures["transformer"].model_dump()
    job = TrainingJob("transformer", params, config.train, config.optimiser, directory / "tokens")
    return job, DistributedContext.initialize(config.machine)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"optimiser.learning_rate": 1e30}, "NaN"),
        ({"transformer.width": 1_000_000}, "does not fit in memory"),
    ],
)
def test_failed_job_writes_no_model(trained_models_directory, tmp_path, overrides, message):
    job, context = build_job(trained_models_directory, overrides)
    with pytest.raises(DragomanError, match=message):
        job.run(context, tmp_path / "checkpoint.pt", tmp_path / "model", [])
    assert not (tmp_path / "model").exists()


def test_checkpoint_key_depends_on_config_data_code_and_context(trained_models_directory):
    def compute_key(overrides=None):
        job, context = build_job(trained_models_directory, overrides)
        return job.compute_checkpoint_key(context, "code")

    job, context = build_job(trained_models_directory)
    other_data = dataclasses.replace(job, token_directory=job.token_directory / "train")
    keys = [
        *map(compute_key, [{}, {"train.seed": 2}, {"optimiser.warmup": 0.2}]),
        compute_key({"transformer.dropout": 0.3}),
        other_data.compute_checkpoint_key(context, "code"),
        job.compute_checkpoint_key(context, "edited code"),
        job.compute_checkpoint_key(dataclasses.replace(context, world_size=2), "code"),
    ]
    assert len(set(keys)) == len(keys) and compute_key() == keys[0]


def test_training_imports_neither_dvc_nor_mlflow():
    code = "import sys, dragoman.training.job; print({'dvc', 'mlflow'} & {*sys.modules})"
    assert run_command(sys.executable, "-c", code) == "set()\n"


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_display_shows_remaining_time(monkeypatch, is_terminal):
    stdout = io.StringIO()
    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr(stdout, "isatty", lambda: is_terminal, raising=False)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    with progress.ProgressDisplay("gru") as display:
        for step in (1, 2, 3):
            display.on_step_end(step, 4)
    assert ("75%" if is_terminal else "step 3 of 4, 0:00:00 left") in stdout.getvalue()
    assert is_terminal or "\x1b" not in stdout.getvalue()
