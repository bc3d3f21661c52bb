"""The report, a self-contained HTML page, and its summary without corpus text."""

import base64
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
import pyarrow as pa

from dragoman.evaluation import robustness, significance
from dragoman.evaluation.baseline_config import BUILT_IN_BASELINES
from dragoman.evaluation.caveats import list_caveats
from dragoman.evaluation.conclusion import Conclusion, build_conclusion
from dragoman.evaluation.model_card import list_corpus_credits
from dragoman.evaluation.near_duplicates import MIN_WORD_COUNT
from dragoman.evaluation.plots import write_plots
from dragoman.evaluation.results import SIMILARITY_LABELS, EvaluationResult
from dragoman.evaluation.scored_sets import ExternalOutputs, ScoredSet, rank_results, score_sets
from dragoman.evaluation.word_accuracy import WordBucket, compute_word_accuracy, count_words
from dragoman.runtime.files import write_text

REPORT_FILENAME, SUMMARY_FILENAME = "index.html", "summary.html"
EXAMPLE_COUNT = 5
WIN_COUNT = 3  # for each system and set


class CorpusSummary(NamedTuple):
    """What the pipeline knows about the corpus, and `dragoman score` does not."""

    metrics: dict[str, Any]  # metrics/data.json
    warnings: Sequence[str] = ()
    suspect_pairs: dict[str, Any] | None = None
    target_word_counts: "pd.Series[int] | None" = None  # `count_words` of the training set


class Win(NamedTuple):
    sentence_index: int
    scores: dict[str, float]  # sentence chrF++, by system


def write_report(
    results: Sequence[EvaluationResult],
    corpus: CorpusSummary | None,
    output_directory: Path,
    external_outputs: ExternalOutputs | None = None,
    notes: Sequence[str] = (),
) -> tuple[list[ScoredSet], Conclusion]:
    """Write the report, the summary and the plots, for `results` on the same sentences."""
    systems = rank_results(results, external_outputs or {})
    best = next(iter(systems.values()))
    scored_sets = score_sets(systems, external_outputs or {})
    conclusion = build_conclusion(list(systems), scored_sets)
    caveats = (text for result in systems.values() for text in list_caveats(result))
    word_counts = corpus.target_word_counts if corpus else None

    output_directory.mkdir(parents=True, exist_ok=True)
    plot_paths = write_plots(
        {name: result.get_column("score") for name, result in systems.items()},
        {name: result.curve for name, result in systems.items()},
        output_directory,
    )
    context = {
        "systems": systems,
        "best": best,
        "scored_sets": scored_sets,
        "conclusion": conclusion,
        "caveats": list(dict.fromkeys([*notes, *caveats])),
        "corpus": corpus,
        "credits": list_corpus_credits(best.params) if corpus else [],
        "has_training_counts": word_counts is not None,
        "word_accuracy": {entry.name: _score_words(entry, word_counts) for entry in scored_sets},
        "wins": {entry.name: select_wins(entry) for entry in scored_sets},
        "examples": _select_examples(list(systems.values())),
        "plots": {path.stem: base64.b64encode(path.read_bytes()).decode() for path in plot_paths},
    }
    template = _load_template()
    for filename, show_corpus_text in ((REPORT_FILENAME, True), (SUMMARY_FILENAME, False)):
        page = template.render(context, show_corpus_text=show_corpus_text)
        write_text(output_directory / filename, page)
    return scored_sets, conclusion


def select_wins(scored_set: ScoredSet) -> dict[str, list[Win]]:
    """Return the sentences on which each system's chrF++ exceeds all others' by most."""
    names, scores = list(scored_set.hypotheses), scored_set.compute_sentence_scores()
    wins = {}
    for system_index, name in enumerate(names):
        if name != BUILT_IN_BASELINES["copy"]:
            margins = scores[system_index] - np.delete(scores, system_index, axis=0).max(axis=0)
            wins[name] = [
                Win(index, dict(zip(names, scores[:, index].tolist(), strict=True)))
                for index in np.argsort(-margins, kind="stable")[:WIN_COUNT].tolist()
                if margins[index] > 0
            ]
    return wins


def _score_words(scored_set: ScoredSet, word_counts: "pd.Series[int] | None") -> list[WordBucket]:
    references = [sentence["references"][0] for sentence in scored_set.sentences]
    if word_counts is None:
        word_counts = count_words([pa.array(references, pa.string())])
    return compute_word_accuracy(scored_set.hypotheses, references, word_counts)


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text_direction": _detect_text_direction,
        "thousands": "{:,}".format,
        "percent": lambda fraction: "–" if fraction is None else f"{fraction:.1%}",
    }
    constants = {
        "BUILT_IN_BASELINES": BUILT_IN_BASELINES,
        "MIN_WORD_COUNT": MIN_WORD_COUNT,
        "SIMILARITY_LABELS": SIMILARITY_LABELS,
        "robustness": robustness,
        "significance": significance,
    }
    return environment.get_template("report.html", globals=constants)


def _detect_text_direction(text: str) -> str:
    """Use the majority of the letters; `dir=auto` uses the first, which may be in a Latin name."""
    counts = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if counts["R"] + counts["AL"] > counts["L"] else "ltr"


def _select_examples(results: Sequence[EvaluationResult]) -> dict[str, list[int]]:
    """Rank sentence indices by the systems' mean score, and break ties by source length."""
    scores = np.mean([result.get_column("score") for result in results], axis=0)
    lengths = np.array([len(source) for source in results[0].get_column("source")])
    rankings = {
        "Random": np.random.default_rng(0).permutation(len(scores)),
        "Best": np.lexsort((-lengths, -scores)),
        "Worst": np.lexsort((abs(lengths - np.median(lengths)), scores)),
    }
    return {heading: indices[:EXAMPLE_COUNT].tolist() for heading, indices in rankings.items()}
