"""The output layer fused with label-smoothed cross-entropy. Tensor shapes: models/interface.py."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from dragoman.models.interface import Model
from dragoman.models.precision import cast_to_autocast_dtype
from dragoman.training.batches import Batch
from dragoman.training.sampled_softmax import SampledVocabulary

# Logits computed at once: few enough for a CPU's cache, and enough to saturate a GPU.
CPU_CHUNK_SIZE, GPU_CHUNK_SIZE = 2**22, 2**27


def get_chunk_row_count(weight: Tensor) -> int:
    chunk_size = GPU_CHUNK_SIZE if weight.is_cuda else CPU_CHUNK_SIZE
    return max(256, chunk_size // len(weight) // 256 * 256)


class LinearCrossEntropy(torch.autograd.Function):
    """`cross_entropy(linear(hidden_states, weight, bias), labels, reduction="sum")`, smoothed.

    The [N, V] logits are the largest tensor in training. Their gradient is
    softmax − smoothed one-hot, so each chunk of rows is consumed while it is in the cache.
    Rows after the last label are padding.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden_states: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
    ) -> Tensor:
        loss, bias_gradient = weight.new_zeros(()), weight.new_zeros(len(weight))
        weight_gradient, hidden_gradients = torch.zeros_like(weight), []
        row_count, weight = get_chunk_row_count(weight), cast_to_autocast_dtype(weight)
        for offset in range(0, len(hidden_states), row_count):
            chunk = slice(offset, offset + row_count)
            x, y = cast_to_autocast_dtype(hidden_states[chunk]), labels[chunk, None]
            logits = linear(x, weight, bias)
            # The mean of −log p over the vocabulary is −log p[label] plus this margin.
            margins = logits.gather(1, y) - logits[: len(y)].mean(1, keepdim=True)
            # On a GPU, autocast gives the softmax a float32 output, so it cannot be in place.
            gradient = torch.softmax(logits, -1, out=logits) if x.is_cpu else logits.softmax(-1)
            gradient[len(y) :] = 0
            probs = gradient[: len(y)]
            label_probs = probs.gather(1, y)
            losses = smoothing * margins - label_probs.float().clamp(min=1e-37).log()
            probs.scatter_(1, y, label_probs - (1 - smoothing)).sub_(smoothing / len(weight))
            loss += losses.sum()
            hidden_gradients.append(gradient @ weight)
            weight_gradient += gradient.T @ x
            if bias is not None:
                bias_gradient += gradient.sum(0)
        ctx.gradients = (
            torch.cat(hidden_gradients).to(hidden_states.dtype),
            weight_gradient,
            None if bias is None else bias_gradient,
        )
        return loss

    @staticmethod
    def backward(ctx: Any, *loss_gradients: Tensor) -> tuple[Tensor | None, ...]:
        scale = loss_gradients[0]
        gradients = (None if gradient is None else gradient * scale for gradient in ctx.gradients)
        return *gradients, None, None


class ModelWithLoss(nn.Module):
    """A model and its loss as the one module that DistributedDataParallel wraps."""

    def __init__(self, model: Model, label_smoothing: float) -> None:
        super().__init__()
        self.model = model
        self.label_smoothing = label_smoothing

    def forward(self, batch: Batch, vocabulary: SampledVocabulary | None = None) -> Tensor:
        """Return the loss, summed over the batch's target tokens."""
        hidden_states = self.model(batch.source, batch.target)
        embeddings, bias, labels = self.model.embeddings, self.model.output_bias, batch.labels
        if vocabulary:
            weight, bias, labels = vocabulary.slice_output_layer(embeddings, bias, labels)
        else:
            weight = embeddings.output
        return LinearCrossEntropy.apply(hidden_states, weight, bias, labels, self.label_smoothing)


@torch.no_grad()
def compute_validation_metrics(model: Model, batch: Batch) -> Tensor:
    """Return [2]: the summed unsmoothed cross-entropy, and the count of correct predictions."""
    hidden_states = model(batch.source, batch.target)
    row_count = get_chunk_row_count(model.embeddings.output)
    sums = torch.zeros(2, device=hidden_states.device)
    chunks = hidden_states.split(row_count), batch.labels[:, None].split(row_count)
    for x, y in zip(*chunks, strict=True):
        log_probs = model.compute_logits(x).float().log_softmax(-1)
        label_log_probs = log_probs.gather(1, y)[:, 0]
        correct_count = (label_log_probs == log_probs.amax(1)).sum()
        sums += torch.stack([-label_log_probs.sum(), correct_count])
    return sums
