"""Training on a GPU. These tests need neither DVC nor MLflow, and are skipped without a GPU."""

import numpy as np
import pytest
from torch.testing import assert_close
from training_support import (
    AUGMENTATION_OVERRIDES,
    InterruptCallback,
    build_trainer,
    compute_loss_and_gradient,
)

from dragoman.models.architecture import SpecialIds
from dragoman.runtime.devices import count_usable_gpus
from dragoman.training.batches import build_batch

pytestmark = [
    pytest.mark.skipif(not count_usable_gpus(), reason="requires a CUDA GPU"),
    pytest.mark.parametrize("name", ["gru", "transformer"]),
]


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.03)])
def test_gradient_equals_cpu_gradient(name, precision, tolerance):
    results = []
    for overrides in ({}, {"machine.device": "cuda", "machine.precision": precision}):
        trainer = build_trainer(name, overrides)
        device = trainer.context.device
        batch = build_batch(trainer.train_pairs, np.arange(100), SpecialIds(), device, 0.1, (0,))
        results.append(compute_loss_and_gradient(trainer, batch))
    (expected_loss, expected), (actual_loss, actual) = results
    assert actual_loss == pytest.approx(expected_loss, rel=tolerance)
    assert (actual.cpu() - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_resumed_run_has_identical_weights(tmp_path, name, precision):
    overrides = {"machine.device": "cuda", "machine.precision": precision, "train.accumulate": 2}
    overrides |= AUGMENTATION_OVERRIDES | {"train.epochs": 4}

    def train_model(filename, callbacks):
        return build_trainer(name, overrides).run(tmp_path / filename, callbacks)

    expected = train_model("uninterrupted.pt", [])
    first_epoch, last_epoch = expected.epoch_metrics[0], expected.epoch_metrics[-1]
    assert last_epoch["validation_loss"] < first_epoch["validation_loss"]
    with pytest.raises(KeyboardInterrupt):
        train_model("interrupted.pt", [InterruptCallback(9)])
    resumed = train_model("interrupted.pt", [])
    assert_close(resumed.best_state_dict, expected.best_state_dict, atol=0, rtol=0)
