"""`init --start-from` with a Hugging Face model: locating it, its settings and its cost."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

from dragoman.models.pretrained import PretrainedConfig
from dragoman.models.pretrained.base_model import count_parameters, import_transformers
from dragoman.models.pretrained.conversion import convert_base_model
from dragoman.pipeline.base_files import (
    download_base_config,
    download_base_model,
    is_base_directory,
    list_base_files,
)
from dragoman.pipeline.config import PipelineConfig
from dragoman.project.recipes import Overrides, load_default_params
from dragoman.project.sizing import CorpusSize, get_size_overrides
from dragoman.project.timing import RunEstimate, estimate_run, measure_step_times
from dragoman.runtime.errors import DragomanError
from dragoman.text.token_arrays import INITIAL_MODEL_DIRECTORY, TokenPairs
from dragoman.training.batches import sample_epoch_batches
from dragoman.training.prepare_data import encode_corpus

MODEL_NAME = "pretrained"
HUB_NAME_PATTERN = re.compile(r"(\w[\w.-]*/\w[\w.-]*)", re.ASCII)
# The peak is in the export: the float32 weights, CTranslate2's copy and their conversion.
BYTES_PER_PARAMETER, PROCESS_BYTES = 4 * 3, 1.5e9
BATCH_TOKENS = 600
# A corpus of up to `MAX_EPOCHS_PAIR_COUNT` pairs gets `MAX_EPOCHS`, and a larger one fewer.
MAX_EPOCHS, MAX_EPOCHS_PAIR_COUNT, EPOCH_EXPONENT = 3, 10_000, 0.3

SAMPLE_PAIR_COUNT, WARMUP_STEP_COUNT = 2000, 1
# In units of the time that training on one pair takes.
SENTENCE_COST = 1.0  # translating a held-out sentence, which happens before and after fine-tuning
MODEL_COST = 3000.0  # conversion, export, the text profile and the robustness sample


@dataclass(frozen=True)
class BaseModel:
    name: str  # `pretrained.base`
    revision: str | None  # None for a local directory
    directory: Path

    def get_overrides(self, languages: list[str | None]) -> Overrides:
        values = {"base": self.name, "revision": self.revision}
        values |= dict(zip(("source_language", "target_language"), languages, strict=True))
        return {f"{MODEL_NAME}.{key}": value for key, value in values.items()}

    def list_local_files(self) -> dict[str, Path]:
        """Return the files that the project needs a copy of, by path in `corpus.folder`."""
        paths = [] if self.revision else list_base_files(self.directory)
        return {f"{self.name}/{path.name}": path for path in paths}


def find_base_model(start_from: Path) -> BaseModel | None:
    """Return the Hugging Face model that `start_from` names, downloaded; None for another path."""
    if is_base_directory(start_from):
        _validate_memory(start_from, start_from)
        return BaseModel(start_from.resolve().name, None, start_from)
    name = start_from.as_posix()
    # Below an existing directory, it is a mistyped path.
    if not HUB_NAME_PATTERN.fullmatch(name) or start_from.parent.exists():
        return None
    import_transformers()
    config_directory, revision = download_base_config(name)
    _validate_memory(config_directory, start_from)
    return BaseModel(name, revision, download_base_model(name, revision))


def get_adaptation_overrides(size: CorpusSize) -> Overrides:
    """Enable the pretrained model, and `smt` where it may win."""
    has_smt = get_size_overrides(size, fine_tuning=False)["models.smt"]
    enabled_names = (MODEL_NAME, "smt") if has_smt else (MODEL_NAME,)
    epochs = MAX_EPOCHS * min(1, MAX_EPOCHS_PAIR_COUNT / size.pair_count) ** EPOCH_EXPONENT
    return {
        **{f"models.{name}": name in enabled_names for name in load_default_params()["models"]},
        "train.epochs": max(1, round(epochs)),
        "train.batch_size": BATCH_TOKENS,
    }


def estimate_adaptation_run(
    params: PipelineConfig,
    pairs: pd.DataFrame,
    held_out_pairs: dict[str, pd.DataFrame],
    base: BaseModel,
    step_count: int,
) -> RunEstimate:
    """Like `estimate_run`. It converts the model, so it also finds any error in its settings."""
    config = params.architectures[MODEL_NAME]
    assert isinstance(config, PretrainedConfig)
    sample = pairs.sample(min(len(pairs), SAMPLE_PAIR_COUNT), random_state=0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        model_path = directory / INITIAL_MODEL_DIRECTORY
        print(
            convert_base_model(
                base.directory, MODEL_NAME, config, sample, params.normalise, model_path
            )
        )
        encode_corpus(sample, sample[:1], params.normalise, directory)
        batches = sample_epoch_batches(
            TokenPairs.load(directory / "train"),
            *(params.train.batch_size, params.train.batch_unit, (0,)),
        )
        times = measure_step_times(params, MODEL_NAME, directory, WARMUP_STEP_COUNT + step_count)
    pair_seconds = (times[-1] - times[-1 - step_count]) / step_count * len(batches) / len(sample)

    train_count, held_out_count = float(len(pairs)), 0.0
    for name in ("validation", "test"):
        if name in held_out_pairs:
            count = held_out_pairs[name]["source"].nunique()
        else:
            count = getattr(params.split, name) * len(pairs)
            count = min(count, params.split.max_held_out or count)
            train_count -= count
        held_out_count += min(count, params.decode.max_sentences or count)
    other_models = params.model_copy(update={"models": params.models | {MODEL_NAME: False}})
    others = estimate_run(other_models, pairs, held_out_pairs, None, step_count)
    return RunEstimate(
        others.fixed_seconds + pair_seconds * (MODEL_COST + 2 * SENTENCE_COST * held_out_count),
        others.epoch_seconds + pair_seconds * train_count,
    )


def _validate_memory(config_directory: Path, name: Path) -> None:
    parameter_count = count_parameters(config_directory)
    required = BYTES_PER_PARAMETER * parameter_count + PROCESS_BYTES
    if required > (installed := psutil.virtual_memory().total):
        raise DragomanError(
            f"{name} has {parameter_count / 1e6:,.0f} million parameters and needs about "
            f"{required / 1e9:,.0f} GB of memory, but this machine has {installed / 1e9:,.0f} GB; "
            "choose a smaller model"
        )
