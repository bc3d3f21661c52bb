"""Preparation of the training input: a tokenizer, token ids and the preprocessing config."""

import shutil
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from dragoman.corpus.config import BACK_TRANSLATED_TAG
from dragoman.corpus.frames import iter_chunks
from dragoman.models.model_directory import (
    TOKENIZER_DIRECTORY,
    ModelDirectory,
    PreprocessingConfig,
    validate_compatible_config,
)
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_json
from dragoman.text.normalization import Normalizer
from dragoman.text.token_arrays import INITIAL_MODEL_DIRECTORY, TokenArray, TokenPairs
from dragoman.text.tokenizer import EOS_ID, Tokenizer, TokenizerConfig

WORD_CACHE_SIZE = 2**18

EncodeFunction = Callable[[str, str], list[int]]  # from a text and its tag to ids that end in EOS


def prepare_data(
    train: pd.DataFrame,
    validation: pd.DataFrame,
    config: TokenizerConfig,
    normalizer: Normalizer,
    output_directory: Path,
    initial_model: ModelDirectory | None = None,
) -> None:
    """Train a tokenizer on `train` only, or reuse `initial_model`'s, and encode both sets."""
    if initial_model:
        model_copy = output_directory / INITIAL_MODEL_DIRECTORY
        shutil.copytree(initial_model.path, model_copy, copy_function=shutil.copyfile)
    else:
        tags = [*filter(None, _list_tags(train))]
        # Arrow arrays, because the whole corpus as Python strings would take twice the memory.
        sides: list[Any] = [train[side].array for side in ("source", "target")]
        Tokenizer.train(sides[0], sides[1], tags, config).save(
            output_directory / TOKENIZER_DIRECTORY
        )
    encode_corpus(train, validation, normalizer, output_directory)


def encode_corpus(
    train: pd.DataFrame, validation: pd.DataFrame, normalizer: Normalizer, directory: Path
) -> None:
    """Complete a token directory that contains a tokenizer or an initial model."""
    tags, initial_max_length = _list_tags(train), 0
    if (directory / INITIAL_MODEL_DIRECTORY).exists():
        initial_model = ModelDirectory.open(directory / INITIAL_MODEL_DIRECTORY)
        _load_initial_tokenizer(initial_model, normalizer, tags).save(
            directory / TOKENIZER_DIRECTORY
        )
        initial_max_length = initial_model.config.text.longest_source
    tokenizer = Tokenizer.load(directory / TOKENIZER_DIRECTORY)

    train_ids = _encode_pairs(train, tokenizer)
    train_ids.save(directory / "train")
    if "sentence" in validation:  # reference files repeat a translation to have equal line counts
        validation = validation.drop_duplicates(["sentence", "target"])
    _encode_pairs(validation, tokenizer).save(directory / "validation")
    source_token_count = len(train_ids.source.ids) - len(train) * len(tokenizer.source_prefix)
    preprocessing = PreprocessingConfig(
        normalise=normalizer.model_dump(),
        tags=[tag for tag in tags if not tag.endswith(BACK_TRANSLATED_TAG)] or tags,
        longest_source=max(initial_max_length, int(train_ids.source.lengths.max())),
        length_ratio=round(len(train_ids.target.ids) / source_token_count, 4),
    )
    write_json(directory / "text.json", preprocessing.model_dump())


def _list_tags(pairs: pd.DataFrame) -> list[str]:
    """In descending frequency."""
    tag_counts = pairs["tag"].value_counts().to_dict()
    return sorted(map(str, tag_counts), key=lambda tag: (-tag_counts[tag], tag))


def _load_initial_tokenizer(
    initial_model: ModelDirectory, normalizer: Normalizer, tags: list[str]
) -> Tokenizer:
    initial_normalization = initial_model.config.text.normalise
    validate_compatible_config("normalise", normalizer.model_dump(), initial_normalization)
    tokenizer = Tokenizer.load(initial_model.path / TOKENIZER_DIRECTORY)
    for tag in filter(None, tags):
        if tokenizer.get_tag_id(tag) is None:
            raise DragomanError(f"start_from: the model has no token for the tag {tag!r}")
    return tokenizer


def _encode_pairs(pairs: pd.DataFrame, tokenizer: Tokenizer) -> TokenPairs:
    def encode_column(column: str, encode: EncodeFunction) -> TokenArray:
        encode_cached = add_word_cache(encode)
        return TokenArray.from_chunks(
            list(map(encode_cached, chunk[column].tolist(), chunk["tag"].tolist()))
            for chunk in iter_chunks(pairs)
        )

    return TokenPairs(
        encode_column("source", lambda text, tag: tokenizer.encode_sources([text], [tag])[0]),
        encode_column("target", lambda text, _: tokenizer.encode_targets([text])[0]),
    )


def add_word_cache(encode: EncodeFunction) -> EncodeFunction:
    """Return `encode` for normalized text, cached by word; no token spans two words."""
    eos_ids, prefix_length = [EOS_ID], len(encode("a", "")) - 1

    @lru_cache(WORD_CACHE_SIZE)
    def encode_first_word(word: str, tag: str) -> list[int]:
        return encode(word, tag)[:-1]

    @lru_cache(WORD_CACHE_SIZE)
    def encode_inner_word(word: str) -> list[int]:
        return encode(f"a {word}", "")[prefix_length:-1]

    def encode_sentence(text: str, tag: str) -> list[int]:
        first_word, *words = text.split(" ")
        first_ids = encode_first_word(first_word, tag)
        return list(chain(first_ids, *map(encode_inner_word, words), eos_ids))

    return encode_sentence
