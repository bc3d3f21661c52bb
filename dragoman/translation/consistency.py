"""Cross-checks of config.json and the manifest against the checksummed files beside them.

In format 1 these two files have no checksum of their own, so this is their only validation.
"""

import struct
from pathlib import Path
from typing import BinaryIO

from dragoman.models.model_directory import (
    CONFIG_FILENAME,
    INFERENCE_DIRECTORY,
    TOKENIZER_DIRECTORY,
    ModelDirectory,
)
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_json
from dragoman.text.tokenizer import SPECIAL_TOKENS, TAG_PREFIX, Tokenizer
from dragoman.translation.manifest import EXPORT_DIRECTORY, MANIFEST_FILENAME, Manifest


def validate_consistency(
    directory: ModelDirectory, manifest: Manifest, tokenizer: Tokenizer
) -> None:
    """Raise if a value of config.json or `manifest` contradicts the tokenizer or the export."""
    config = directory.config
    sides = [tokenizer.source] if tokenizer.shared else [tokenizer.source, tokenizer.target]
    tokenizer_files = ["tokenizer.json"] if tokenizer.shared else ["source.json", "target.json"]
    config_checks = {
        "checksums": all(
            f"{TOKENIZER_DIRECTORY}/{name}" in config.checksums for name in tokenizer_files
        ),
        "vocabulary_sizes": config.vocabulary_sizes == [side.get_vocab_size() for side in sides],
        "text.tags": bool(config.text.tags)
        and all(tokenizer.get_tag_id(tag) is not None for tag in config.text.tags if tag),
        "text.normalise.lowercase": not (
            config.text.normalise.get("lowercase") and _has_cased_vocabulary(tokenizer)
        ),
    }
    target_ids = list(range(tokenizer.target.get_vocab_size()))
    shortlist = target_ids if manifest.shortlist is None else manifest.shortlist
    suppressed_ids, whitespace_ids = tokenizer.get_suppressed_and_whitespace_ids()
    required_ids = {*suppressed_ids, *whitespace_ids, *config.special_ids.values()}
    is_shortlist_valid = shortlist == sorted({*shortlist, *required_ids}.intersection(target_ids))
    if manifest.checksums:
        export_directory = directory.path / INFERENCE_DIRECTORY / EXPORT_DIRECTORY
        head_count, position_count = _read_export_dimensions(export_directory / "model.bin")
        config_checks |= {
            "settings.heads": config.settings.get("heads") == head_count,
            "text.longest_source or text.length_ratio": (
                config.text.get_max_output_length(config.text.longest_source)
                <= position_count
                <= config.text.max_position_count
            ),
        }
        is_shortlist_valid &= shortlist == _read_export_target_ids(export_directory)
    for path, checks in (
        (CONFIG_FILENAME, config_checks),
        (f"{INFERENCE_DIRECTORY}/{MANIFEST_FILENAME}", {"shortlist": is_shortlist_valid}),
    ):
        for key, is_consistent in checks.items():
            if not is_consistent:
                raise DragomanError(
                    f"{directory.path / path} is corrupt: {key} does not match the tokenizer "
                    "or the export"
                )


def _has_cased_vocabulary(tokenizer: Tokenizer) -> bool:
    """Single characters are ignored, because byte-level BPE contains every byte."""
    token_ids = range(len(SPECIAL_TOKENS), tokenizer.target.get_vocab_size())
    texts = tokenizer.target.decode_batch([[token_id] for token_id in token_ids])
    return any(
        len(text) > 1 and text != text.lower() and not text.startswith(TAG_PREFIX) for text in texts
    )


def _read_export_target_ids(export_directory: Path) -> list[int]:
    path = export_directory / "target_vocabulary.json"
    path = path if path.exists() else export_directory / "shared_vocabulary.json"
    return list(map(int, read_json(path)))


def _read_export_dimensions(path: Path) -> tuple[int, int]:
    """Return the numbers of attention heads and of positions in a CTranslate2 model file.

    The layout is that of `ctranslate2.specs.ModelSpec._serialize`; the library has no reader.
    """
    head_count = position_count = 0
    with path.open("rb") as file:
        _read_integer(file, "I")  # binary version
        file.read(_read_integer(file, "H"))  # spec name
        _read_integer(file, "I")  # spec revision
        for _ in range(_read_integer(file, "I")):
            name = file.read(_read_integer(file, "H")).rstrip(b"\0")
            shape = [_read_integer(file, "I") for _ in range(_read_integer(file, "B"))]
            _read_integer(file, "B")  # dtype
            data = file.read(_read_integer(file, "I"))
            if name == b"encoder/num_heads":
                head_count = int.from_bytes(data, "little")
            elif name.endswith(b"position_encodings/encodings"):
                position_count = shape[0]
    return head_count, position_count


def _read_integer(file: BinaryIO, format_character: str) -> int:
    (value,) = struct.unpack(format_character, file.read(struct.calcsize(format_character)))
    return int(value)
