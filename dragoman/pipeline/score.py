"""The `score` stage: score one model's translations, write its card and log its MLflow run."""

from pathlib import Path
from typing import Any

import pandas as pd

from dragoman.evaluation.model_card import render_model_card
from dragoman.evaluation.results import EvaluationResult
from dragoman.models.model_directory import CARD_FILENAME, SCORES_FILENAME, ModelDirectory
from dragoman.pipeline.model_stages import list_model_outputs
from dragoman.pipeline.run_metadata import read_run_metadata
from dragoman.pipeline.runner import (
    CLEAN_DIRECTORY,
    METRICS_DIRECTORY,
    MODELS_DIRECTORY,
    PROJECT_DIRECTORY,
    SCORES_DIRECTORY,
    SPLIT_DIRECTORY,
    TRANSLATIONS_DIRECTORY,
    get_param,
    run_stage,
)
from dragoman.pipeline.training_text import iter_training_batches
from dragoman.runtime.files import compute_sha256, read_json, write_json, write_text
from dragoman.tracking.runs import log_run, suppress_mlflow_errors

# Stored with the scores, together with `decode` and the model's own section.
RECORDED_PARAM_SECTIONS = (
    *("recipe", "start_from", "corpus", "normalise", "clean", "split", "bpe"),
    *("train", "optimiser", "machine"),
)
SCORES_TEMPLATE = "BLEU {bleu}, chrF {chrf}, chrF++ {chrf_pp}, length ratio {length_ratio}"


def run_score_stage(model_name: str) -> None:
    run_stage(lambda: _score_model(model_name), list_model_outputs("score", model_name))


def _score_model(model_name: str) -> None:
    output_directory = SCORES_DIRECTORY / model_name
    model = ModelDirectory.open(MODELS_DIRECTORY / model_name)
    split_hashes = {
        name: compute_sha256(SPLIT_DIRECTORY / f"{name}.parquet")
        for name in ("train", "validation", "test")
    }
    translations = read_json(TRANSLATIONS_DIRECTORY / model_name / "translations.json")
    params = {section: get_param(section) for section in RECORDED_PARAM_SECTIONS}
    params |= {"decode": translations["params"], model_name: get_param(model_name)}
    params["score"] = {"tokenize": get_param("score.tokenize")}  # baselines affect only the report
    result = EvaluationResult.from_translations(
        model_name,
        translations,
        curve=_read_curve(METRICS_DIRECTORY / "curves" / f"{model_name}.csv"),
        params=params,
        hashes=split_hashes | {"weights": model.weights_checksum},
        training_sources=iter_training_batches("source"),
    )
    result.save(output_directory)
    write_json(METRICS_DIRECTORY / f"{model_name}.json", result.metrics)
    languages = read_json(CLEAN_DIRECTORY / "summary.json")["languages"]
    write_json(
        model.path / SCORES_FILENAME,
        {"title": result.title, "languages": languages} | result.metrics,
    )
    card = render_model_card(
        result,
        model.config,
        train_pair_count=read_json(METRICS_DIRECTORY / "data.json")["split"]["train"]["pairs"],
        languages=languages,
    )
    write_text(model.path / CARD_FILENAME, card)
    for set_name in result.get_sets():
        scores = SCORES_TEMPLATE.format(**result.get_set_metrics(set_name))
        print(f"{model_name}, {set_name}: {scores}")

    metadata = read_run_metadata(model.path)
    timings = {key: value for key, value in metadata.items() if key.endswith("seconds")}
    with suppress_mlflow_errors():
        log_run(PROJECT_DIRECTORY, output_directory, model.path, timings)


def _read_curve(path: Path) -> list[Any]:
    """A system that is not trained by gradient descent has an empty file."""
    return pd.read_csv(path).to_dict("records") if path.read_bytes().strip() else []
