"""Lowercased scores of both Darija recipes on the intersection of their test sets.

The recipes filter the corpus differently, so `dragoman compare` rejects them. Usage:
`python -m benchmarks.darija_side_by_side REFERENCE_PROJECT DARIJA_PROJECT`.
"""

import sys
from pathlib import Path

from dragoman import Translator
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.significance import compare_systems


def main(reference_project: Path, darija_project: Path) -> None:
    reference_result, darija_result = (
        EvaluationResult.load(project / "data/scores/transformer")
        for project in (reference_project, darija_project)
    )
    by_source = {sentence["source"].lower(): sentence for sentence in darija_result.sentences}
    reference_sentences = [
        sentence for sentence in reference_result.sentences if sentence["source"] in by_source
    ]
    darija_sentences = [by_source[sentence["source"]] for sentence in reference_sentences]
    translator = Translator.load(darija_project / "data/models/transformer")
    default_tag_hypotheses = translator.translate(
        sentence["source"] for sentence in darija_sentences
    )
    systems = {
        "darija-transformer": [sentence["output"] for sentence in reference_sentences],
        "darija": [sentence["output"].lower() for sentence in darija_sentences],
        "darija, always Arabizi": [hypothesis.lower() for hypothesis in default_tag_hypotheses],
    }
    references = [sentence["references"] for sentence in reference_sentences]
    print(f"{len(references)} sentences")
    for name, estimates in compare_systems(
        systems, references, reference_result.tokenize
    ).estimates.items():
        scores = (f"{metric} {value} (p = {value.p_value})" for metric, value in estimates.items())
        print(name, *scores, sep="; ")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
