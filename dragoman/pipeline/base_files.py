"""The files of `pretrained.base`: a local directory, or one revision on the Hugging Face Hub."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dragoman.corpus.download import resolve_local_path
from dragoman.pipeline.runner import DATA_DIRECTORY
from dragoman.runtime.errors import DragomanError

BASE_DIRECTORY = DATA_DIRECTORY / "base"
# No code, and no weights for other frameworks.
METADATA_PATTERNS = ["README.md", "*config.json", "*tokens*.json", "*vocab.json"]
TOKENIZER_PATTERNS = ["tokenizer.json", "*.spm", "*piece*.model"]
SAFETENSORS_PATTERNS, PICKLE_PATTERNS = ["model*.safetensors*"], ["pytorch_model*.bin*"]


def is_base_directory(directory: Path) -> bool:
    """Whether `directory` has the Hugging Face format, rather than Dragoman's."""
    path = directory / "config.json"
    return path.is_file() and b'"model_type"' in path.read_bytes()


def list_base_files(directory: Path) -> list[Path]:
    """Return the files that conversion reads."""

    def find_files(patterns: list[str]) -> list[Path]:
        return sorted({path for pattern in patterns for path in directory.glob(pattern)})

    weight_paths = find_files(SAFETENSORS_PATTERNS) or find_files(PICKLE_PATTERNS)
    return find_files(METADATA_PATTERNS + TOKENIZER_PATTERNS) + weight_paths


def copy_base_files(base: str | None, revision: str | None, corpus_directory: Path) -> None:
    """Write `BASE_DIRECTORY`, so that DVC tracks the base model like any other input."""
    if not base:
        raise DragomanError("pretrained.base: name the model to fine-tune")
    if revision:
        directory = download_base_model(base, revision)
    elif (corpus_directory / base).is_dir():
        directory = resolve_local_path(f"{base}/config.json", corpus_directory).parent
    else:
        raise DragomanError(
            f"pretrained.base: {corpus_directory / base} is not a directory; for a model on the "
            "Hugging Face Hub, set pretrained.revision to its commit hash"
        )
    BASE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for path in list_base_files(directory):
        shutil.copyfile(path, BASE_DIRECTORY / path.name)


def download_base_config(name: str) -> tuple[Path, str]:
    """Return a directory with the config.json of the current revision, and that commit hash."""
    with _report_hub_errors(name):
        from huggingface_hub import hf_hub_download

        directory = Path(hf_hub_download(name, "config.json")).parent
    return directory, directory.name


def download_base_model(name: str, revision: str) -> Path:
    """Return the model's directory in the Hugging Face cache, which also serves offline runs."""
    with _report_hub_errors(name):
        from huggingface_hub import snapshot_download

        def download_files(patterns: list[str]) -> Path:
            options = {"allow_patterns": patterns, "ignore_patterns": ["*/*"]}
            return Path(snapshot_download(name, revision=revision, **options))  # type: ignore

        directory = download_files(METADATA_PATTERNS + TOKENIZER_PATTERNS + SAFETENSORS_PATTERNS)
        if not any(directory.glob("*.safetensors")):
            download_files(PICKLE_PATTERNS)
    return directory


@contextmanager
def _report_hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's errors have no common base class
        reason = str(error).strip().partition("\n")[0]
        raise DragomanError(f"cannot download {name} from the Hugging Face Hub: {reason}") from None
