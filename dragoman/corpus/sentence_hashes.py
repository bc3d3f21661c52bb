"""Hashes of a model's training sentences, which decontaminate its descendants' held-out sets."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray

from dragoman.corpus.sentence_keys import KEY_COLUMNS, KEY_VERSION
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import open_atomic

HASHES_FILENAME = "sentences.hashes"
# Format 1 has one tensor for each side; later formats have one for each key version.
KEY_VERSION_BY_TENSOR = {"sources": 1, "targets": 1} | {
    f"key_version_{version}": version for version in KEY_COLUMNS
}


def _sort_unique(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """`np.unique` builds a hash table first, which takes many times the time and the memory."""
    hashes = np.sort(hashes)
    return np.r_[hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]]


@dataclass(frozen=True)
class SentenceHashes:
    """Sources and targets share one set, so the hashes apply in both translation directions."""

    by_key_version: dict[int, NDArray[np.uint64]] = field(default_factory=dict)
    unhashed_models: frozenset[str] = frozenset()  # ancestors whose hashes were not available

    @classmethod
    def from_keys(cls, keys: pd.DataFrame) -> Self:
        """`keys` holds rows of `build_key_table`."""
        return cls({KEY_VERSION: _sort_unique(keys[KEY_COLUMNS[KEY_VERSION]].to_numpy())})

    @classmethod
    def load(cls, path: Path) -> "SentenceHashes":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                tensors = {name: file.get_tensor(name) for name in list(file.keys())}
                model_names = json.loads((file.metadata() or {}).get("unhashed_models", "[]"))
        except (safetensors.SafetensorError, ValueError):
            raise DragomanError(f"{path} is corrupt: it is not a file of sentence hashes") from None
        hashes = SentenceHashes(unhashed_models=frozenset(model_names))
        for name, tensor in tensors.items():
            if name not in KEY_VERSION_BY_TENSOR:
                raise DragomanError(
                    f"{path} has the tensor {name!r}, and this Dragoman reads key versions up to "
                    f"{KEY_VERSION}; upgrade Dragoman"
                )
            hashes |= SentenceHashes({KEY_VERSION_BY_TENSOR[name]: tensor})
        return hashes

    def save(self, path: Path) -> None:
        tensors = {f"key_version_{key}": tensor for key, tensor in self.by_key_version.items()}
        metadata = {"unhashed_models": json.dumps(sorted(self.unhashed_models))}
        with open_atomic(path) as file:
            file.write(safetensors.numpy.save(tensors, metadata))

    def match_keys(self, keys: pd.DataFrame) -> NDArray[np.bool_]:
        """Return a mask of the rows of `keys` that are in this set, under any key version."""
        is_match = np.zeros(len(keys), bool)
        for version, hashes in self.by_key_version.items():
            is_match |= keys[KEY_COLUMNS[version]].isin(hashes).to_numpy()
        return is_match

    def __or__(self, other: "SentenceHashes") -> "SentenceHashes":
        merged = dict(self.by_key_version)
        for version, hashes in other.by_key_version.items():
            merged[version] = _sort_unique(np.r_[merged.get(version, hashes[:0]), hashes])
        return SentenceHashes(merged, self.unhashed_models | other.unhashed_models)
