"""A project's results as DataFrames, for notebooks and scripts."""

import os
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import pandas as pd

from dragoman.evaluation.results import RESULTS_FILENAME, EvaluationResult
from dragoman.runtime.errors import DragomanError

SCORE_COLUMNS = ["bleu", "chrf", "chrf_pp", "length_ratio", "exact_match", "sentences"]
CURVE_COLUMNS = ["model", "epoch", "step", "train_loss", "validation_loss", "validation_accuracy"]
REPORT_HEIGHT_PIXELS = 800


@dataclass(frozen=True)
class ProjectResults:
    """A notebook displays this as the project's report."""

    scores: pd.DataFrame  # one row for each model and held-out set
    curves: pd.DataFrame = field(repr=False)  # one row for each model and epoch
    examples: pd.DataFrame = field(repr=False)  # one row for each model and scored sentence
    report_path: Path

    def _repr_html_(self) -> str:
        if not self.report_path.exists():
            return self.scores.to_html(index=False)
        # The frame isolates the report's styles from the notebook's.
        page = escape(self.report_path.read_text(encoding="utf-8"))
        size = f'width="100%" height="{REPORT_HEIGHT_PIXELS}"'
        return f'<iframe title="Report" sandbox {size} style="border:0" srcdoc="{page}"></iframe>'


def load_results(project: str | os.PathLike[str] = ".") -> ProjectResults:
    """Load the results of the last `dvc repro` or `dvc exp run` in the workspace of `project`."""
    data_directory = Path(project) / "data"
    paths = sorted(data_directory.glob(f"scores/*/{RESULTS_FILENAME}"))
    if not paths:
        raise DragomanError(f"{project} has no scores; run `dvc repro` or `dvc pull` in it")
    scores, curves, examples = [], [], []
    for result in (EvaluationResult.load(path.parent) for path in paths):
        label, metrics = {"model": result.model}, result.metrics
        metrics_by_set = {"validation": metrics["validation"]} if "validation" in metrics else {}
        metrics_by_set |= metrics.get("test_sets") or {metrics["set"]: metrics}
        scores += [values | label | {"set": name} for name, values in metrics_by_set.items()]
        curves += [label | point for point in result.curve]
        examples += [label | sentence for sentence in result.sentences]
    return ProjectResults(
        pd.DataFrame(scores, columns=["model", "set", *SCORE_COLUMNS]),
        pd.DataFrame(curves, columns=CURVE_COLUMNS),
        pd.DataFrame(examples),
        data_directory / "report" / "index.html",
    )
