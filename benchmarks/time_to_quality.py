"""The time that Dragoman needs for the BLEU that the best peer has at the time limit.

Each run has its own learning rate schedule, and is timed from the start of the training command:
a peer's until its last checkpoint within the limit, Dragoman's until `dvc repro` exits. Dragoman's
epoch count increases until it reaches the peer. A run is skipped if it is recorded with the same
configuration and hardware. Run `benchmarks.peers.tune` first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.corpora import create_project, format_overrides, train_transformer
from benchmarks.measure import measure_command, record_result
from benchmarks.peers.peer import BEAM_SIZE
from benchmarks.peers.tune import (
    PEERS,
    SETTINGS,
    build_parser,
    build_tuned_peer,
    describe_hardware,
    list_cpu_precisions,
    select_best_config,
    select_rows,
    train_and_validate,
)
from dragoman.runtime.files import read_json

BENCHMARK_NAME = "time_to_quality"
SEEDS = (1, 2, 3)
# The peers' search. With its tuned length penalty and protected text, Dragoman would gain BLEU
# that does not come from training.
DECODE_OVERRIDES = {
    "decode.beam": BEAM_SIZE,
    "decode.length_penalty": 1.0,
    "decode.split_sentences": False,
    "decode.protect_text": False,
}

Row = dict[str, Any]


class MeanResult(NamedTuple):
    label: str
    seconds: float
    validation_bleu: float
    bleu: float  # on the test set

    def reaches_bleu(self, other: "MeanResult") -> bool:
        return self.validation_bleu >= other.validation_bleu and self.bleu >= other.bleu


def run_dragoman(recipe: str, precision: str, config: Row, seed: int) -> Row:
    overrides = config | DECODE_OVERRIDES | {"train.seed": seed, "machine.precision": precision}
    overrides["machine.device"] = "cpu"
    # A new project has no checkpoint or run cache that could shorten the run.
    project = create_project(BENCHMARK_NAME, recipe, *format_overrides(overrides))
    measure_command("dvc", "repro", "bpe", cwd=project)
    seconds = measure_command("dvc", "repro", "train-transformer", cwd=project).seconds
    train_transformer(project)
    scores = read_json(project / "metrics/transformer.json")
    validation_bleu = scores["validation"]["bleu"]
    return {"seconds": seconds, "validation_bleu": validation_bleu, "bleu": scores["bleu"]}


def run_peer(name: str, recipe: str, precision: str, time_limit: int, seed: int) -> Row:
    peer = build_tuned_peer(name, recipe, seed=seed, bfloat16=precision == "bfloat16")
    return train_and_validate(peer, time_limit) | {
        "bleu": peer.corpus.compute_bleu("test", peer.translate("test")),
        "trial_count": len(select_rows("tuning", system=name, corpus=recipe)),
    }


@dataclass
class Comparison:
    corpus: str
    precision: str
    time_limit: int
    seeds: list[int]
    systems: list[str]  # those to run; the others contribute only their recorded runs

    def run(self) -> None:
        peers = list(filter(None, map(self._measure_peer, PEERS)))
        best_peer = max(peers, key=lambda peer: peer.validation_bleu, default=None)
        result = None
        for epoch_count in SETTINGS["dragoman"][self.corpus]["epoch_counts"]:
            result = self._measure_dragoman(epoch_count)
            if not result or (best_peer and result.reaches_bleu(best_peer)):
                break
        print(f"\n{self.corpus}, {self.precision}, {describe_hardware()}; seeds {self.seeds}")
        print("| system | seconds | validation BLEU | test BLEU |\n|---|--:|--:|--:|")
        for label, seconds, validation_bleu, bleu in filter(None, [*peers, result]):
            print(f"| {label} | {seconds:.0f} | {validation_bleu:.1f} | {bleu:.1f} |")
        if result and best_peer and result.reaches_bleu(best_peer):
            print(f"{best_peer.label} takes {best_peer.seconds / result.seconds:.1f} times as long")
        elif result and best_peer:
            print(f"Dragoman does not reach {best_peer.label}")

    def _measure_peer(self, name: str) -> MeanResult | None:
        precision = self.precision if self.precision in PEERS[name].precisions else "float32"
        return self._measure_seeds(
            name,
            precision,
            f"{self.time_limit} s",
            select_best_config(name, self.corpus),
            lambda seed: run_peer(name, self.corpus, precision, self.time_limit, seed),
        )

    def _measure_dragoman(self, epoch_count: int) -> MeanResult | None:
        config = SETTINGS["dragoman"][self.corpus]["overrides"] | {"train.epochs": epoch_count}
        return self._measure_seeds(
            "Dragoman",
            self.precision,
            f"epochs={epoch_count}",
            config,
            lambda seed: run_dragoman(self.corpus, self.precision, config, seed),
        )

    def _measure_seeds(
        self, system: str, precision: str, length: str, config: Row, run: Callable[[int], Row]
    ) -> MeanResult | None:
        """Run the seeds that are not recorded. Return None if some remain unrecorded."""
        label, hardware, rows = f"{system} {precision} {length}", describe_hardware(), []
        for seed in self.seeds:
            key = {"system": system, "corpus": self.corpus, "precision": precision, "seed": seed}
            key |= {"length": length, "hardware": hardware, "config": config}
            if system in self.systems and not select_rows(BENCHMARK_NAME, **key):
                name = f"{self.corpus} {label} seed={seed} on {hardware}"
                record_result(BENCHMARK_NAME, name, **key, **run(seed))
            rows += select_rows(BENCHMARK_NAME, **key)
        if len(rows) < len(self.seeds):
            return None
        means = (fmean(row[field] for row in rows) for field in MeanResult._fields[1:])
        return MeanResult(label, *means)


def main() -> None:
    precisions = list_cpu_precisions()
    parser = build_parser(__doc__, [*PEERS, "Dragoman"])
    parser.add_argument("--precisions", nargs="+", choices=precisions, default=precisions)
    parser.add_argument("--seeds", nargs="+", type=int, default=list(SEEDS))
    arguments = parser.parse_args()
    for corpus, precision in product(arguments.corpora, arguments.precisions):
        seeds, systems = arguments.seeds, arguments.systems
        Comparison(corpus, precision, arguments.time_limit, seeds, systems).run()


if __name__ == "__main__":
    main()
