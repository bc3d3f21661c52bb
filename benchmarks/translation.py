"""`dragoman translate` against a bare CTranslate2 script, and the torch search against Eole's.

    python -m benchmarks.translation [PROJECT] [--fast-model DIRECTORY] [--release CHECKOUT]

PROJECT is a finished default project, and is only read. Commands are timed from start to exit.
"""

import argparse
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.corpora import Corpus
from benchmarks.measure import WORK_DIRECTORY, measure_command, record_result
from benchmarks.peers.eole import Eole
from benchmarks.peers.peer import BEAM_SIZE, PeerConfig
from dragoman import Translator
from dragoman.evaluation.scores import Scorer, select_tokenizer
from dragoman.models.model_directory import ModelDirectory
from dragoman.runtime.cpu import get_default_thread_count
from dragoman.runtime.files import read_json, read_lines, write_json, write_lines
from dragoman.runtime.yaml_files import read_yaml
from dragoman.translation.held_out import load_held_out_sentences
from dragoman.translation.manifest import load_manifest

SCRIPT_PATH = Path(__file__).with_name("bare_ctranslate2.py")
DIRECTORY = WORK_DIRECTORY / "translation"
INPUT_PATH, OUTPUT_PATH = DIRECTORY / "input.txt", DIRECTORY / "output.txt"
SET_NAMES = ("validation", "test")
REPEAT_COUNT = 3

Row = dict[str, Any]


