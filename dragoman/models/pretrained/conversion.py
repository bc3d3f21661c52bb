"""Converting a Hugging Face model to a Dragoman model directory, for one training set."""

import tempfile
import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from dragoman.models.model_directory import PreprocessingConfig
from dragoman.models.pretrained import PretrainedConfig
from dragoman.models.pretrained.base_model import load_base_model, read_license
from dragoman.models.pretrained.base_weights import build_network_config, convert_layer_weights
from dragoman.models.pretrained.languages import (
    build_task_prefix,
    find_language_code,
    list_language_tokens,
    require_language,
)
from dragoman.models.pretrained.vocabulary import (
    SOURCE_LANGUAGE_TOKEN,
    WORD_START,
    build_tokenizer,
    get_base_ids,
    select_tokens,
)
from dragoman.models.storage import get_vocabulary_sizes, save_model
from dragoman.text.normalization import Normalizer
from dragoman.text.tokenizer import BOS_ID, EOS_ID, PAD_ID, SPECIAL_TOKENS

MAX_SOURCE_TOKENS = 160  # the base models were trained on single sentences
SAMPLE_PAIR_COUNT = 2000  # for the script of each side and the length ratio
# A new token's embedding is the mean embedding, plus this fraction of a similar token's deviation
# from it, plus noise. It is too far from any hidden state to be generated before it is trained.
SIMILARITY_WEIGHT, NOISE_WEIGHT = 0.5, 0.2


class Direction(NamedTuple):
    """A language is a list of base ids whose embeddings are averaged: all codes, for a new one."""

    prefix: str
    encoder_language_ids: list[int]
    decoder_language_ids: list[int]
    description: str


