"""Training throughput on a GPU beside Eole's: the same model, tokens, Adam and bfloat16."""

from itertools import chain, count, islice
from statistics import harmonic_mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.corpora import Corpus
from benchmarks.measure import WORK_DIRECTORY, record_result
from benchmarks.peers.eole import Eole
from benchmarks.peers.peer import LOG_INTERVAL_STEPS, PeerConfig
from dragoman.models.transformer import Transformer
from dragoman.pipeline.config import validate_params
from dragoman.project.recipes import apply_overrides, load_default_params
from dragoman.project.timing import measure_step_times
from dragoman.text.token_arrays import TokenPairs
from dragoman.training.batches import sample_epoch_batches

LEARNING_RATE = 5e-4
TRANSFORMER_BASE = {
    **{"encoder_layers": 6, "decoder_layers": 6, "width": 512, "heads": 8},
    **{"feed_forward": 2048, "gated": False, "dropout": 0.1},
}


class Case(NamedTuple):
    architecture_overrides: dict[str, Any]
    batch_tokens: int
    # Multiples of the trainer's log interval, at which the host waits for the GPU.
    warmup_step_count: int
    step_count: int


CASES = {
    "default, 2,000 tokens": Case({}, 2000, 100, 600),
    "base, 8,000 tokens": Case(TRANSFORMER_BASE, 8000, 100, 300),
    "base, 25,000 tokens": Case(TRANSFORMER_BASE, 25_000, 60, 160),
}


def measure_eole(corpus: Corpus, case: Case) -> float:
    config = PeerConfig.from_architecture(
        load_default_params()["transformer"] | case.architecture_overrides,
        vocabulary=corpus.vocabulary_size,
        deviation=0.03,
        batch_tokens=case.batch_tokens,
        learning_rate=LEARNING_RATE,
        steps=case.step_count,
        bfloat16=True,
        gpu=True,
    )
    peer = Eole(corpus, config, WORK_DIRECTORY / "runs" / f"eole-gpu-{case.batch_tokens}")
    peer.train()
    return harmonic_mean(peer.read_throughputs()[case.warmup_step_count // LOG_INTERVAL_STEPS :])


def measure_dragoman(corpus: Corpus, case: Case) -> float:
    """The timed steps include any validations and checkpoints among them."""
    overrides = {f"transformer.{key}": value for key, value in case.architecture_overrides.items()}
    overrides |= {"optimiser.kind": "adam", "optimiser.learning_rate": LEARNING_RATE}
    overrides |= {"machine.device": "cuda", "machine.precision": "bfloat16"}
    overrides |= {"train.batch_size": case.batch_tokens}
    params = validate_params(apply_overrides(load_default_params(), overrides))
    token_directory = corpus.project / "data/tokens"
    end_times = measure_step_times(params, "transformer", token_directory, case.step_count)

    pairs = TokenPairs.load(token_directory / "train")
    batches = chain.from_iterable(
        sample_epoch_batches(
            pairs,
            case.batch_tokens,
            "tokens",
            (params.train.seed, epoch),
            Transformer.length_jitter,
        )
        for epoch in count()
    )
    timed_indices = np.concatenate(list(islice(batches, case.warmup_step_count, case.step_count)))
    seconds = end_times[-1] - end_times[case.warmup_step_count - 1]
    return float(pairs.target.lengths[timed_indices].sum() / seconds)


if __name__ == "__main__":
    default_corpus = Corpus(None, load_default_params()["bpe"]["size"])
    for case_name, benchmark_case in CASES.items():
        eole = measure_eole(default_corpus, benchmark_case)
        dragoman = measure_dragoman(default_corpus, benchmark_case)
        record_result("gpu_throughput", case_name, dragoman=dragoman, eole=eole)
