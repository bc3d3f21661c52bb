"""The schema of a whole `params.yaml`, with the constraints between its sections."""

from copy import deepcopy
from typing import Any

from dragoman.corpus.config import CorpusConfig
from dragoman.corpus.filters import FilterConfig
from dragoman.corpus.split import SplitConfig
from dragoman.evaluation.scores import ScoreConfig
from dragoman.migrations.params import migrate_params
from dragoman.models.architecture import Architecture, find_architecture, parse_architecture
from dragoman.runtime.config import Config
from dragoman.runtime.devices import select_device
from dragoman.runtime.errors import DragomanError
from dragoman.text.normalization import Normalizer
from dragoman.text.tokenizer import TokenizerConfig
from dragoman.training.distributed import MachineConfig
from dragoman.training.loop import TrainConfig
from dragoman.training.optimizers import OptimizerConfig
from dragoman.translation.held_out import DecodeConfig


class PipelineConfig(Config):
    format_version: int
    recipe: str | None
    start_from: str | None
    corpus: CorpusConfig
    normalise: Normalizer
    clean: FilterConfig
    split: SplitConfig
    bpe: TokenizerConfig
    models: dict[str, bool]
    architectures: dict[str, Architecture]  # the section of each key of `models`
    train: TrainConfig
    optimiser: OptimizerConfig
    machine: MachineConfig
    decode: DecodeConfig
    score: ScoreConfig


def validate_params(values: Any) -> PipelineConfig:
    """Validate a parsed `params.yaml` of any format version, without modifying `values`."""
    values = migrate_params(deepcopy(values), "params.yaml")
    if isinstance(models := values.get("models"), dict):
        architectures = {
            name: parse_architecture(str(name), values.get(name))
            for name, is_enabled in models.items()
            if is_enabled or find_architecture(str(name))  # a disabled one's module may be deleted
        }
        values = {key: value for key, value in values.items() if key not in models}
        values["architectures"] = architectures
    config = PipelineConfig.parse(values, "")
    if not any(config.models.values()):
        raise DragomanError("models: at least one must be true")
    for key in ("split_tokens", "backwards"):
        if (value := getattr(config.train, key)) and config.bpe.kind == "words":
            raise DragomanError(f"train.{key}: must be 0 with bpe.kind=words, not {value}")
    has_test_file = any(part.use == "test" for part in config.corpus.parts)
    if config.decode.set == "test" and not (config.split.test or has_test_file):
        raise DragomanError("decode.set: there is no test set, since split.test is 0")
    try:
        select_device(config.machine.device, config.machine.processes - 1)
    except DragomanError as error:
        raise DragomanError(f"machine.device: {error}") from None
    return config
