"""Loading a model directory's architecture and verifying it. Does not import torch.

A model directory contains no code. To detect code that computes another function than the code
that trained the weights, config.json stores the model's outputs for a fixed probe input, and
loading recomputes them. Unlike a hash of the source, this check survives refactoring.
"""

import numpy as np
import safetensors.numpy

from dragoman.models.architecture import Architecture, StatisticalArchitecture, parse_architecture
from dragoman.models.engine import Engine, SearchBatch
from dragoman.models.model_directory import (
    CONFIG_FILENAME,
    TOKENIZER_DIRECTORY,
    WEIGHTS_FILENAME,
    ModelConfig,
    ModelDirectory,
)
from dragoman.runtime.errors import DragomanError
from dragoman.text.tokenizer import Tokenizer

# Stored models depend on the probe input: changing it requires a new format version.
PROBE_SENTENCE_COUNT, PROBE_LENGTH = 2, 8
PROBE_TOLERANCE = 2e-3  # absolute, in log-probability; float32 rounding is far smaller
CODE_MISMATCH_ADVICE = (
    "if it was trained with edited model code, run `python -m dragoman translate` in the project "
    "that contains that code, or retrain it"
)


def load_architecture(directory: ModelDirectory) -> Architecture:
    config = directory.config
    try:
        architecture = parse_architecture(config.architecture, config.settings)
    except DragomanError as error:
        raise build_code_mismatch_error(directory, str(error)) from None
    if architecture.special_ids._asdict() != config.special_ids:
        raise build_code_mismatch_error(directory, "the special token ids differ")
    return architecture


def load_statistical_engine(directory: ModelDirectory) -> Engine | None:
    """Return the search of the model in `directory`, or None if that is a neural model."""
    architecture = load_architecture(directory)
    if not isinstance(architecture, StatisticalArchitecture):
        return None
    engine = architecture.build_engine(
        safetensors.numpy.load_file(directory.path / WEIGHTS_FILENAME),
        Tokenizer.load(directory.path / TOKENIZER_DIRECTORY),
    )
    if directory.config.probe_outputs is not None:
        verify_probe_outputs(directory, probe_statistical_engine(directory.config, engine))
    return engine


def probe_statistical_engine(config: ModelConfig, engine: Engine) -> list[float]:
    """Return the score and token ids of each probe source's best hypothesis."""
    sources = build_probe_sentences(config, config.vocabulary_sizes[0])
    results = engine.search([SearchBatch(sources, 2 * PROBE_LENGTH)], 1, 1.0, 1)
    return round_probe_outputs(
        [value for hypotheses in results for value in (hypotheses[0].score, *hypotheses[0].tokens)]
    )


def build_probe_sentences(config: ModelConfig, vocabulary_size: int) -> list[list[int]]:
    """Return sentences whose ids are evenly spaced from UNK to the end of the vocabulary."""
    first_id, count = config.special_ids["unk"], PROBE_SENTENCE_COUNT * PROBE_LENGTH
    ids = [first_id + index * (vocabulary_size - first_id) // count for index in range(count)]
    return [
        [*ids[offset::PROBE_SENTENCE_COUNT], config.special_ids["eos"]]
        for offset in range(PROBE_SENTENCE_COUNT)
    ]


def round_probe_outputs(outputs: list[float]) -> list[float]:
    return [round(float(value), 4) for value in np.nan_to_num(outputs)]  # JSON has no infinity


def verify_probe_outputs(directory: ModelDirectory, actual: list[float]) -> None:
    expected = directory.config.probe_outputs or []
    if len(actual) != len(expected) or not np.allclose(actual, expected, atol=PROBE_TOLERANCE):
        reason = f"its outputs differ from probe_outputs in {CONFIG_FILENAME}"
        raise build_code_mismatch_error(directory, reason)


def build_code_mismatch_error(directory: ModelDirectory, reason: str) -> DragomanError:
    return DragomanError(
        f"{directory.path} does not match this {directory.config.architecture} code: {reason}; "
        f"{CODE_MISMATCH_ADVICE}"
    )
