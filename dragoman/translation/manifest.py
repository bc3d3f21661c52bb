"""inference/manifest.json: the search config that a model was scored with, and its export."""

from pydantic import Field, NonNegativeInt

from dragoman.migrations.model_directory import MANIFEST_MIGRATIONS
from dragoman.models.model_directory import (
    INFERENCE_DIRECTORY,
    ModelDirectory,
    load_versioned_json,
    save_versioned_json,
    verify_checksums,
)
from dragoman.runtime.config import Config
from dragoman.runtime.files import compute_checksums

MANIFEST_FILENAME = "manifest.json"
EXPORT_DIRECTORY = "ctranslate2"
PROFILE_DIRECTORY = "profile"
MAX_BEAM_SIZE = 100


class SearchConfig(Config):
    beam: int = Field(gt=0, le=MAX_BEAM_SIZE)
    length_penalty: float = Field(ge=0, le=5)
    split_sentences: bool
    protect_text: bool


class Manifest(Config):
    weights: str  # the checksum of the weights that the manifest belongs to
    search: SearchConfig
    checksums: dict[str, str]  # of the export's files; empty without an export
    profile_checksums: dict[str, str]  # of the text profile's files; empty without a profile
    shortlist: list[NonNegativeInt] | None  # the target ids that may be generated; None for all
    multi_sentence_training: bool  # whether most training sources have several sentences


# For a model that has been trained but not yet decoded.
DEFAULT_SEARCH_CONFIG = SearchConfig(
    beam=3, length_penalty=1.0, split_sentences=True, protect_text=True
)


def save_manifest(
    directory: ModelDirectory,
    search: SearchConfig,
    shortlist: list[int] | None = None,
    multi_sentence_training: bool = False,
) -> None:
    """Write the manifest, with the checksums of the export and the profile in `directory`."""
    inference_directory = directory.path / INFERENCE_DIRECTORY

    def compute_relative_checksums(name: str) -> dict[str, str]:
        checksums = compute_checksums(inference_directory / name)
        return {f"{name}/{path}": checksum for path, checksum in checksums.items()}

    manifest = Manifest(
        weights=directory.weights_checksum,
        search=search,
        checksums=compute_relative_checksums(EXPORT_DIRECTORY),
        profile_checksums=compute_relative_checksums(PROFILE_DIRECTORY),
        shortlist=shortlist,
        multi_sentence_training=multi_sentence_training,
    )
    save_versioned_json(inference_directory / MANIFEST_FILENAME, manifest)


def load_manifest(directory: ModelDirectory) -> Manifest:
    """Return the verified manifest, or the defaults if it is absent or belongs to other weights."""
    path = directory.path / INFERENCE_DIRECTORY / MANIFEST_FILENAME
    if path.exists():
        values = load_versioned_json(path, MANIFEST_MIGRATIONS)
        manifest = Manifest.parse(values, f"{path} is corrupt: manifest")
        if manifest.weights == directory.weights_checksum:
            verify_checksums(path.parent, manifest.checksums | manifest.profile_checksums)
            return manifest
    return Manifest(
        weights=directory.weights_checksum,
        search=DEFAULT_SEARCH_CONFIG,
        checksums={},
        profile_checksums={},
        shortlist=None,
        multi_sentence_training=False,
    )
