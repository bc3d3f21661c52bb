"""Data-dependent initialization."""

import random

import numpy as np
import pytest
import torch
from support import TINY_OVERRIDES, load_config
from torch.nn.functional import normalize
from torch.testing import assert_close

from dragoman.models.interface import PackedBatch
from dragoman.text.token_arrays import TokenArray, TokenPairs
from dragoman.text.tokenizer import BOS_ID, EOS_ID
from dragoman.training import initialization
from dragoman.training.initialization import (
    compute_context_vectors,
    compute_translation_vectors,
    initialize_from_corpus,
)

WORD_COUNT, FIRST_ID = 30, 4


def build_cipher_pairs(pair_count, target_offset, seed=0):
    """The translation of token i is token i + `target_offset`."""
    rng = random.Random(seed)
    words = range(FIRST_ID, FIRST_ID + WORD_COUNT)
    sources = [rng.choices(words, k=rng.randint(1, 6)) for _ in range(pair_count)]
    targets = [[token_id + target_offset for token_id in source] for source in sources]
    sides = ([[*ids, EOS_ID] for ids in sentences] for sentences in (sources, targets))
    return TokenPairs(*(TokenArray.from_chunks([side]) for side in sides))


def build_model(vocabulary_sizes, tied=True):
    config = load_config(
        None, TINY_OVERRIDES | {"transformer.tied": tied, "transformer.width": 128}
    )
    torch.manual_seed(0)
    return config.architectures["transformer"].build(vocabulary_sizes)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(("vocabulary_sizes", "offset"), [([70], WORD_COUNT), ([40, 45], 7)])
def test_nearest_target_embedding_is_the_translation(tied, vocabulary_sizes, offset):
    model = build_model(vocabulary_sizes, tied)
    initialize_from_corpus(model.embeddings, build_cipher_pairs(500, offset))
    words = torch.arange(FIRST_ID, FIRST_ID + WORD_COUNT)
    embeddings = model.embeddings
    similarities = embeddings.source[words] @ embeddings.target[words + offset].T
    assert (similarities.argmax(1) == torch.arange(WORD_COUNT)).float().mean() > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_translation_vectors_match_dense_formula(seed):
    pairs, size = build_cipher_pairs(40, WORD_COUNT, seed), 70
    noise = torch.randn(size, 8, generator=torch.Generator().manual_seed(seed))

    def build_dense_occurrences(side):
        matrix = torch.zeros(len(pairs), size)
        matrix[np.arange(len(pairs)).repeat(side.lengths), side.ids] = 1
        return matrix / (matrix.sum(0) + initialization.SMOOTHING_COUNT).sqrt()

    cosines = build_dense_occurrences(pairs.source).T @ build_dense_occurrences(pairs.target)
    associations = cosines**3 + cosines.T**3
    scales = associations.sum(1).clamp(min=1e-30).rsqrt()
    step = torch.eye(size) + scales[:, None] * associations * scales
    actual = compute_translation_vectors(pairs.source, pairs.target, noise)
    assert_close(actual, normalize(step @ step @ noise))


def test_tokens_with_equal_neighbors_have_equal_context_vectors():
    token_ids = np.array([2, 4, 5, 7, 2, 4, 6, 7, 2, 8, 9, 2] * 5)
    torch.manual_seed(0)
    vectors = compute_context_vectors(token_ids, torch.randn(12, 32))
    assert_close(vectors[5], vectors[6], atol=1e-3, rtol=0)
    assert vectors[5] @ vectors[9] < 0.7
    assert not vectors[11].any()


@pytest.mark.parametrize("pair_count", [1, 2, 300])
def test_embeddings_are_reproducible_finite_and_distinct(pair_count, monkeypatch):
    monkeypatch.setattr(initialization, "MAX_LINKS", 1000)
    first, second = (build_model([200]) for _ in range(2))
    for model in (first, second):
        torch.manual_seed(1)
        initialize_from_corpus(model.embeddings, build_cipher_pairs(pair_count, WORD_COUNT))
    assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)
    weight = first.embeddings.source
    assert weight.isfinite().all()
    assert len(weight.unique(dim=0)) == len(weight)


def test_untrained_model_favors_the_translation_of_a_one_word_source():
    model, cpu = build_model([70]).eval(), torch.device("cpu")
    initialize_from_corpus(model.embeddings, build_cipher_pairs(500, WORD_COUNT))
    words = torch.arange(FIRST_ID, FIRST_ID + WORD_COUNT)
    source = PackedBatch.from_lists([[word, EOS_ID] for word in words.tolist()], cpu)
    target = PackedBatch.from_lists([[BOS_ID]] * WORD_COUNT, cpu)
    logits = model.compute_logits(model(source, target))[:, words + WORD_COUNT]
    assert (logits.argmax(1) == torch.arange(WORD_COUNT)).float().mean() > 0.2  # 1/30 by chance
