"""Translation of text as people type it, for each model of a finished project and each engine.

    python -m benchmarks.as_typed PROJECT

docs/robustness.md describes the method. The project is only read.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import regex

from dragoman import Translator
from dragoman.evaluation.robustness import PERTURBATIONS, is_span_preserved, score_robustness
from dragoman.evaluation.scores import Scorer, select_tokenizer
from dragoman.models.model_directory import INFERENCE_DIRECTORY, ModelDirectory, save_versioned_json
from dragoman.runtime.files import write_lines
from dragoman.translation.held_out import load_held_out_sentences
from dragoman.translation.manifest import MANIFEST_FILENAME, load_manifest
from dragoman.translation.robustness import WORD_PATTERN, translate_robustness_sample

PLAIN_SENTENCES_PATH = Path(__file__).with_name("as_typed_sentences.tsv")
ROBUSTNESS_SAMPLE_SIZE, GLOSSARY_SIZE, MEMORY_SIZE = 400, 100, 300

Row = dict[str, str]  # the formatted figures of one model and engine, by label


def format_count(results: Iterable[bool]) -> str:
    values = list(results)
    return f"{sum(values)} of {len(values)}"


def format_fraction(fraction: float | None) -> str:
    return "–" if fraction is None else f"{fraction:.1%}"


def contains_word(text: str, word: str) -> bool:
    return bool(regex.search(rf"(?<!\w){regex.escape(word)}(?!\w)", text))


class Benchmark:
    def __init__(self, project: Path, arguments: argparse.Namespace, work_directory: Path) -> None:
        self.work_directory = work_directory
        self.train, held_out = (
            pd.read_parquet(project / "data" / "split" / f"{name}.parquet")
            for name in ("train", arguments.set)
        )
        # One command translates with one tag.
        self.tag = arguments.tag or self.train["tag"].mode()[0]
        self.sentences = load_held_out_sentences(
            held_out[held_out["tag"] == self.tag], arguments.sentences
        )
        self.sources = [sentence["source"] for sentence in self.sentences]
        self.references = [sentence["references"] for sentence in self.sentences]
        self.tokenize = select_tokenizer("auto", self.references)
        self.plain_sentences = self._load_plain_sentences()
        self.outputs: list[str] = []

    def _load_plain_sentences(self) -> list[list[str]]:
        """Return each kind, span and sentence, except those with a name that occurs in training."""
        lines = PLAIN_SENTENCES_PATH.read_text(encoding="utf-8").splitlines()
        rows = [line.split("\t") for line in lines if not line.startswith("#")]
        corpus = "\n".join(self.train["source"])
        return [
            [kind, span, text]
            for kind, span, text in rows
            if kind != "name" or not (span in corpus and contains_word(corpus, span))
        ]

    def measure_model(self, model: Path, engine: Any) -> Row:
        disabled_model = self.work_directory / "disabled"
        shutil.copytree(model, disabled_model)
        manifest = load_manifest(ModelDirectory.open(model))
        search = manifest.search.model_copy(update={"protect_text": False})
        save_versioned_json(
            disabled_model / INFERENCE_DIRECTORY / MANIFEST_FILENAME,
            manifest.model_copy(update={"search": search, "profile_checksums": {}}),
        )
        disabled_records, disabled_seconds = self._run_command(disabled_model, engine)
        shutil.rmtree(disabled_model)
        records, seconds = self._run_command(model, engine)

        translator = Translator.load(model, device="cpu", engine=engine, threads=1)
        lowercase = translator.preprocessing.normalise["lowercase"]
        scorer = Scorer(self.references, self.tokenize, lowercase)
        hypotheses, disabled_hypotheses = (
            [record["translations"][0]["text"] for record in run]
            for run in (records, disabled_records)
        )
        scores = scorer.score_sentences(hypotheses)
        enabled, disabled = scores.aggregate(), scorer.compute_corpus_scores(disabled_hypotheses)
        ranking = np.argsort([record["confidence"] for record in records], kind="stable")
        lowest_bleu, *other_bleus = (
            scores.aggregate(indices.tolist())["bleu"] for indices in np.array_split(ranking, 10)
        )
        return {
            **self._measure_plain_sentences(translator),
            **self._measure_robustness(translator, hypotheses, lowercase),
            "clean BLEU, off → on": f"{disabled['bleu']:.1f} → {enabled['bleu']:.1f}",
            "clean chrF, off → on": f"{disabled['chrf']:.1f} → {enabled['chrf']:.1f}",
            "`translate` CPU seconds, off → on": f"{disabled_seconds:.1f} → {seconds:.1f}",
            "BLEU of the least confident tenth": f"{lowest_bleu:.1f}",
            "BLEU of the other tenths": f"{min(other_bleus):.1f} to {max(other_bleus):.1f}",
            "glossary terms used": self._measure_glossary(model, engine),
            "translation memory hits": self._measure_memory(model, engine),
        }

    def _run_command(self, model: Path, engine: str) -> tuple[list[dict[str, Any]], float]:
        """Return the records of `dragoman translate`, and its CPU seconds including startup."""
        command = [sys.executable, "-m", "dragoman", "translate", str(model), "--json"]
        command += ["--engine", engine, "--device", "cpu"]
        command += ["--tag", self.tag] if self.tag else []
        input_path = self.work_directory / "sources.txt"
        write_lines(input_path, self.sources)
        start = os.times()
        process = subprocess.run([*command, str(input_path)], capture_output=True, check=False)
        end = os.times()
        if process.returncode:
            sys.exit(f"{command} failed: {process.stderr.decode(errors='replace')}")
        seconds = end.children_user + end.children_system
        seconds -= start.children_user + start.children_system
        return list(map(json.loads, process.stdout.splitlines())), seconds

    def _measure_plain_sentences(self, translator: Translator) -> Row:
        sources = [text for _, _, text in self.plain_sentences]
        outputs = translator.translate(sources, tag=self.tag or None)
        results = defaultdict(list)
        for (kind, span, source), output in zip(self.plain_sentences, outputs, strict=True):
            is_preserved = is_span_preserved(span, source, output)
            results[f"preserved: {kind}"].append(is_preserved)
            self.outputs.append(f"{'preserved' if is_preserved else 'LOST'}\t{source}\t{output}")
        return {label: format_count(values) for label, values in results.items()}

    def _measure_robustness(
        self, translator: Translator, hypotheses: list[str], lowercase: bool
    ) -> Row:
        sentences = [
            sentence | {"output": hypothesis}
            for sentence, hypothesis in zip(self.sentences, hypotheses, strict=True)
        ]
        sample = translate_robustness_sample(translator, sentences, ROBUSTNESS_SAMPLE_SIZE)
        scores = score_robustness(sample, sentences, self.tokenize, lowercase)
        preserved_count, span_count = (
            sum(counts[key] for counts in scores["spans"].values())
            for key in ("preserved", "count")
        )
        row = {"preserved: spans in held-out sentences": f"{preserved_count} of {span_count}"}
        for name, values in scores["perturbations"].items():
            text = format_fraction(values["bleu_retained"])
            if values["form_followed"] is not None:
                text += f" ({values['form_followed']:.0%})"
            row[f"BLEU retained (form followed): {PERTURBATIONS[name].label}"] = text
        return row

    def _load_with_pairs(
        self, model: Path, engine: Any, option: str, pairs: Iterable[tuple[str, str]]
    ) -> Translator:
        path = self.work_directory / f"{option}.jsonl"
        write_lines(path, [json.dumps({"source": pair[0], "target": pair[1]}) for pair in pairs])
        options: dict[str, Any] = {option: path}
        return Translator.load(model, device="cpu", engine=engine, threads=1, **options)

    def _measure_glossary(self, model: Path, engine: Any) -> str:
        """Map each source's longest word to its reference's, which is often not its translation."""
        terms: dict[str, tuple[str, str]] = {}
        for source, references in zip(self.sources, self.references, strict=True):
            source_word, target_word = (
                max(filter(str.islower, WORD_PATTERN.findall(text)), key=len, default="")
                or max(text.split(), key=len)
                for text in (source, references[0])
            )
            if source_word.isalpha() and len(terms) < GLOSSARY_SIZE:
                terms.setdefault(source_word.lower(), (target_word, source))
        pairs = [(term, target) for term, (target, _) in terms.items()]
        translator = self._load_with_pairs(model, engine, "glossary", pairs)
        targets, sources = zip(*terms.values(), strict=True)
        outputs = translator.translate(sources, tag=self.tag or None)
        return format_count(
            target.lower() in output.lower()
            for target, output in zip(targets, outputs, strict=True)
        )

    def _measure_memory(self, model: Path, engine: Any) -> str:
        pairs = self.train.drop_duplicates("source")
        pairs = pairs.sample(min(MEMORY_SIZE, len(pairs)), random_state=0)
        approved = dict(zip(pairs["source"], pairs["target"], strict=True))
        translator = self._load_with_pairs(model, engine, "translation_memory", approved.items())
        outputs = translator.translate(list(approved), tag=self.tag or None)
        return format_count(
            output.split() == target.split()
            for output, target in zip(outputs, approved.values(), strict=True)
        )


def format_table(columns: dict[str, Row]) -> str:
    labels = dict.fromkeys(label for row in columns.values() for label in row)
    lines = [f"| | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    lines += [
        f"| {label} | {' | '.join(row.get(label, '–') for row in columns.values())} |"
        for label in labels
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--set", choices=["test", "validation"], default="test")
    parser.add_argument("--sentences", type=int, default=1000, help="held-out sample size")
    parser.add_argument("--engine", choices=["export", "torch"], help="default: both")
    parser.add_argument("--tag", help="default: the most frequent tag")
    parser.add_argument("--outputs", type=Path, help="write the plain sentences' translations here")
    arguments = parser.parse_args()

    pattern = f"data/models/*/{INFERENCE_DIRECTORY}/{MANIFEST_FILENAME}"
    models = [path.parent.parent for path in sorted(arguments.project.glob(pattern))]
    if not models:
        parser.error(f"{arguments.project} has no {pattern}; run `dvc repro` there")
    columns = {}
    with tempfile.TemporaryDirectory() as work_directory:
        benchmark = Benchmark(arguments.project, arguments, Path(work_directory))
        for model in models:
            is_exported = bool(load_manifest(ModelDirectory.open(model)).checksums)
            for engine in ["export", "torch"] if is_exported else ["torch"]:
                if arguments.engine in (None, engine):
                    benchmark.outputs.append(f"# {model.name}, {engine}")
                    columns[f"{model.name}, {engine}"] = benchmark.measure_model(model, engine)
    print(f"{len(benchmark.sentences):,} {arguments.set} sentences\n\n{format_table(columns)}")
    if arguments.outputs:
        write_lines(arguments.outputs, benchmark.outputs)


if __name__ == "__main__":
    main()
