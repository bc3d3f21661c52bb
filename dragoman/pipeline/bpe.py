"""The `bpe` stage: train the tokenizer on the training set, and write token ids."""

from dragoman.corpus.frames import read_pairs
from dragoman.corpus.sentence_hashes import HASHES_FILENAME, SentenceHashes
from dragoman.models.model_directory import CONFIG_FILENAME, ModelDirectory
from dragoman.pipeline.runner import (
    PARENT_DIRECTORY,
    SPLIT_DIRECTORY,
    TOKENS_DIRECTORY,
    get_param,
    run_stage,
)
from dragoman.text.normalization import Normalizer
from dragoman.text.tokenizer import TokenizerConfig
from dragoman.training.prepare_data import prepare_data


def run_bpe_stage() -> None:
    run_stage(_tokenize_corpus, [TOKENS_DIRECTORY])


def _tokenize_corpus() -> None:
    config = TokenizerConfig.parse(get_param("bpe"), "bpe")
    normalizer = Normalizer.parse(get_param("normalise"), "normalise")
    train_pairs = read_pairs(SPLIT_DIRECTORY / "train.parquet")
    validation_pairs = read_pairs(SPLIT_DIRECTORY / "validation.parquet")
    initial_model = (
        ModelDirectory.open(PARENT_DIRECTORY)
        if (PARENT_DIRECTORY / CONFIG_FILENAME).exists()
        else None
    )
    prepare_data(train_pairs, validation_pairs, config, normalizer, TOKENS_DIRECTORY, initial_model)
    del train_pairs

    parent_hashes = SentenceHashes.load(PARENT_DIRECTORY / HASHES_FILENAME)
    (parent_hashes | SentenceHashes.load(SPLIT_DIRECTORY / HASHES_FILENAME)).save(
        TOKENS_DIRECTORY / HASHES_FILENAME
    )
