"""The loss, the optimizers and the schedules, against torch's implementations."""

import numpy as np
import pytest
import torch
from support import CPU, TINY_OVERRIDES, load_config
from torch import nn
from torch.nn.functional import cross_entropy, linear
from torch.testing import assert_close
from training_support import build_trainer, compute_loss_and_gradient

from dragoman.models.architecture import SpecialIds
from dragoman.training import loss, optimizers
from dragoman.training.batches import build_batch
from dragoman.training.optimizers import (
    Muon,
    build_lr_scheduler,
    build_optimizers,
    orthogonalize_matrices,
)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("has_bias", [False, True])
def test_fused_loss_equals_cross_entropy(monkeypatch, smoothing, has_bias):
    monkeypatch.setattr(loss, "CPU_CHUNK_SIZE", 1)
    torch.manual_seed(0)
    shapes = [(600, 8), (30, 8), (30,)][: 2 + has_bias]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    labels, arguments = torch.randint(30, (600,)), [*inputs, None][:3]
    actual = loss.LinearCrossEntropy.apply(*arguments, labels, smoothing) / 600
    expected = cross_entropy(linear(*arguments), labels, label_smoothing=smoothing)
    assert_close(actual, expected)
    assert_close(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.parametrize("name", ["gru", "transformer"])
def test_bfloat16_gradient_is_close_to_float32(name):
    results = []
    for precision in ("float32", "bfloat16"):
        trainer = build_trainer(name, {"machine.precision": precision})
        batch = build_batch(trainer.train_pairs, np.arange(100), SpecialIds(), CPU, 0.1, (0,))
        results.append(compute_loss_and_gradient(trainer, batch))
    (expected_loss, expected), (actual_loss, actual) = results
    assert actual_loss == pytest.approx(expected_loss, rel=0.003)
    assert 0 < (actual - expected).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize("shape", [(2, 32, 96), (2, 96, 32)])
def test_orthogonalization_approximates_polar_factor(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, v = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize_matrices(matrices) - u @ v, 2).max() < 0.35
    assert not orthogonalize_matrices(torch.zeros(shape)).any()


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_muon_matches_torch_muon(monkeypatch, shape):
    """The two use different polynomials by default, so both get one that converges to 1."""
    coefficients, iteration_count = (1.5, -0.5, 0.0), 20
    monkeypatch.setattr(optimizers, "NEWTON_SCHULZ_COEFFICIENTS", [coefficients] * iteration_count)
    torch.manual_seed(0)
    initial = torch.randn(shape) / 10
    actual, expected = nn.Parameter(initial.clone()), nn.Parameter(initial.clone())
    muon = Muon([actual], lr=0.02, weight_decay=0.5, dtype=torch.float32)
    torch_muon = torch.optim.Muon(
        [expected],
        lr=0.02,
        weight_decay=0.5,
        momentum=optimizers.MUON_MOMENTUM,
        ns_coefficients=coefficients,
        ns_steps=iteration_count,
    )
    for _ in range(5):
        actual.grad = torch.randn(shape)
        expected.grad = actual.grad.clone()
        muon.step()
        torch_muon.step()
    assert (actual - expected).norm() < 0.02 * (expected - initial).norm()


@pytest.mark.parametrize("shard_count", [1, 3])
def test_optimizers_cover_each_trainable_parameter_once(shard_count):
    config = load_config(None, TINY_OVERRIDES)
    model = config.architectures["transformer"].build([20])
    model.convolution, model.positions = nn.Conv1d(4, 4, 3), nn.Embedding(9, 4)
    model.temperature = nn.Parameter(torch.ones(()))
    model.tied_output = nn.Linear(32, 20, bias=False)
    model.tied_output.weight = model.embeddings.output
    model.output_bias.requires_grad = False
    optimized = [
        id(parameter)
        for optimizer in build_optimizers(model, config.optimiser, shard_count)
        for group in optimizer.param_groups
        for parameter in group["params"]
    ]
    expected = {id(parameter) for parameter in model.parameters()} - {id(model.output_bias)}
    assert sorted(optimized) == sorted(expected)


@pytest.mark.parametrize("kind", ["muon", "adam"])
def test_float16_overflow_in_one_gradient_skips_whole_step(kind):
    trainer = build_trainer(overrides={"machine.precision": "float16", "optimiser.kind": kind})
    model, step = trainer.model, trainer.train_step
    step.scaler = torch.amp.GradScaler("cpu", init_scale=8.0)
    initial = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    pairs = trainer.train_pairs.take(np.arange(20))
    with model.output_bias.register_hook(lambda gradient: gradient * torch.inf):
        step(pairs, None, (0,), map)
    assert_close(model.state_dict(), initial, atol=0, rtol=0)
    assert step.scaler.get_scale() == 4.0
    step(pairs, None, (0,), map)
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert not torch.equal(model.output_bias, initial["output_bias"])


def test_reference_transformer_uses_one_cycle_schedule():
    config = load_config("darija-transformer").optimiser
    adam, _ = build_optimizers(
        load_config(None, TINY_OVERRIDES).architectures["gru"].build([20]), config
    )
    lr_scheduler, learning_rates = build_lr_scheduler(adam, config, 100), []
    for _ in range(100):
        learning_rates.append(adam.param_groups[0]["lr"])
        adam.step()
        lr_scheduler.step()
    actual = [learning_rates[step] for step in (0, 9, 99)]
    assert actual == pytest.approx([7e-5, 7e-4, 7e-9])
