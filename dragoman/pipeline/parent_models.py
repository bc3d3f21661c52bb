"""Parent models: the initial model for fine-tuning and the generators of synthetic pairs."""

import shutil
from pathlib import Path

from dragoman.corpus.config import CorpusConfig
from dragoman.corpus.download import resolve_local_path
from dragoman.corpus.sentence_hashes import HASHES_FILENAME, SentenceHashes
from dragoman.models.model_directory import CONFIG_FILENAME, ModelDirectory

FORMAT_1_HASHES_FILENAME = "seen.safetensors"  # inside the model directory


def find_hashes_file(model: ModelDirectory) -> Path | None:
    """Return the file with the hashes of `model`'s training sentences, or None if there is none.

    The file is named after the checksum of the weights, so it cannot be mistaken for that of
    another training run. It is beside the model directory or in the project that trained the model.
    """
    filename, resolved_path = f"{model.weights_checksum}.hashes", model.path.resolve()
    candidates = (
        model.path.parent / filename,
        resolved_path.parent / filename,
        resolved_path.parent.parent / "hashes" / resolved_path.name / filename,
        model.path / FORMAT_1_HASHES_FILENAME,
    )
    return next(filter(Path.is_file, candidates), None)


def write_parent_data(corpus: CorpusConfig, start_from: str | None, destination: Path) -> None:
    """Write the union of all parents' sentence hashes, and a copy of the `start_from` model."""
    hashes = SentenceHashes()
    for name in filter(None, dict.fromkeys([*(part.made_by for part in corpus.parts), start_from])):
        config_path = resolve_local_path(f"{name}/{CONFIG_FILENAME}", Path(corpus.folder))
        model = ModelDirectory.open(config_path.parent)
        if hashes_path := find_hashes_file(model):
            hashes |= SentenceHashes.load(hashes_path)
        else:  # the split stage reports it, for this run and its descendants
            hashes |= SentenceHashes(unhashed_models=frozenset([name]))
        if name == start_from:
            for filename in (CONFIG_FILENAME, *model.config.checksums):
                (destination / filename).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(model.path / filename, destination / filename)
    hashes.save(destination / HASHES_FILENAME)
