"""`dragoman score`: compare models and external systems on any test set. It needs no project.

Unlike the pipeline, it normalizes no text, so that its scores equal the sacreBLEU command's.
"""

import tempfile
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dragoman.corpus.given_sets import GivenSet
from dragoman.corpus.sentence_hashes import SentenceHashes
from dragoman.corpus.sentence_keys import SIDES, build_key_table
from dragoman.evaluation.caveats import list_caveats
from dragoman.evaluation.hypothesis_files import read_hypothesis_lines, validate_line_count
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.scored_sets import rank_results
from dragoman.evaluation.significance import P_VALUE_THRESHOLD, Comparison, compare_systems
from dragoman.models.model_directory import ModelDirectory
from dragoman.pipeline.parent_models import find_hashes_file
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import open_atomic
from dragoman.text.normalization import Normalizer
from dragoman.translation.project_models import resolve_model_path

EXTERNAL_ENGINE = "external"
MAX_NON_NFC_DIFFERENCE = 0.1  # between the hypotheses and the references, as a fraction of lines


class TrainingOverlap(NamedTuple):
    """The fractions of the test sentences that share a source or reference with training data."""

    sources: float
    references: float


@dataclass(frozen=True)
class SystemScores:
    test_set: GivenSet
    results: dict[str, EvaluationResult]  # by descending chrF++
    comparison: Comparison
    overlaps: dict[str, TrainingOverlap | None]  # by model; None if its training data is unknown
    notes: list[str]  # the warnings other than `list_caveats`, which the report adds itself

    def get_verdict(self) -> str | None:
        """Compare the two best systems."""
        names = list(self.results)
        return self.comparison.format_verdict(names[1]) if len(names) > 1 else None

    def list_warnings(self) -> list[str]:
        caveats = chain.from_iterable(map(list_caveats, self.results.values()))
        return list(dict.fromkeys([*self.notes, *caveats]))

    def to_dict(self) -> dict[str, Any]:
        values = self.comparison.to_dict()
        for system in values["systems"]:
            overlap = self.overlaps.get(system["name"])
            system["exact_match"] = self.results[system["name"]].metrics["exact_match"]
            system["training_overlap"] = overlap and overlap._asdict()
        summary = {"set": self.test_set.name, "sentences": len(self.test_set.sources)}
        return summary | {"verdict": self.get_verdict(), **values, "warnings": self.list_warnings()}

    def format_lines(self) -> list[str]:
        lines = [f"{self.test_set.name}: {len(self.test_set.sources):,} sentences"]
        lines += [f"  {row}" for row in self.comparison.format_rows()]
        if verdict := self.get_verdict():
            lines.append(
                f"{verdict} (p is against the first row; significant: p < {P_VALUE_THRESHOLD})"
            )
        lines += [
            f"{name}: no test sentence is in its training data"
            for name, overlap in self.overlaps.items()
            if overlap and not any(overlap)
        ]
        warnings = [f"warning: {warning}" for warning in self.list_warnings()]
        return [*lines, *self.comparison.signatures, *warnings]

    def write_report(self, path: Path) -> None:
        """Write the report to `path` if its suffix is .html, and otherwise into that directory."""
        from dragoman.evaluation.report import REPORT_FILENAME, write_report  # imports matplotlib

        destination = path if path.suffix.lower() in (".html", ".htm") else path / REPORT_FILENAME
        with tempfile.TemporaryDirectory() as directory, open_atomic(destination) as file:
            write_report(list(self.results.values()), None, Path(directory), notes=self.notes)
            file.write(Path(directory, REPORT_FILENAME).read_bytes())


def score_systems(
    test_set: GivenSet,
    model_paths: list[Path],
    hypothesis_paths: list[Path],
    tokenize: str,
    lowercase: bool,
) -> SystemScores:
    """Score every system, and test each against the one with the highest chrF++."""
    sentences: list[dict[str, Any]] = [
        {"source": source, "tag": tag, "references": references}
        for source, tag, references in zip(
            test_set.sources, test_set.tags, test_set.references, strict=True
        )
    ]
    # All input is validated before the first model translates.
    outputs: dict[str, tuple[str, list[str]]] = {}  # the engine and the hypotheses, by system
    use_file_names = len({path.name for path in hypothesis_paths}) == len(set(hypothesis_paths))
    for path in hypothesis_paths:
        lines = read_hypothesis_lines(path)
        validate_line_count(lines, path, test_set.row_count, test_set.name)
        hypotheses = [lines[index] for index in test_set.row_indices]
        outputs[path.name if use_file_names else str(path)] = EXTERNAL_ENGINE, hypotheses
    models = {
        str(path): _open_model(path, test_set) for path in map(resolve_model_path, model_paths)
    }
    if shared_names := models.keys() & outputs.keys():
        raise DragomanError(f"a model and a hypothesis file are both named {min(shared_names)}")
    notes, overlaps = _list_test_set_warnings(test_set), {}
    for name, model in models.items():
        overlaps[name], overlap_warnings = _measure_overlap(name, model, test_set)
        notes += overlap_warnings
        if model.config.text.normalise["lowercase"] and not lowercase:
            notes.append(f"{name} writes only lowercase text; --lowercase ignores case.")
        outputs[name] = _translate_sentences(model, sentences)

    params = {"score": {"tokenize": tokenize}, "normalise": {"lowercase": lowercase}}
    unranked = []
    for name, (engine, hypotheses) in outputs.items():
        rows = [row | {"output": text} for row, text in zip(sentences, hypotheses, strict=True)]
        translations = {"set": test_set.name, "title": name, "engine": engine, "attention": []}
        unranked.append(
            EvaluationResult.from_translations(
                name, translations | {"sentences": rows}, [], params, {}, training_sources=None
            )
        )
        notes += _list_unicode_warnings(name, hypotheses, test_set)
    ranked = {result.model: result for result in rank_results(unranked, {}).values()}
    comparison = compare_systems(
        {name: outputs[name][1] for name in ranked},
        test_set.references,
        unranked[0].tokenize,
        lowercase,
    )
    return SystemScores(test_set, ranked, comparison, overlaps, notes)


