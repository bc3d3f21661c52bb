"""The `report` stage: compare the scored models and the baselines on one page."""

from dragoman.evaluation.hypothesis_files import validate_line_count
from dragoman.evaluation.report import REPORT_FILENAME, CorpusSummary, write_report
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.scored_sets import ExternalOutputs, build_baseline_metrics
from dragoman.evaluation.word_accuracy import count_words
from dragoman.pipeline.model_stages import BASE_OUTPUTS_PATH
from dragoman.pipeline.runner import (
    BASELINES_PATH,
    CLEAN_DIRECTORY,
    DATA_DIRECTORY,
    METRICS_DIRECTORY,
    PROJECT_DIRECTORY,
    SCORES_DIRECTORY,
    SPLIT_DIRECTORY,
    get_param,
    run_stage,
)
from dragoman.pipeline.training_text import iter_training_batches
from dragoman.runtime.files import read_json, write_json
from dragoman.text.normalization import Normalizer
from dragoman.tracking.runs import log_report, suppress_mlflow_errors

OUTPUT_DIRECTORY = DATA_DIRECTORY / "report"
BASELINE_METRICS_PATH = METRICS_DIRECTORY / "baselines.json"


def run_report_stage() -> None:
    run_stage(_build_report, [OUTPUT_DIRECTORY, BASELINE_METRICS_PATH])


def _build_report() -> None:
    directories = [
        SCORES_DIRECTORY / model for model, enabled in get_param("models").items() if enabled
    ]
    results = [EvaluationResult.load(directory) for directory in directories]
    external_outputs = _load_external_outputs(results[0])
    summary = read_json(CLEAN_DIRECTORY / "summary.json")
    corpus = CorpusSummary(
        read_json(METRICS_DIRECTORY / "data.json"),
        [*summary["warnings"], *read_json(SPLIT_DIRECTORY / "warnings.json")],
        summary.get("suspect_pairs"),
        count_words(iter_training_batches("target")),
    )
    scored_sets, conclusion = write_report(results, corpus, OUTPUT_DIRECTORY, external_outputs)
    write_json(BASELINE_METRICS_PATH, build_baseline_metrics(scored_sets, external_outputs))
    with suppress_mlflow_errors():
        log_report(PROJECT_DIRECTORY, directories, OUTPUT_DIRECTORY)
    for scored_set in scored_sets:
        rows = scored_set.comparison.format_rows(show_p_values=False)
        print(f"{scored_set.name}:", *rows, sep="\n  ")
    print(*conclusion.losses, f"{conclusion} See {OUTPUT_DIRECTORY / REPORT_FILENAME}", sep="\n")


def _load_external_outputs(result: EvaluationResult) -> ExternalOutputs:
    """Return the baselines on the sets that `result` has, normalized like the references."""
    normalizer = Normalizer.parse(result.params["normalise"], "normalise")
    outputs: dict[str, dict[str, list[str]]] = {}
    for baseline in [*read_json(BASE_OUTPUTS_PATH), *read_json(BASELINES_PATH)]:
        lines, set_name = baseline["lines"], baseline["set"]
        if set_name in result.row_counts:  # `decode.set: validation` scores no test set
            validate_line_count(lines, baseline["path"], result.row_counts[set_name], set_name)
            normalized = [normalizer(line, is_target=True) for line in lines]
            outputs.setdefault(baseline["name"], {})[set_name] = normalized
    return outputs
