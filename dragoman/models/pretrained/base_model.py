"""Loading a directory in the Hugging Face format, without running any code that it contains."""

import shlex
from importlib.util import find_spec
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError

from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_json

# By `model_type`. Unlike the Auto classes, these never import the code that `auto_map` names.
MODEL_CLASS_NAMES = {
    "marian": "MarianMTModel",
    "m2m_100": "M2M100ForConditionalGeneration",
    "t5": "T5ForConditionalGeneration",
    "mt5": "MT5ForConditionalGeneration",
}
EXTRA_REQUIREMENTS = ("sentencepiece>=0.2,<1", "transformers>=5.27,<6")  # as in pyproject.toml
MIN_VOCABULARY_FRACTION = 0.5  # of the embedding rows


def import_transformers() -> Any:
    if not (find_spec("transformers") and find_spec("sentencepiece")):
        raise DragomanError(
            "a pretrained model needs the extra dragoman[pretrained]: "
            f"run `pip install {shlex.join(EXTRA_REQUIREMENTS)}`"
        )
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def count_parameters(directory: Path) -> int:
    """Needs only config.json."""
    model_class = _get_model_class(directory)
    with torch.device("meta"):
        model = model_class(model_class.config_class.from_json_file(directory / "config.json"))
    return int(model.num_parameters())


def load_base_model(directory: Path) -> tuple[Any, Any]:
    """Return the `transformers` model, in float32, and its tokenizer."""
    options = {"local_files_only": True, "trust_remote_code": False}
    try:
        model, loading_info = _get_model_class(directory).from_pretrained(
            directory, dtype=torch.float32, weights_only=True, output_loading_info=True, **options
        )
        tokenizer = import_transformers().AutoTokenizer.from_pretrained(directory, **options)
    except UnpicklingError:
        raise DragomanError(
            "pretrained.base: its pickle file contains more than tensors, and is not loaded"
        ) from None
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DragomanError(f"pretrained.base cannot be loaded: {reason}") from None
    # For missing weights or tokenizer files, `transformers` substitutes untrained defaults.
    if missing_names := sorted(n for n in loading_info["missing_keys"] if "positions" not in n):
        raise DragomanError(f"pretrained.base: its weights lack {missing_names[0]}")
    if len(tokenizer.get_vocab()) < MIN_VOCABULARY_FRACTION * model.config.vocab_size:
        raise DragomanError("pretrained.base: its tokenizer files are missing or of another model")
    return model, tokenizer


def read_license(directory: Path) -> str | None:
    """Return the license identifier in the metadata of the base model's card."""
    from huggingface_hub import metadata_load  # a slow import, which every `init` would pay for

    path = directory / "README.md"
    value = (metadata_load(path) or {}).get("license") if path.exists() else None
    return ", ".join(map(str, value)) if isinstance(value, list) else value and str(value)


def _get_model_class(directory: Path) -> Any:
    try:
        model_type = read_json(directory / "config.json")["model_type"]
    except (OSError, ValueError, KeyError, TypeError):
        raise DragomanError("pretrained.base has no config.json with a model_type") from None
    if model_type not in MODEL_CLASS_NAMES:
        raise DragomanError(
            f"pretrained.base has the model_type {model_type!r}; "
            "the supported families are Marian, M2M-100, NLLB and T5"
        )
    return getattr(import_transformers(), MODEL_CLASS_NAMES[model_type])
