"""The `train-MODEL` stage of a statistical architecture, which is estimated from the text."""

import time

import pandas as pd

from dragoman.corpus.config import HELD_OUT_SETS
from dragoman.corpus.monolingual import read_monolingual_text
from dragoman.corpus.sentence_hashes import SentenceHashes
from dragoman.models.architecture import (
    StatisticalArchitecture,
    TextCorpus,
    TextPair,
    parse_architecture,
)
from dragoman.models.model_directory import TOKENIZER_DIRECTORY, ModelDirectory, PreprocessingConfig
from dragoman.models.storage import get_vocabulary_sizes, save_model
from dragoman.pipeline.model_stages import list_model_outputs
from dragoman.pipeline.runner import (
    HASHES_DIRECTORY,
    MODELS_DIRECTORY,
    MONOLINGUAL_DIRECTORY,
    SPLIT_DIRECTORY,
    TOKENS_DIRECTORY,
    get_param,
    run_stage,
)
from dragoman.pipeline.train import record_trained_model
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_json
from dragoman.text.normalization import Normalizer
from dragoman.text.token_arrays import INITIAL_MODEL_DIRECTORY
from dragoman.text.tokenizer import Tokenizer


def run_fit_stage(model_name: str) -> None:
    run_stage(lambda: _fit_model(model_name), list_model_outputs("train", model_name))


def _fit_model(model_name: str) -> None:
    params = get_param(model_name)
    architecture = parse_architecture(model_name, params)
    if not isinstance(architecture, StatisticalArchitecture):
        raise DragomanError(f"dvc.yaml: the neural model {model_name} needs stages.train")
    parent_path = TOKENS_DIRECTORY / INITIAL_MODEL_DIRECTORY
    if parent_path.exists() and ModelDirectory.open(parent_path).config.architecture == model_name:
        raise DragomanError(
            f"start_from: {model_name} cannot be fine-tuned; add its corpus to corpus.parts instead"
        )
    preprocessing = PreprocessingConfig.parse(read_json(TOKENS_DIRECTORY / "text.json"), "text")
    sets = {
        name: pd.read_parquet(SPLIT_DIRECTORY / f"{name}.parquet", columns=list(TextPair._fields))
        for name in ("train", *HELD_OUT_SETS)
    }
    monolingual, monolingual_hashes = read_monolingual_text(
        sorted(MONOLINGUAL_DIRECTORY.glob("*/*")),
        Normalizer.parse(preprocessing.normalise, "normalise"),
        pd.concat([sets[name] for name in HELD_OUT_SETS]),
    )
    if monolingual:
        print(f"{model_name}: {len(monolingual):,} distinct monolingual lines are not held out")
    train, validation = (
        list(map(TextPair._make, sets[name].to_numpy().tolist()))
        for name in ("train", "validation")
    )

    start_time = time.monotonic()
    weights = architecture.fit(TextCorpus(train, validation, monolingual))
    seconds = time.monotonic() - start_time
    print(f"{model_name}: trained on {len(train):,} pairs in {seconds:.0f} s")
    tokenizer_directory = TOKENS_DIRECTORY / TOKENIZER_DIRECTORY
    save_model(
        MODELS_DIRECTORY / model_name,
        weights,
        model_name,
        params,
        get_vocabulary_sizes(Tokenizer.load(tokenizer_directory)),
        tokenizer_directory,
        preprocessing,
    )
    record_trained_model(model_name, [], TOKENS_DIRECTORY, train_seconds=seconds)
    for path in (HASHES_DIRECTORY / model_name).iterdir():
        (SentenceHashes.load(path) | monolingual_hashes).save(path)