def convert_base_model(
    base_directory: Path,
    architecture_name: str,
    config: PretrainedConfig,
    train: pd.DataFrame,
    normalizer: Normalizer,
    output_directory: Path,
) -> str:
    """Write the model directory, and return a summary. `train` has source, target and tag."""
    base_model, base_tokenizer = load_base_model(base_directory)
    sample = train[:: -(-len(train) // SAMPLE_PAIR_COUNT)]
    direction = _resolve_direction(base_model.config.model_type, base_tokenizer, config, sample)
    tags = train["tag"].value_counts().index.tolist()
    texts = chain([direction.prefix], train["source"], train["target"])
    tokens, new_count = select_tokens(
        base_tokenizer, Counter(chain.from_iterable(texts)), sorted(filter(None, tags))
    )
    tokenizer = build_tokenizer(base_tokenizer, tokens)
    length_ratio = sum(map(len, tokenizer.encode_targets(sample["target"].tolist()))) / sum(
        map(len, tokenizer.encode_sources(sample["source"].tolist(), sample["tag"].tolist()))
    )
    prefix_ids = [tokens.index(SOURCE_LANGUAGE_TOKEN)] if direction.encoder_language_ids else []
    prefix_ids += tokenizer.source.encode(direction.prefix).ids

    network = build_network_config(base_model, new_count)
    weights = convert_layer_weights(base_model, network)
    weights |= _convert_token_weights(base_model, base_tokenizer, tokens, direction, network.tied)
    derived = {"network": network.model_dump(), "license": read_license(base_directory)}
    with tempfile.TemporaryDirectory() as tokenizer_directory:
        replace(tokenizer, source_prefix=tuple(prefix_ids)).save(Path(tokenizer_directory))
        save_model(
            output_directory,
            weights,
            architecture_name,
            config.model_dump() | derived,
            get_vocabulary_sizes(tokenizer),
            Path(tokenizer_directory),
            PreprocessingConfig(
                normalise=normalizer.model_dump(),
                tags=tags,
                longest_source=MAX_SOURCE_TOKENS,
                length_ratio=round(length_ratio, 4),
            ),
        )
    added_count = sum(len(token) == 1 for token in tokens[len(SPECIAL_TOKENS) : new_count])
    return (
        f"{config.base}: {direction.description}; {len(tokens):,} tokens "
        f"(the base has {base_model.config.vocab_size:,}), with {added_count} added characters"
    )


def _resolve_direction(
    model_type: str, base_tokenizer: Any, config: PretrainedConfig, sample: pd.DataFrame
) -> Direction:
    prefix = " ".join((config.prefix or "").split())
    if model_type.endswith("t5"):
        if config.prefix is None:
            prefix = build_task_prefix(config.source_language, config.target_language)
        return Direction(prefix, [], [], f"prefix {prefix!r}")

    base_ids = get_base_ids(base_tokenizer)
    ids_by_code = {code: base_ids[token] for code, token in list_language_tokens(base_ids).items()}
    if not ids_by_code:  # a Marian model with one target language
        return Direction(prefix, [], [], "no language code")
    language_ids, descriptions = [], []
    for side in ("target",) if model_type == "marian" else ("source", "target"):
        language = require_language(side, getattr(config, f"{side}_language"))
        code = find_language_code(side, language, list(ids_by_code), " ".join(sample[side]))
        language_ids.append([ids_by_code[code]] if code else list(ids_by_code.values()))
        descriptions.append(f"{side} code {code}" if code else f"new {side} code {language}")
    # Marian reads the target language's code in the source.
    decoder_language_ids = language_ids[1] if len(language_ids) > 1 else []
    return Direction(prefix, language_ids[0], decoder_language_ids, ", ".join(descriptions))


@torch.no_grad()
def _convert_token_weights(
    base_model: Any, base_tokenizer: Any, tokens: list[str], direction: Direction, is_tied: bool
) -> dict[str, Tensor]:
    """Return the embedding matrices and the output bias, with a row for each of `tokens`."""
    base_ids, start_ids = get_base_ids(base_tokenizer), [base_model.config.decoder_start_token_id]
    special_rows = {
        PAD_ID: start_ids,
        BOS_ID: direction.decoder_language_ids or start_ids,
        EOS_ID: [base_model.config.eos_token_id],
        tokens.index(SOURCE_LANGUAGE_TOKEN): direction.encoder_language_ids,
    }
    special_rows = {row: ids for row, ids in special_rows.items() if ids}
    new_rows = {
        row: _find_similar_ids(token, base_tokenizer)
        for row, token in enumerate(tokens)
        if token not in base_ids and row not in special_rows
    }
    indices = torch.tensor([base_ids.get(token, 0) for token in tokens])

    def convert_matrix(base_matrix: Tensor) -> Tensor:
        matrix, generator = base_matrix[indices], torch.Generator().manual_seed(0)
        deviation, mean = torch.std_mean(base_matrix, dim=0)
        for row, ids in special_rows.items():
            matrix[row] = base_matrix[ids].mean(0)
        for row, ids in new_rows.items():
            noise = NOISE_WEIGHT * deviation * torch.randn(len(mean), generator=generator)
            similar = base_matrix[ids].mean(0) if ids else mean
            matrix[row] = mean.lerp(similar, SIMILARITY_WEIGHT) + noise
        return matrix

    matrices = [base_model.get_input_embeddings().weight, base_model.lm_head.weight][: 2 - is_tied]
    weights = {f"embeddings.tables.{i}": convert_matrix(m) for i, m in enumerate(matrices)}
    if hasattr(base_model, "final_logits_bias"):
        weights["output_bias"] = convert_matrix(base_model.final_logits_bias.T)[:, 0]
    return weights


def _find_similar_ids(token: str, base_tokenizer: Any) -> list[int]:
    """For a character, return the base id of its first component, such as that of "A" for "À"."""
    if len(token) > 1:
        return []
    component = unicodedata.normalize("NFKD", token)[0].replace(" ", WORD_START)
    token_id = base_tokenizer.convert_tokens_to_ids(component)
    return [] if token_id == base_tokenizer.unk_token_id else [token_id]
