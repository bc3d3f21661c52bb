"""Training throughput in non-padding target tokens, with one model and optimizer in all systems."""

import sys
from statistics import harmonic_mean
from typing import Any

import numpy as np
import torch

from benchmarks import plain_loop
from benchmarks.corpora import REFERENCE_ARCHITECTURE, Corpus
from benchmarks.measure import measure_seconds, record_result
from benchmarks.peers.peer import LOG_INTERVAL_STEPS
from benchmarks.peers.tune import PEERS, build_tuned_peer, list_cpu_precisions
from dragoman.models.transformer import TransformerConfig
from dragoman.pipeline.config import PipelineConfig, validate_params
from dragoman.project.recipes import apply_overrides
from dragoman.project.timing import measure_step_times
from dragoman.runtime.yaml_files import read_yaml
from dragoman.text.token_arrays import IndexArray, TokenPairs
from dragoman.training.batches import sample_epoch_batches
from dragoman.training.distributed import DistributedContext

WARMUP_STEP_COUNT, STEP_COUNT = 30, 70
VOCABULARY_SIZE, BATCH_TOKENS = 4000, 2000
MATRIX_SIZE = 2048


def compute_throughput(
    end_times: list[float], pairs: TokenPairs, batches: list[IndexArray]
) -> float:
    indices = np.concatenate(batches[WARMUP_STEP_COUNT : len(end_times)])
    seconds = end_times[-1] - end_times[WARMUP_STEP_COUNT - 1]
    return float(pairs.target.lengths[indices].sum() / seconds)


def get_transformer_config(params: PipelineConfig) -> TransformerConfig:
    config = params.architectures["transformer"]
    assert isinstance(config, TransformerConfig)
    return config


def load_first_batches(
    corpus: Corpus, overrides: dict[str, Any]
) -> tuple[PipelineConfig, TokenPairs, list[IndexArray]]:
    params = validate_params(apply_overrides(read_yaml(corpus.project / "params.yaml"), overrides))
    pairs, train = TokenPairs.load(corpus.project / "data/tokens/train"), params.train
    jitter = get_transformer_config(params).build([corpus.vocabulary_size]).length_jitter
    seed = (train.seed, 0)
    batches = sample_epoch_batches(pairs, train.batch_size, train.batch_unit, seed, jitter)
    return params, pairs, batches[:STEP_COUNT]


def measure_dragoman(corpus: Corpus, overrides: dict[str, Any]) -> float:
    params, pairs, batches = load_first_batches(corpus, overrides)
    tokens_directory = corpus.project / "data/tokens"
    end_times = measure_step_times(params, "transformer", tokens_directory, STEP_COUNT)
    return compute_throughput(end_times, pairs, batches)


def measure_roofline(corpus: Corpus, overrides: dict[str, Any]) -> float:
    """Return the throughput if only the linear layers ran, at peak matrix multiplication speed."""
    params, pairs, _ = load_first_batches(corpus, overrides)
    model = get_transformer_config(params).build([corpus.vocabulary_size])
    multiplications_per_token = float(model.embeddings.output.numel())
    source_ratio = len(pairs.source.ids) / len(pairs.target.ids)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear):
            reads_source = name.startswith("encoder") or name.endswith(
                ("cross_attention.key", "cross_attention.value")
            )
            multiplications_per_token += layer.weight.numel() * (
                source_ratio if reads_source else 1
            )
    dtype = DistributedContext.initialize(params.machine).precision
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE).to(dtype)
    seconds = min(measure_seconds(torch.matmul, matrix, matrix) for _ in range(8))
    # Each layer does one matrix multiplication in the forward pass and two in the backward pass.
    return MATRIX_SIZE**3 / seconds / (3 * multiplications_per_token)


def record_throughput(name: str, throughput: float) -> None:
    record_result("throughput", name, tokens_a_second=throughput)


def measure_peer(name: str, precision: str) -> float:
    peer = build_tuned_peer(
        name,
        "tatoeba-short",
        **REFERENCE_ARCHITECTURE,
        vocabulary=VOCABULARY_SIZE,
        batch_tokens=BATCH_TOKENS,
        dropout=0.0,
        steps=STEP_COUNT,
        bfloat16=precision == "bfloat16",
    )
    peer.train()
    return harmonic_mean(peer.read_throughputs()[WARMUP_STEP_COUNT // LOG_INTERVAL_STEPS :])


def benchmark_reference_architecture() -> None:
    corpus = Corpus("tatoeba-short", VOCABULARY_SIZE)
    overrides = {f"transformer.{key}": value for key, value in REFERENCE_ARCHITECTURE.items()}
    overrides |= {"optimiser.kind": "adam", "optimiser.learning_rate": 0.002}
    overrides |= {"train.batch_size": BATCH_TOKENS, "train.softmax_share": 1.0}
    for precision in list_cpu_precisions():
        for name, peer_class in PEERS.items():
            if precision in peer_class.precisions:
                record_throughput(f"{name}, {precision}", measure_peer(name, precision))
        throughput = measure_dragoman(corpus, overrides | {"machine.precision": precision})
        record_throughput(f"Dragoman, {precision}", throughput)
    record_throughput("limit", measure_roofline(corpus, overrides))


def benchmark_darija() -> None:
    corpus = Corpus("darija-transformer", 5000)
    params, pairs, batches = load_first_batches(corpus, {})
    end_times = plain_loop.measure_step_times(
        get_transformer_config(params), corpus.vocabulary_size, pairs, batches
    )
    record_throughput("Darija, plain loop", compute_throughput(end_times, pairs, batches))
    record_throughput("Darija, Dragoman", measure_dragoman(corpus, {}))


BENCHMARKS = {"darija": benchmark_darija, "same_model": benchmark_reference_architecture}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
