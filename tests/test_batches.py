"""Batch sampling, padding, dropout, augmentation and the sampled softmax."""

import numpy as np
import pytest
import torch
from support import CPU
from torch.nn.functional import linear
from torch.testing import assert_close
from training_support import (
    MERGE_TABLE,
    build_reversal_task,
    build_trainer,
    compute_loss_and_gradient,
    split_sentences,
)

from dragoman.models.architecture import SpecialIds
from dragoman.models.interface import Embeddings
from dragoman.text.token_arrays import TokenArray, TokenPairs
from dragoman.text.tokenizer import BOS_ID, EOS_ID, PAD_ID, Tokenizer
from dragoman.training import loss
from dragoman.training.augmentation import Augmentation
from dragoman.training.batches import build_batch, sample_epoch_batches, split_into_microbatches
from dragoman.training.dropout import TokenDropout
from dragoman.training.sampled_softmax import sample_vocabulary

SPECIAL_IDS = SpecialIds()


@pytest.mark.parametrize("unit", ["tokens", "sentences"])
@pytest.mark.parametrize("batch_size", [1, 7, 500, 10**6])
def test_epoch_contains_each_pair_once(unit, batch_size):
    pairs = build_reversal_task(999)
    epochs = [sample_epoch_batches(pairs, batch_size, unit, (seed,), 0.3) for seed in range(3)]
    assert len({len(batches) for batches in epochs}) == 1
    for batches in epochs:
        assert sorted(np.concatenate(batches)) == list(range(999)) and all(map(len, batches))


def test_token_batches_are_full_and_have_little_padding():
    pairs = build_reversal_task(5000)
    batches = [
        build_batch(pairs, indices, SPECIAL_IDS, CPU)
        for indices in sample_epoch_batches(pairs, 500, "tokens", (0,))
    ]
    assert all(470 < len(batch.labels) < 515 for batch in batches)
    assert np.mean([batch.target.token_mask.float().mean() for batch in batches]) > 0.95


@pytest.mark.parametrize("bos_id", [BOS_ID, PAD_ID])
def test_decoder_input_is_shifted_labels(bos_id):
    sentences = TokenArray.from_chunks([[[5, 6, EOS_ID], [7, EOS_ID]]])
    pairs = TokenPairs(sentences, sentences)
    batch = build_batch(pairs, np.array([1, 0]), SpecialIds(bos=bos_id), CPU)
    assert batch.target.tokens.tolist() == [bos_id, 7, bos_id, 5, 6]
    assert batch.labels.tolist() == batch.source.tokens.tolist() == [7, EOS_ID, 5, 6, EOS_ID]


@pytest.mark.parametrize("max_count", [1, 2, 7, 50])
def test_microbatches_have_similar_token_counts(max_count):
    pairs = build_reversal_task(40)
    microbatches = split_into_microbatches(pairs, max_count)
    assert len(microbatches) == min(max_count, 40)
    assert sorted(np.concatenate(microbatches)) == list(range(40))
    token_counts = [pairs.target.lengths[indices].sum() for indices in microbatches]
    assert min(token_counts) > 0 and max(token_counts) - min(token_counts) <= 20


@pytest.mark.parametrize("name", ["gru", "transformer"])
@pytest.mark.parametrize("pair_count", [1, 2, 9, 60, 200])
def test_padding_sequences_preserve_loss_and_gradient(monkeypatch, name, pair_count):
    monkeypatch.setattr(loss, "CPU_CHUNK_SIZE", 1)
    trainer, indices = build_trainer(name), np.arange(pair_count)
    unpadded, padded = (
        build_batch(trainer.train_pairs, indices, SPECIAL_IDS, CPU, 0.1, (0,), token_multiple)
        for token_multiple in (1, 32)
    )
    assert len(padded.source.tokens) % 32 == len(padded.target.tokens) % 32 == 0
    actual, expected = (compute_loss_and_gradient(trainer, batch) for batch in (padded, unpadded))
    assert_close(actual, expected, atol=1e-6, rtol=1e-5)


def test_dropout_mask_is_unbiased_and_depends_on_token_index():
    ones, token_indices = torch.ones(2000, 64), np.arange(2000)
    dropout = TokenDropout(0.3, (1,), token_indices, CPU)
    first, second = dropout(ones), dropout(ones)
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.09, abs=0.01)
    assert torch.equal(TokenDropout(0.3, (1,), token_indices[500:], CPU)(ones[500:]), first[500:])


def test_sampled_softmax_keeps_labels_and_expected_normalizer():
    torch.manual_seed(0)
    embeddings = Embeddings([500], 4, tied=True, output_size=4).requires_grad_(False)
    weight, bias, hidden_state = embeddings.output.normal_(), torch.randn(500), torch.randn(4) / 4
    labels, logits, normalizers = torch.randint(500, (30,)), linear(hidden_state, weight, bias), []
    for seed in range(300):
        vocabulary = sample_vocabulary(labels.numpy(), 500, 0.2, (seed,), CPU)
        *output_layer, label_indices = vocabulary.slice_output_layer(embeddings, bias, labels)
        sampled_logits = linear(hidden_state, *output_layer)
        assert_close(sampled_logits[label_indices], logits[labels])
        assert len(sampled_logits) == 128
        normalizers.append(sampled_logits.exp().sum())
    assert np.mean(normalizers) == pytest.approx(logits.exp().sum().item(), rel=0.03)


def test_augmentation_swaps_whole_pairs():
    pairs = build_reversal_task(1000)
    original, augmented = (
        list(zip(split_sentences(batch.source), split_sentences(batch.target), strict=True))
        for batch in (pairs, Augmentation(0.3, 0.0, MERGE_TABLE)(pairs, (0,)))
    )
    changed = [(old, new) for old, new in zip(original, augmented, strict=True) if old != new]
    assert all(new == ([*target[:-1], BOS_ID], source) for (source, target), new in changed)
    assert len(changed) == pytest.approx(300, abs=50)


def test_split_tokens_decode_to_same_text(trained_models_directory):
    tokenizer = Tokenizer.load(trained_models_directory / "tokens/tokenizer")
    pairs = TokenPairs.load(trained_models_directory / "tokens/validation")
    augmented = Augmentation(0.0, 0.3, np.array(tokenizer.get_merge_table()))(pairs, (0,))
    assert len(augmented.target.ids) > 1.2 * len(pairs.target.ids)
    actual, expected = (split_sentences(batch.target) for batch in (augmented, pairs))
    assert list(map(tokenizer.decode, actual)) == list(map(tokenizer.decode, expected))