class Workload:
    """Distinct sentences: up to a quarter from each held-out set, and the rest from training."""

    def __init__(self, project: Path, line_count: int) -> None:
        def read_pairs(name: str) -> pd.DataFrame:
            return pd.read_parquet(project / "data" / "split" / f"{name}.parquet")

        self.sets = {
            name: load_held_out_sentences(read_pairs(name), line_count // 4) for name in SET_NAMES
        }
        held_out = [sentence["source"] for name in SET_NAMES for sentence in self.sets[name]]
        training = read_pairs("train")["source"].sample(frac=1, random_state=0)
        self.lines = list(dict.fromkeys([*held_out, *training]))[:line_count]

    def measure(self, name: str, *command: str | Path) -> Row:
        """Time a command that translates `INPUT_PATH` to `OUTPUT_PATH`, and score its output."""
        write_lines(INPUT_PATH, self.lines)
        OUTPUT_PATH.unlink(missing_ok=True)
        usage = measure_command(*command)
        outputs = dict(zip(self.lines, read_lines(OUTPUT_PATH), strict=True))
        row = {"lines": len(self.lines), "seconds": usage.seconds, "cpu_seconds": usage.cpu_seconds}
        for set_name, sentences in self.sets.items():
            references = [sentence["references"] for sentence in sentences]
            scorer = Scorer(references, select_tokenizer("auto", references))
            hypotheses = [outputs[sentence["source"]] for sentence in sentences]
            row[f"{set_name}_bleu"] = scorer.compute_corpus_scores(hypotheses)["bleu"]
        record_result("translation", name, **row)
        return row

    def measure_script(self, name: str, model: Path, beam_size: int) -> Row:
        arguments = map(str, (INPUT_PATH, OUTPUT_PATH, beam_size, get_default_thread_count()))
        return self.measure(name, sys.executable, SCRIPT_PATH, model, *arguments)

    def measure_dragoman(
        self, name: str, model: Path, *options: str, executable: str | Path = "dragoman"
    ) -> Row:
        # Format 1's command has no --output, so both write to standard output.
        command = (executable, "translate", model, INPUT_PATH, *options)
        return self.measure(name, "sh", "-c", '"$@" > "$0"', OUTPUT_PATH, *command)


def record_speedup(name: str, row: Row, baseline: Row, **fields: Any) -> None:
    record_result(
        "translation",
        name,
        speedup=baseline["seconds"] / row["seconds"],
        cpu_speedup=baseline["cpu_seconds"] / row["cpu_seconds"],
        test_bleu=row["test_bleu"],
        baseline_test_bleu=baseline["test_bleu"],
        **fields,
    )


def compare_with_script(workload: Workload, model: Path, fast_model: Path | None) -> None:
    """Compare at each beam size, and at the script's BLEU with the model's default beam size."""
    default_beam_size = load_manifest(ModelDirectory.open(model)).search.beam
    baselines, rows = {}, {}
    for size in range(default_beam_size, 0, -1):
        baselines[size] = workload.measure_script(f"script, beam {size}", model, size)
        rows[size] = workload.measure_dragoman(f"dragoman, beam {size}", model, f"--beam={size}")
        record_speedup(f"against the script, beam {size}", rows[size], baselines[size])
    expected_bleu = baselines[default_beam_size]["validation_bleu"]
    sizes = [size for size in rows if rows[size]["validation_bleu"] >= expected_bleu]
    if not sizes:
        print("no beam size reaches the script's validation BLEU")
    beam_size = min(sizes, default=default_beam_size)
    cases = {f"equal BLEU, beam {beam_size}": (model, f"--beam={beam_size}")}
    cases |= {"fast model": (fast_model, "--beam=1")} if fast_model else {}
    # The commands alternate, because a shared machine's speed varies from minute to minute.
    pairs: dict[str, list[tuple[Row, Row]]] = {name: [] for name in cases}
    for index in range(REPEAT_COUNT):
        baseline = workload.measure_script(f"script, run {index}", model, default_beam_size)
        for name, arguments in cases.items():
            row = workload.measure_dragoman(f"dragoman, {name}, run {index}", *arguments)
            pairs[name].append((row, baseline))
    for name, runs in pairs.items():
        runs.sort(key=lambda pair: pair[1]["seconds"] / pair[0]["seconds"])
        record_speedup(f"against the script, {name}, median", *runs[REPEAT_COUNT // 2])


def copy_as_format_1(model: Path) -> Path:
    """Return a copy that version 0.1.0 loads, so that both versions run the same weights."""
    path = DIRECTORY / f"{model.name}-format-1"
    shutil.rmtree(path, ignore_errors=True)
    shutil.copytree(model, path, ignore=shutil.ignore_patterns("profile"))
    config, manifest = read_json(path / "config.json"), read_json(path / "inference/manifest.json")
    config["settings"].pop("embedding_dropout", None)
    if "initialisation" in config["settings"]:
        config["settings"]["initialisation"] = "scaled"
    del manifest["search"]["protect_text"]
    config_keys = ("architecture", "settings", "vocabulary_sizes", "text", "checksums")
    manifest_keys = ("weights", "search", "checksums", "shortlist")
    write_json(path / "config.json", {"format_version": 1} | {k: config[k] for k in config_keys})
    write_json(path / "inference/manifest.json", {key: manifest[key] for key in manifest_keys})
    return path


def compare_with_release(workload: Workload, models: Path, checkout: Path) -> None:
    executable = checkout / ".venv" / "bin" / "dragoman"
    for name, engine in (("transformer", "export"), ("transformer", "torch"), ("gru", "torch")):
        label, options = f"{name}, {engine}", (f"--engine={engine}", "--device=cpu")
        baseline = workload.measure_dragoman(
            f"0.1.0, {label}", copy_as_format_1(models / name), *options, executable=executable
        )
        row = workload.measure_dragoman(f"dragoman, {label}", models / name, *options)
        record_speedup(f"against 0.1.0, {label}", row, baseline)


def compare_search_with_eole(project: Path) -> None:
    """Time both toolkits on the default project's weights and test set, excluding loading."""
    params, model = read_yaml(project / "params.yaml"), project / "data/models/transformer"
    corpus = Corpus(None, params["bpe"]["size"])
    sources = [sentence["source"] for sentence in corpus.load_sentences("test")]

    def record_throughput(name: str, seconds: float, hypotheses: list[str]) -> None:
        bleu = corpus.compute_bleu("test", hypotheses)
        record_result("translation", name, sentences_a_second=len(sources) / seconds, bleu=bleu)

    # A short training writes a model directory, whose weights are then replaced.
    config = PeerConfig.from_architecture(
        params["transformer"],
        vocabulary=corpus.vocabulary_size,
        batch_tokens=100,
        learning_rate=1e-3,
        steps=10,
    )
    eole = Eole(corpus, config, WORK_DIRECTORY / "runs" / "eole-search")
    eole.train()
    eole.import_weights(model)
    hypotheses = eole.translate("test")
    record_throughput("Eole's search", eole.read_search_seconds(), hypotheses)

    translator = Translator.load(model, engine="torch", device="cpu")
    # Like Eole's search, this one has no segmentation and no protected text.
    search, start_time = translator.create_search(BEAM_SIZE, 1.0), time.perf_counter()
    n_best_lists = search.translate_segments(sources, 1)
    seconds = time.perf_counter() - start_time
    hypotheses = [n_best_lists[source][0].text for source in sources]
    record_throughput("Dragoman's torch search", seconds, hypotheses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, nargs="?", default=Path())
    parser.add_argument("--fast-model", type=Path, help="trained on the same split")
    parser.add_argument("--release", type=Path, help="a checkout of version 0.1.0, with a .venv")
    parser.add_argument("--lines", type=int, default=20_000, help="a quarter with --release")
    parser.add_argument("--skip", choices=["script", "eole"], action="append", default=[])
    arguments = parser.parse_args()
    project, line_count = arguments.project, arguments.lines
    models = project / "data" / "models"
    if "script" not in arguments.skip:
        workload = Workload(project, line_count)
        compare_with_script(workload, models / "transformer", arguments.fast_model)
    if arguments.release:
        compare_with_release(Workload(project, line_count // 4), models, arguments.release)
    if "eole" not in arguments.skip:
        compare_search_with_eole(project)


if __name__ == "__main__":
    main()
