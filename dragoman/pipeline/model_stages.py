"""The outputs of each model's stages, and the placeholders that a disabled model writes instead.

Imports neither torch nor pandas, so that the stages of a disabled model take little time.
"""

from pathlib import Path
from typing import Literal

from dragoman.models.model_directory import (
    CARD_FILENAME,
    CONFIG_FILENAME,
    INFERENCE_DIRECTORY,
    SCORES_FILENAME,
    TOKENIZER_DIRECTORY,
    WEIGHTS_FILENAME,
)
from dragoman.pipeline.runner import (
    DATA_DIRECTORY,
    HASHES_DIRECTORY,
    METRICS_DIRECTORY,
    MODELS_DIRECTORY,
    SCORES_DIRECTORY,
    TRANSLATIONS_DIRECTORY,
    get_param,
    run_stage,
    write_placeholder_outputs,
)
from dragoman.runtime.errors import DragomanError

CONVERTED_DIRECTORY = DATA_DIRECTORY / "converted"  # a pretrained model's token directory
BASE_OUTPUTS_PATH = DATA_DIRECTORY / "base-outputs" / "outputs.json"  # before fine-tuning

Step = Literal["convert", "train", "decode", "score"]


def list_model_outputs(step: Step, model_name: str) -> list[Path]:
    """Return the outputs that dvc.yaml declares for one stage of a model."""
    model_path = MODELS_DIRECTORY / model_name
    return {
        "convert": [CONVERTED_DIRECTORY, BASE_OUTPUTS_PATH],
        "train": [
            *(model_path / CONFIG_FILENAME, model_path / WEIGHTS_FILENAME),
            *(model_path / TOKENIZER_DIRECTORY, HASHES_DIRECTORY / model_name),
            METRICS_DIRECTORY / "curves" / f"{model_name}.csv",
        ],
        "decode": [model_path / INFERENCE_DIRECTORY, TRANSLATIONS_DIRECTORY / model_name],
        "score": [
            *(SCORES_DIRECTORY / model_name, METRICS_DIRECTORY / f"{model_name}.json"),
            *(model_path / CARD_FILENAME, model_path / SCORES_FILENAME),
        ],
    }[step]


def skip_disabled_model(step: Step, model_name: str) -> bool:
    """If the model is disabled, write the stage's placeholder outputs and return True."""
    try:
        if get_param(f"models.{model_name}"):
            return False
    except (DragomanError, OSError):
        return False  # the stage reports the invalid params.yaml
    outputs = list_model_outputs(step, model_name)
    run_stage(lambda: write_placeholder_outputs(outputs), outputs)
    return True
