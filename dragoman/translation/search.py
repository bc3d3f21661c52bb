"""Beam search for every neural architecture. Greedy search is `beam_size=1`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from dragoman.models.engine import DecodingConstraints, Hypothesis
from dragoman.models.interface import Model, PackedBatch
from dragoman.translation.shortlist import ShortlistedModel

TOPK_BLOCK_SIZE = 64
LOG2_E = math.log2(math.e)


@torch.inference_mode()
def beam_search(
    model: Model | ShortlistedModel,
    source: PackedBatch,
    constraints: DecodingConstraints,
    beam_size: int,
    length_penalty: float,
    max_output_lengths: Sequence[int],
    pruning_threshold: float = torch.inf,
) -> list[list[Hypothesis]]:
    """Return up to `beam_size` hypotheses for each source, best first.

    `max_output_lengths` has a limit in tokens for each source.

    A score is the cumulative log-probability / length^length_penalty, including EOS. A hypothesis
    is pruned if its cumulative log-probability is `pruning_threshold` below the best one of the
    same length (Freitag and Al-Onaizan, 2017).

    Shapes: A unfinished sentences, N alive hypotheses in total, C candidates per sentence.
    """
    device, eos_id = source.tokens.device, constraints.eos_id
    finished: list[list[Hypothesis]] = [[] for _ in source.token_mask]
    sentence_indices = torch.arange(len(finished), device=device)  # [A]
    max_lengths = torch.tensor(max_output_lengths, device=device)[:, None]  # [A, 1]
    finished_counts = torch.zeros_like(max_lengths)  # [A, 1]
    best_finished_scores = torch.full(max_lengths.shape, -torch.inf, device=device)  # [A, 1]
    state = model.encode(source)
    prefixes = torch.full((len(finished), 1), constraints.bos_id, device=device)  # [N, length]
    cumulative_log_probs = torch.zeros(len(finished), device=device)  # [N]
    alive_mask = torch.ones(len(finished), 1, dtype=torch.bool, device=device)  # [A, C], N true

    for length in range(1, max(max_output_lengths) + 1):
        hidden_states, state = model.decode_step(prefixes[:, -1], state)
        logits = _mask_logits(model.compute_logits(hidden_states).float(), prefixes, constraints)
        # At most one continuation of a hypothesis is EOS, so `beam_size` others remain.
        k = min(beam_size + 1, logits.shape[1])
        log_probs, token_ids = compute_topk_log_probs(logits, k)  # [N, k]

        # At most half of 2 * beam_size candidates end with EOS.
        expansions = log_probs.new_full((*alive_mask.shape, k), -torch.inf)
        expansions[alive_mask] = log_probs + cumulative_log_probs[:, None]
        candidate_count = min(2 * beam_size, expansions[0].numel())
        candidate_log_probs, flat_indices = expansions.flatten(1).topk(candidate_count)  # [A, C]
        hypothesis_indices = (alive_mask.flatten().cumsum(0) - 1).view(alive_mask.shape)
        backpointers = hypothesis_indices.gather(1, flat_indices // k)
        token_ids = token_ids[backpointers, flat_indices % k]
        scores = candidate_log_probs / length**length_penalty
        within_threshold = candidate_log_probs > candidate_log_probs[:, :1] - pruning_threshold
        is_last = (token_ids == eos_id) | (length == max_lengths)

        finished_mask = within_threshold & is_last
        finished_mask[:, beam_size:] = False
        rows, columns = finished_mask.nonzero(as_tuple=True)
        for sentence_index, prefix, token_id, score in zip(
            sentence_indices[rows].tolist(),
            prefixes[backpointers[rows, columns], 1:].tolist(),
            token_ids[rows, columns].tolist(),
            scores[rows, columns].tolist(),
            strict=True,
        ):
            tokens = prefix if token_id == eos_id else [*prefix, token_id]
            finished[sentence_index].append(Hypothesis(tokens, score))
        finished_counts += finished_mask.sum(1, keepdim=True)
        new_scores = scores.where(finished_mask, -torch.inf).amax(1, keepdim=True)
        best_finished_scores = best_finished_scores.maximum(new_scores)

        alive_mask = within_threshold & ~is_last
        alive_mask &= alive_mask.cumsum(1) <= beam_size
        # With `beam_size` finished hypotheses, the search continues only for a better one.
        needs_step = alive_mask & ((finished_counts < beam_size) | (scores > best_finished_scores))
        is_unfinished = needs_step.any(1)
        alive_mask &= is_unfinished[:, None]
        rows, columns = alive_mask.nonzero(as_tuple=True)
        if not len(rows):
            break
        cumulative_log_probs, backpointers, token_ids = (
            tensor[rows, columns] for tensor in (candidate_log_probs, backpointers, token_ids)
        )
        prefixes = torch.cat([prefixes.index_select(0, backpointers), token_ids[:, None]], dim=1)
        state = model.reorder_state(state, backpointers)
        rows = is_unfinished.nonzero()[:, 0]
        sentence_indices, max_lengths, finished_counts, best_finished_scores, alive_mask = (
            tensor.index_select(0, rows)
            for tensor in (
                sentence_indices,
                max_lengths,
                finished_counts,
                best_finished_scores,
                alive_mask,
            )
        )

    return [
        sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[:beam_size]
        for hypotheses in finished
    ]


def compute_topk_log_probs(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `logits.log_softmax(1).topk(k)`. Overwrites `logits` to save an [N, V] allocation."""
    top_logits, token_ids = compute_blockwise_topk(logits, k)
    max_logits = top_logits[:, :1]
    # On AMD CPUs, exp2 is twice as fast as exp.
    probs = torch.add(-LOG2_E * max_logits, logits, alpha=LOG2_E, out=logits).exp2_()
    return top_logits - max_logits - probs.sum(1, keepdim=True).log_(), token_ids


def compute_blockwise_topk(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `x.topk(k)` faster: the top k values lie in the k blocks with the largest maxima."""
    block_count = x.shape[1] // TOPK_BLOCK_SIZE
    remainder_start = block_count * TOPK_BLOCK_SIZE
    block_maxima = x[:, :remainder_start].unflatten(1, (block_count, TOPK_BLOCK_SIZE)).amax(2)
    block_starts = block_maxima.topk(min(k, block_count)).indices * TOPK_BLOCK_SIZE
    block_indices = block_starts[:, :, None] + torch.arange(TOPK_BLOCK_SIZE, device=x.device)
    remainder_indices = torch.arange(remainder_start, x.shape[1], device=x.device)
    indices = torch.cat([block_indices.flatten(1), remainder_indices.expand(len(x), -1)], dim=1)
    values, selected = x.gather(1, indices).topk(k)
    return values, indices.gather(1, selected)


def _mask_logits(logits: Tensor, prefixes: Tensor, constraints: DecodingConstraints) -> Tensor:
    """Apply `constraints` in place to the `logits` [N, V] that follow `prefixes` [N, length]."""
    logits[:, constraints.suppressed_ids] = -torch.inf
    if prefixes.shape[1] == 1:
        logits[:, constraints.eos_id] = -torch.inf
    whitespace_ids = constraints.whitespace_ids
    rows = torch.isin(prefixes[:, -1], prefixes.new_tensor(whitespace_ids)).nonzero()
    logits[rows, prefixes.new_tensor([constraints.eos_id, *whitespace_ids])] = -torch.inf
    return logits
