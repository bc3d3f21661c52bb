"""Training from a directory of token ids to a model directory, without DVC or MLflow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dragoman.models.adapted import AdaptedArchitecture
from dragoman.models.architecture import parse_architecture
from dragoman.models.interface import Model, NeuralArchitecture
from dragoman.models.model_directory import (
    TOKENIZER_DIRECTORY,
    ModelDirectory,
    PreprocessingConfig,
    validate_compatible_config,
)
from dragoman.models.storage import get_vocabulary_sizes, load_model, save_model
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_checksums, compute_json_hash, read_json
from dragoman.text.token_arrays import INITIAL_MODEL_DIRECTORY, TokenPairs
from dragoman.text.tokenizer import Tokenizer
from dragoman.training.augmentation import Augmentation
from dragoman.training.config import TrainConfig
from dragoman.training.distributed import DistributedContext
from dragoman.training.initialization import initialize_from_corpus
from dragoman.training.loop import Callback, Trainer, TrainState
from dragoman.training.optimizers import OptimizerConfig

# Float32 weights, gradients, two optimizer moments, the best weights and a checkpoint.
BYTES_PER_PARAMETER = 4 * 6


@dataclass(frozen=True)
class TrainingJob:
    architecture_name: str
    architecture_params: dict[str, Any]
    config: TrainConfig
    optimizer_config: OptimizerConfig
    token_directory: Path  # written by `prepare_data`

    def compute_checkpoint_key(self, context: DistributedContext, code_fingerprint: str) -> str:
        """Hash everything that determines the weights, so that no other run resumes this one."""
        configs = [self.config.model_dump(), self.optimizer_config.model_dump()]
        architecture = [self.architecture_name, self.architecture_params]
        data = compute_checksums(self.token_directory)
        numerics = context.describe_numerics()
        return compute_json_hash([code_fingerprint, architecture, configs, data, numerics])[:32]

    def run(
        self,
        context: DistributedContext,
        checkpoint_path: Path,
        output_directory: Path,
        callbacks: list[Callback],
    ) -> TrainState:
        initial_model = self._open_initial_model()
        derived_settings = initial_model.derived_settings if initial_model else {}
        settings = self.architecture_params | derived_settings
        architecture = parse_architecture(self.architecture_name, settings)
        if not isinstance(architecture, NeuralArchitecture):
            name = self.architecture_name
            raise DragomanError(f"dvc.yaml: the statistical model {name} needs stages.fit")
        tokenizer_directory = self.token_directory / TOKENIZER_DIRECTORY
        tokenizer = Tokenizer.load(tokenizer_directory)
        vocabulary_sizes = get_vocabulary_sizes(tokenizer)
        train_pairs = TokenPairs.load(self.token_directory / "train")
        validation_pairs = TokenPairs.load(self.token_directory / "validation")

        self._validate_memory(architecture, vocabulary_sizes, train_pairs, context)
        # A pretrained model is told its direction by a prefix, and was trained without BPE dropout.
        augmentation = Augmentation(0, 0, np.zeros((0, 2), np.int32))
        if not architecture.is_pretrained:
            merge_table = np.array(tokenizer.get_merge_table())
            augmentation = Augmentation(
                self.config.backwards, self.config.split_tokens, merge_table
            )
        try:
            model = self._initialize_model(
                architecture, vocabulary_sizes, initial_model, train_pairs
            )
            trainer = Trainer(
                model,
                architecture,
                augmentation,
                train_pairs,
                validation_pairs,
                self.config,
                self.optimizer_config,
                context,
            )
            state = trainer.run(checkpoint_path, callbacks)
        except (MemoryError, RuntimeError) as error:
            is_memory_error = isinstance(error, MemoryError | torch.OutOfMemoryError)
            if is_memory_error or "allocate" in str(error):
                raise _create_memory_error("an allocation failed") from None
            raise

        if context.local_rank == 0:
            model.cpu().load_state_dict(state.best_state_dict, strict=False)
            if isinstance(architecture, AdaptedArchitecture):
                architecture.merge_adapters(model)
            save_model(
                output_directory,
                model.state_dict(),
                self.architecture_name,
                settings,
                vocabulary_sizes,
                tokenizer_directory,
                PreprocessingConfig.parse(read_json(self.token_directory / "text.json"), "text"),
            )
        return state

    def _open_initial_model(self) -> ModelDirectory | None:
        path, name = self.token_directory / INITIAL_MODEL_DIRECTORY, self.architecture_name
        if not path.exists():
            return None
        initial_model = ModelDirectory.open(path)
        if initial_model.config.architecture != name:
            raise DragomanError(
                f"models.{name}: set it to false, since the model in start_from has the "
                f"architecture {initial_model.config.architecture}"
            )
        validate_compatible_config(
            name, self.architecture_params, initial_model.architecture_config
        )
        return initial_model

    def _initialize_model(
        self,
        architecture: NeuralArchitecture,
        vocabulary_sizes: list[int],
        initial_model: ModelDirectory | None,
        train_pairs: TokenPairs,
    ) -> Model:
        """Return a newly initialized model, or one with the weights of `initial_model`."""
        torch.manual_seed(self.config.seed)
        model = architecture.build(vocabulary_sizes)
        if initial_model:
            model.load_state_dict(load_model(initial_model, torch.device("cpu")).state_dict())
        elif architecture.has_corpus_initialization:
            initialize_from_corpus(model.embeddings, train_pairs)
        if isinstance(architecture, AdaptedArchitecture):
            architecture.add_adapters(model)
        return model

    def _validate_memory(
        self,
        architecture: NeuralArchitecture,
        vocabulary_sizes: list[int],
        train_pairs: TokenPairs,
        context: DistributedContext,
    ) -> None:
        """Check a lower bound: the training state, and each linear layer's input and output."""
        with torch.device("meta"):
            model = architecture.build(vocabulary_sizes)
        corpus_tokens, batch_tokens = len(train_pairs.target.ids), float(self.config.batch_size)
        if self.config.batch_unit == "sentences":
            batch_tokens *= corpus_tokens / len(train_pairs)
        microbatch_count = self.config.accumulate * context.world_size
        activation_count = (min(batch_tokens, corpus_tokens) / microbatch_count) * sum(
            module.in_features + module.out_features
            for module in model.modules()
            if isinstance(module, torch.nn.Linear)
        )
        parameter_count = sum(parameter.numel() for parameter in model.parameters())
        required = (4 if architecture.is_pretrained else BYTES_PER_PARAMETER) * parameter_count
        required += int(context.precision.itemsize * activation_count)
        if required > (available := context.get_memory_bytes()):
            raise _create_memory_error(
                f"{required / 2**30:,.0f} GiB required, {available / 2**30:,.0f} GiB installed"
            )


def _create_memory_error(detail: str) -> DragomanError:
    return DragomanError(
        f"training does not fit in memory ({detail}); raise train.accumulate, "
        "or choose a smaller model or train.batch_size"
    )
