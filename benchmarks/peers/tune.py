"""Tune each peer on each corpus, with the trials of settings.yaml, by validation BLEU.

A trial trains in float32 for the time limit. Recorded trials are skipped.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import torch

from benchmarks.corpora import Corpus
from benchmarks.measure import WORK_DIRECTORY, load_results, record_result
from benchmarks.peers.eole import Eole
from benchmarks.peers.marian import Marian
from benchmarks.peers.peer import Peer, PeerConfig
from dragoman.runtime.cpu import get_core_count
from dragoman.runtime.yaml_files import read_yaml

PEERS: dict[str, type[Peer]] = {"Eole": Eole, "Marian": Marian}
SETTINGS = read_yaml(Path(__file__).with_name("settings.yaml"))
TIME_LIMIT_SECONDS = 360


def describe_hardware() -> str:
    """Include the instruction set: a virtual machine may hide the processor's generation."""
    name = torch.cpu.get_capabilities()["cpu_name"]
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {get_core_count()} cores"


def list_cpu_precisions() -> list[str]:
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16")
    return ["float32", "bfloat16"] if has_bfloat16 else ["float32"]


def select_rows(benchmark: str, **expected: Any) -> list[dict[str, Any]]:
    return [row for row in load_results(benchmark).values() if row | expected == row]


def select_best_config(name: str, recipe: str, **expected: Any) -> dict[str, Any]:
    """Return the values of the peer's best recorded trial, or else the initial ones."""
    trials = select_rows("tuning", system=name, corpus=recipe, **expected)
    best = max(trials, key=lambda trial: trial["validation_bleu"], default=None)
    return dict(best["config"] if best else SETTINGS["initial"][recipe])


def build_tuned_peer(name: str, recipe: str, **overrides: Any) -> Peer:
    values = select_best_config(name, recipe) | overrides
    run_directory = WORK_DIRECTORY / "runs" / f"{name}-{recipe}"
    config = PeerConfig.parse(values, name)
    return PEERS[name](Corpus(recipe, config.vocabulary), config, run_directory)


def train_and_validate(peer: Peer, time_limit: int) -> dict[str, Any]:
    checkpoint = peer.train_within(time_limit)
    return {
        "seconds": checkpoint.seconds,
        "checkpoint_step": checkpoint.step,
        "schedule_steps": peer.config.steps,
        "validation_bleu": peer.corpus.compute_bleu("validation", peer.translate("validation")),
    }


def run_trial(name: str, recipe: str, index: int, time_limit: int) -> None:
    key = {"system": name, "corpus": recipe, "time_limit": time_limit, "trial": index}
    if select_rows("tuning", **key):
        return
    config = select_best_config(name, recipe, time_limit=time_limit) | SETTINGS["trials"][index]
    metrics = train_and_validate(build_tuned_peer(name, recipe, **config), time_limit)
    row = key | {"hardware": describe_hardware(), "config": config} | metrics
    record_result("tuning", f"{name} {recipe} {time_limit} s, trial {index}", **row)


def build_parser(description: str | None, system_names: list[str]) -> argparse.ArgumentParser:
    parser, corpus_names = argparse.ArgumentParser(description=description), [*SETTINGS["initial"]]
    parser.add_argument("--systems", nargs="+", choices=system_names, default=system_names)
    parser.add_argument("--corpora", nargs="+", choices=corpus_names, default=corpus_names)
    parser.add_argument("--time-limit", type=int, default=TIME_LIMIT_SECONDS, metavar="SECONDS")
    return parser


def main() -> None:
    parser, trial_count = build_parser(__doc__, list(PEERS)), len(SETTINGS["trials"])
    parser.add_argument("--trial-count", type=int, default=trial_count, help="run only the first")
    arguments = parser.parse_args()
    # The peers alternate, so that an interrupted search has given them equally many trials.
    indices = range(trial_count)[: arguments.trial_count]
    for recipe, index, name in product(arguments.corpora, indices, arguments.systems):
        run_trial(name, recipe, index, arguments.time_limit)


if __name__ == "__main__":
    main()
