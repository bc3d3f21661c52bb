"""Saving and loading models, without pickle."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from numpy.typing import NDArray

from dragoman.models.architecture import parse_architecture
from dragoman.models.interface import Model, NeuralArchitecture, PackedBatch
from dragoman.models.model_directory import (
    CONFIG_FILENAME,
    TOKENIZER_DIRECTORY,
    WEIGHTS_FILENAME,
    ModelConfig,
    ModelDirectory,
    PreprocessingConfig,
    save_versioned_json,
)
from dragoman.models.verification import (
    build_code_mismatch_error,
    build_probe_sentences,
    load_architecture,
    load_statistical_engine,
    probe_statistical_engine,
    round_probe_outputs,
    verify_probe_outputs,
)
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_checksums, compute_sha256, open_atomic
from dragoman.text.tokenizer import Tokenizer

CPU = torch.device("cpu")


def get_vocabulary_sizes(tokenizer: Tokenizer) -> list[int]:
    sides = [tokenizer.source] if tokenizer.shared else [tokenizer.source, tokenizer.target]
    return [side.get_vocab_size() for side in sides]


def save_model(
    path: Path,
    weights: Mapping[str, torch.Tensor | NDArray[Any]],
    architecture: str,
    settings: dict[str, Any],
    vocabulary_sizes: Sequence[int],
    tokenizer: Path,
    text: PreprocessingConfig,
) -> None:
    """Write the model directory `path`. `tokenizer` is the directory of a saved tokenizer."""
    tensors = {
        name: value if isinstance(value, torch.Tensor) else torch.from_numpy(value.copy("C"))
        for name, value in weights.items()
    }
    with open_atomic(path / WEIGHTS_FILENAME) as file:
        file.write(safetensors.torch.save(tensors))
    # Copy file contents: a link into DVC's cache would break on another machine.
    shutil.copytree(
        tokenizer, path / TOKENIZER_DIRECTORY, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    checksums = {WEIGHTS_FILENAME: compute_sha256(path / WEIGHTS_FILENAME)} | {
        f"{TOKENIZER_DIRECTORY}/{name}": checksum
        for name, checksum in compute_checksums(tokenizer).items()
    }
    architecture_config = parse_architecture(architecture, settings)
    values = {
        "architecture": architecture,
        "settings": architecture_config.model_dump(),
        "vocabulary_sizes": list(vocabulary_sizes),
        "special_ids": architecture_config.special_ids._asdict(),
        "text": text,
        "checksums": checksums,
    }
    directory = ModelDirectory(path, ModelConfig.parse(values | {"probe_outputs": None}, "config"))
    if engine := load_statistical_engine(directory):
        probe_outputs = probe_statistical_engine(directory.config, engine)
    else:
        probe_outputs = _probe_neural_model(directory, load_model(directory, CPU))
    config = ModelConfig.parse(values | {"probe_outputs": probe_outputs}, "config")
    save_versioned_json(path / CONFIG_FILENAME, config)  # last: it marks the directory complete


def load_model(directory: ModelDirectory, device: torch.device) -> Model:
    """Return the neural model in `directory` on `device`, in evaluation mode."""
    architecture = load_architecture(directory)
    if not isinstance(architecture, NeuralArchitecture):
        raise DragomanError(f"{directory.path} does not contain a neural model")
    with torch.random.fork_rng(devices=[]):  # preserve the caller's RNG state
        model = architecture.build(directory.config.vocabulary_sizes).eval()
    try:
        model.load_state_dict(safetensors.torch.load_file(directory.path / WEIGHTS_FILENAME))
    except RuntimeError:
        reason = f"the names or shapes of the weights do not match {CONFIG_FILENAME}"
        raise build_code_mismatch_error(directory, reason) from None
    if directory.config.probe_outputs is not None:
        verify_probe_outputs(directory, _probe_neural_model(directory, model))
    return model.to(device)


@torch.inference_mode()
def _probe_neural_model(directory: ModelDirectory, model: Model) -> list[float]:
    """Return the log-probabilities of the probe targets, computed step by step as in search."""
    config = directory.config
    sources = build_probe_sentences(config, config.vocabulary_sizes[0])
    targets = torch.tensor(build_probe_sentences(config, config.vocabulary_sizes[-1]))
    previous_ids, log_probs = torch.full((len(targets),), config.special_ids["bos"]), []
    with torch.autocast("cpu", enabled=False):
        state = model.encode(PackedBatch.from_lists(sources, CPU))
        for target_ids in targets.T:
            hidden_states, state = model.decode_step(previous_ids, state)
            distribution = model.compute_logits(hidden_states).log_softmax(-1)
            log_probs += distribution.gather(1, target_ids[:, None]).flatten().tolist()
            previous_ids = target_ids
    return round_probe_outputs(log_probs)
