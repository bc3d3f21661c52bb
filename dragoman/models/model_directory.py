"""The layout, configuration and integrity checks of a model directory. Does not import torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from dragoman.migrations.chain import FORMAT_VERSION, Migration, migrate
from dragoman.migrations.model_directory import CONFIG_MIGRATIONS
from dragoman.runtime.config import Config
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_json_hash, compute_sha256, read_json, write_json

CONFIG_FILENAME = "config.json"
WEIGHTS_FILENAME = "model.safetensors"
CARD_FILENAME = "README.md"
SCORES_FILENAME = "scores.json"  # optional: the card's scores and languages, for programs
TOKENIZER_DIRECTORY = "tokenizer"
INFERENCE_DIRECTORY = "inference"  # optional: the scored search config and the export
DERIVED_SETTINGS = ("license", "network")  # from a pretrained base model, not from params.yaml
ADAPTER_SETTINGS = ("rank", "scale")  # a saved model has no adapters


class PreprocessingConfig(Config):
    """The properties of the training text that inference depends on."""

    normalise: dict[str, Any]
    tags: list[str]  # in descending frequency; "" stands for untagged pairs
    longest_source: PositiveInt  # the maximum source length, in tokens
    length_ratio: PositiveFloat  # target tokens per source token

    def get_max_output_length(self, source_length: int) -> int:
        return round(2 * self.length_ratio * source_length) + 10

    @property
    def max_position_count(self) -> int:
        """An upper bound on the length of a source or hypothesis during inference."""
        max_source_length = self.longest_source + 10
        return max(max_source_length, self.get_max_output_length(max_source_length))


class ModelConfig(Config):
    """The contents of config.json."""

    architecture: str
    settings: dict[str, Any]  # the architecture's section of params.yaml
    vocabulary_sizes: list[PositiveInt]
    special_ids: dict[Literal["pad", "bos", "eos", "unk"], NonNegativeInt]
    text: PreprocessingConfig
    checksums: dict[str, str]  # SHA-256 by relative path
    probe_outputs: list[float] | None  # see verification.py; None if saved in format 1


@dataclass(frozen=True)
class ModelDirectory:
    path: Path
    config: ModelConfig

    @classmethod
    def open(cls, path: Path) -> Self:
        """Load and migrate config.json, and verify the checksums of the files that it lists."""
        config_path = path / CONFIG_FILENAME
        if not config_path.is_file():
            raise DragomanError(f"{path} is not a model directory: it has no {CONFIG_FILENAME}")
        if not config_path.stat().st_size:
            raise DragomanError(f"{path} contains no model: is it disabled under `models`?")
        values = load_versioned_json(config_path, CONFIG_MIGRATIONS)
        config = ModelConfig.parse(values, f"{config_path} is corrupt: config")
        if WEIGHTS_FILENAME not in config.checksums:
            raise DragomanError(f"{config_path} is corrupt: {WEIGHTS_FILENAME} has no checksum")
        verify_checksums(path, config.checksums)
        return cls(path, config)

    def read_scores(self) -> dict[str, Any]:
        """Return the content of scores.json, which is empty if the model has not been scored."""
        path = self.path / SCORES_FILENAME
        try:
            return dict(read_json(path)) if path.exists() else {}
        except (ValueError, TypeError):
            raise DragomanError(f"{path} is corrupt: it is not a JSON object") from None

    @property
    def architecture_config(self) -> dict[str, Any]:
        """The settings that fine-tuning cannot change."""
        return {
            key: value
            for key, value in self.config.settings.items()
            if "dropout" not in key and key not in DERIVED_SETTINGS + ADAPTER_SETTINGS
        }

    @property
    def derived_settings(self) -> dict[str, Any]:
        return {
            key: value for key, value in self.config.settings.items() if key in DERIVED_SETTINGS
        }

    @property
    def is_pretrained(self) -> bool:
        return bool(self.derived_settings)

    @property
    def weights_checksum(self) -> str:
        return self.config.checksums[WEIGHTS_FILENAME]


def validate_compatible_config(
    section: str, values: dict[str, Any], initial_model_values: dict[str, Any]
) -> None:
    """Raise if the params section `values` differs from the config of the fine-tuned model."""
    for key, expected in initial_model_values.items():
        if values[key] != expected:
            raise DragomanError(
                f"{section}.{key}: the model in start_from needs {json.dumps(expected)}"
            )


def save_versioned_json(path: Path, config: Config) -> None:
    """Write `config` with the format version and a checksum of its own contents."""
    values = {"format_version": FORMAT_VERSION, **config.model_dump()}
    write_json(path, values | {"checksum": compute_json_hash(values)})


def load_versioned_json(path: Path, migrations: Mapping[int, Migration]) -> dict[str, Any]:
    """Verify and migrate a file of `save_versioned_json`, and return the config's values."""
    try:
        values = dict(read_json(path))
    except (ValueError, TypeError):
        raise DragomanError(f"{path} is corrupt: it is not a JSON object") from None
    checksum = values.pop("checksum", None)
    is_unchecked = checksum is None and values.get("format_version", 1) == 1
    is_intact = is_unchecked or checksum == compute_json_hash(values)
    migrate(values, migrations, str(path))  # first, since a newer format may hash differently
    if not is_intact:
        raise DragomanError(f"{path} is corrupt or was edited: its checksum does not match")
    del values["format_version"]
    return values


def verify_checksums(directory: Path, checksums: dict[str, str]) -> None:
    for name, checksum in checksums.items():
        if not (directory / name).is_file():
            raise DragomanError(f"{directory / name} is missing; copy the whole model directory")
        if compute_sha256(directory / name) != checksum:
            raise DragomanError(
                f"{directory / name} is corrupt or comes from another training run: "
                "its checksum does not match"
            )
