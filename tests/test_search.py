import itertools
import random

import numpy as np
import pytest
import torch
from support import CPU, build_random_model

from dragoman.models.engine import DecodingConstraints, SearchBatch
from dragoman.models.interface import PackedBatch
from dragoman.text.tokenizer import BOS_ID, EOS_ID, PAD_ID
from dragoman.translation.search import beam_search, compute_blockwise_topk, compute_topk_log_probs
from dragoman.translation.torch_engine import (
    MAX_MERGED_ELEMENTS,
    MAX_MERGED_HYPOTHESES,
    group_batches,
)

CONSTRAINTS = DecodingConstraints(suppressed_ids=[PAD_ID, BOS_ID], whitespace_ids=[])
WORD_IDS = (3, 4, 5)


class HashModel:
    """Random logits over 6 tokens, selected by a hash of the source and the whole prefix."""

    def __init__(self, seed, bias=0.0):
        generator = torch.Generator().manual_seed(seed)
        self.logits = 2 * torch.randn(1009, 6, generator=generator) + torch.tensor(bias)

    def encode(self, source):
        return (source.tokens,)

    def decode_step(self, token_ids, state):
        hash_value = (state[0] * 31 + token_ids) % 1009
        return hash_value, (hash_value,)

    def reorder_state(self, state, indices):
        return (state[0][indices],)

    def compute_logits(self, hidden_states):
        return self.logits[hidden_states]

    def compute_log_probs(self, source_id, prefix):
        hash_value = source_id
        for token_id in [BOS_ID, *prefix]:
            hash_value = (hash_value * 31 + token_id) % 1009
        masked_ids = torch.tensor([PAD_ID, BOS_ID] if prefix else [PAD_ID, BOS_ID, EOS_ID])
        return self.logits[hash_value].index_fill(0, masked_ids, -torch.inf).log_softmax(0).tolist()


def run_search(
    model, sources, beam_size, length_penalty=1.0, max_length=4, constraints=CONSTRAINTS, **options
):
    source = PackedBatch.from_lists(sources, CPU)
    limits = np.broadcast_to(max_length, len(sources)).tolist()
    return beam_search(model, source, constraints, beam_size, length_penalty, limits, **options)


def get_scores_by_tokens(hypotheses):
    return {tuple(tokens): score for tokens, score in hypotheses}


@pytest.mark.parametrize("length_penalty", [0.0, 0.6, 1.0])
@pytest.mark.parametrize("seed", range(4))
def test_large_beam_equals_exhaustive_search(seed, length_penalty):
    model = HashModel(seed)
    results = run_search(model, [[7], [8]], 200, length_penalty)
    for source_id, hypotheses in zip((7, 8), results, strict=True):
        expected = {}
        for length in range(1, 5):
            for words in itertools.product(WORD_IDS, repeat=length):
                tokens = [*words, EOS_ID][:4]
                log_prob = sum(
                    model.compute_log_probs(source_id, tokens[:index])[token_id]
                    for index, token_id in enumerate(tokens)
                )
                expected[words] = log_prob / len(tokens) ** length_penalty
        assert get_scores_by_tokens(hypotheses) == pytest.approx(expected, abs=1e-4)
        assert tuple(hypotheses[0].tokens) == max(expected, key=expected.get)


@pytest.mark.parametrize("seed", range(20))
def test_beam_size_one_equals_greedy_search(seed):
    model, tokens = HashModel(seed), []
    while len(tokens) < 9 and EOS_ID not in tokens:
        allowed_ids = (EOS_ID, *WORD_IDS) if tokens else WORD_IDS
        tokens.append(max(allowed_ids, key=model.compute_log_probs(7, tokens).__getitem__))
    expected = [token_id for token_id in tokens if token_id != EOS_ID]
    assert run_search(model, [[7]], 1, max_length=9)[0][0].tokens == expected


@pytest.mark.parametrize("beam_size", [1, 3])
def test_hypothesis_is_never_empty_or_only_whitespace(beam_size):
    model = HashModel(0, bias=[90.0, 90.0, 60.0, 30.0, 0.0, 0.0])
    constraints = CONSTRAINTS._replace(whitespace_ids=[3])
    sources = [[source_id] for source_id in range(20)]
    for hypotheses in run_search(model, sources, beam_size, constraints=constraints):
        assert hypotheses and all({4, 5} & set(tokens) for tokens, _ in hypotheses)


@pytest.mark.parametrize("architecture", ["gru", "transformer"])
def test_hypotheses_are_independent_of_padding_and_batch(architecture):
    model, rng = build_random_model(architecture, 8), random.Random(0)
    sources = [[*rng.choices(range(3, 8), k=rng.randint(1, 9)), EOS_ID] for _ in range(12)]
    max_lengths = [len(source) + 2 for source in sources]
    results = run_search(model, sources, 3, max_length=max_lengths)
    for source, max_length, hypotheses in zip(sources, max_lengths, results, strict=True):
        (expected,) = run_search(model, [source], 3, max_length=max_length)
        assert [tokens for tokens, _ in hypotheses] == [tokens for tokens, _ in expected]


@pytest.mark.parametrize("hidden_size", [16, 512])
def test_batch_groups_preserve_order_and_respect_limits(hidden_size):
    rng = random.Random(0)
    batches = [SearchBatch([[3] * rng.randint(1, 60)] * rng.randint(1, 40), 9) for _ in range(50)]
    groups = group_batches(batches, 4, hidden_size)
    assert [*itertools.chain(*groups)] == batches and len(groups) < len(batches)
    for group in groups:
        sources = [source for batch in group for source in batch.sources]
        element_count = 4 * len(sources) * max(map(len, sources)) * hidden_size
        assert 4 * len(sources) <= MAX_MERGED_HYPOTHESES
        assert len(group) == 1 or element_count <= MAX_MERGED_ELEMENTS


@pytest.mark.parametrize("length", [6, 63, 64, 200, 1000, 4099])
def test_blockwise_topk_equals_topk(length):
    x = torch.randn(50, length, generator=torch.Generator().manual_seed(length))
    x[0, -6:] += 10
    x[1, :6] += 10
    assert all(map(torch.equal, compute_blockwise_topk(x, 6), x.topk(6)))


def test_topk_log_probs_equal_topk_of_log_softmax():
    logits = 9 * torch.randn(50, 300, generator=torch.Generator().manual_seed(0))
    logits[:, ::7] = -torch.inf
    expected = tuple(logits.log_softmax(1).topk(4))
    torch.testing.assert_close(compute_topk_log_probs(logits, 4), expected)


@pytest.mark.parametrize("seed", range(10))
def test_pruning_drops_exactly_the_hypotheses_below_threshold(seed):
    model, alive, expected = HashModel(seed), {(): 0.0}, {}
    for length in range(1, 5):
        candidates = {
            (*prefix, token_id): prefix_log_prob + log_prob
            for prefix, prefix_log_prob in alive.items()
            for token_id, log_prob in enumerate(model.compute_log_probs(7, prefix))
        }
        min_log_prob, alive = max(candidates.values()) - 2, {}
        for tokens, log_prob in candidates.items():
            if log_prob <= min_log_prob:
                continue
            if tokens[-1] == EOS_ID:
                expected[tokens[:-1]] = log_prob / length
            elif length == 4:
                expected[tokens] = log_prob / length
            else:
                alive[tokens] = log_prob
    hypotheses = run_search(model, [[8], [7]], 200, pruning_threshold=2)[1]
    assert get_scores_by_tokens(hypotheses) == pytest.approx(expected, abs=1e-4)