def _open_model(path: Path, test_set: GivenSet) -> ModelDirectory:
    model, (source, target) = ModelDirectory.open(path), test_set.languages
    languages = model.read_scores().get("languages")
    if source and target and source != target and languages == [target, source]:
        raise DragomanError(
            f"{path} translates {target} to {source}, but the test set is {source} to {target}; "
            f"swap its columns with --read 'columns=[{target}, {source}]'"
        )
    return model


def _translate_sentences(
    model: ModelDirectory, sentences: list[dict[str, Any]]
) -> tuple[str, list[str]]:
    from dragoman.translation.held_out import translate_held_out_sentences
    from dragoman.translation.translator import Translator  # its engines import torch

    translator = Translator.load(model.path)
    return translator.engine_name, translate_held_out_sentences(translator, sentences)


def _measure_overlap(
    name: str, model: ModelDirectory, test_set: GivenSet
) -> tuple[TrainingOverlap | None, list[str]]:
    """Return the overlap under the split's definition of equal sentences, and its warnings."""
    if not (hashes_path := find_hashes_file(model)):
        return None, [
            f"{name}: overlap with its training data is unknown, because its file from "
            "data/hashes/ is not beside the model directory."
        ]
    hashes = SentenceHashes.load(hashes_path)
    normalizer = Normalizer.parse(model.config.text.normalise, "normalise")
    pairs = pd.DataFrame({"source": test_set.sources, "target": test_set.references})
    pairs = pairs.explode("target").map(normalizer)  # indexed by sentence
    keys = build_key_table(pairs)
    matches = keys[hashes.match_keys(keys)]
    overlap = TrainingOverlap(
        *(
            pairs.index[matches.loc[matches["is_target"] == (side == "target"), "pair"]].nunique()
            / len(test_set.sources)
            for side in SIDES
        )
    )
    warnings = []
    if any(overlap):
        warnings.append(
            f"{name}: {overlap.sources:.1%} of the sources and {overlap.references:.1%} of the "
            "references are in its training data, so its scores overestimate the quality on "
            "new text."
        )
    if hashes.unhashed_models:
        warnings.append(f"{name}: overlap with a parent model's training data is unknown.")
    return overlap, warnings


def _list_test_set_warnings(test_set: GivenSet) -> list[str]:
    warnings = []
    if skipped_count := test_set.row_count - len(test_set.sources):
        warnings.append(
            f"{skipped_count:,} of the {test_set.row_count:,} rows of {test_set.name} lack a "
            "source or a reference, and are not scored."
        )
    if blank_rows := [
        index
        for index, references in zip(test_set.row_indices, test_set.references, strict=True)
        if not all(map(str.strip, references))
    ]:
        warnings.append(
            f"{test_set.name} has a blank reference on line {blank_rows[0] + 1} (such lines: "
            f"{len(blank_rows):,}); as in sacreBLEU, it is scored as an empty sentence."
        )
    return warnings


def _list_unicode_warnings(name: str, hypotheses: list[str], test_set: GivenSet) -> list[str]:
    def compute_non_nfc_fraction(texts: Iterable[str]) -> float:
        return float(np.mean([not unicodedata.is_normalized("NFC", text) for text in texts]))

    hypothesis_fraction, reference_fraction = map(
        compute_non_nfc_fraction, (hypotheses, chain.from_iterable(test_set.references))
    )
    if abs(hypothesis_fraction - reference_fraction) <= MAX_NON_NFC_DIFFERENCE:
        return []
    return [
        f"{name}: {hypothesis_fraction:.0%} of the hypotheses but {reference_fraction:.0%} of the "
        "references are not in Unicode form NFC; as in sacreBLEU, a letter matches only in the "
        "same form, which lowers the scores."
    ]
