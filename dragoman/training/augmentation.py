"""Data augmentation on token ids, which reduces overfitting on small corpora."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dragoman.text.token_arrays import TokenArray, TokenPairs
from dragoman.text.tokenizer import BOS_ID


@dataclass(frozen=True)
class Augmentation:
    swap_probability: float  # that a pair is trained from target to source
    split_probability: float  # that a token is split into the two that BPE merged it from
    merge_table: NDArray[np.int32]  # [V, 2]: those two tokens, or -1 for an unmerged token

    def __call__(self, pairs: TokenPairs, seed: tuple[int, ...]) -> TokenPairs:
        rng = np.random.default_rng(seed)
        if self.swap_probability:
            pairs = _swap_source_and_target(pairs, rng.random(len(pairs)) < self.swap_probability)
        if self.split_probability:
            pairs = TokenPairs(
                self._split_tokens(pairs.source, rng), self._split_tokens(pairs.target, rng)
            )
        return pairs

    def _split_tokens(self, sentences: TokenArray, rng: Generator) -> TokenArray:
        """BPE dropout (Provilkov et al., 2020) by undoing merges, so that it needs no text."""
        ids, offsets = sentences.ids, sentences.offsets
        is_candidate = np.ones(len(ids), bool)
        while is_candidate.any():
            is_merged = self.merge_table[ids, 0] >= 0
            split_mask = is_candidate & is_merged & (rng.random(len(ids)) < self.split_probability)
            subtokens, counts = self.merge_table[ids[split_mask]], 1 + split_mask
            ids, is_candidate = ids.repeat(counts), split_mask.repeat(counts)
            ids[is_candidate] = subtokens.ravel()
            offsets = np.append(0, counts.cumsum())[offsets]
        return TokenArray(ids, offsets)


def _swap_source_and_target(pairs: TokenPairs, swap_mask: NDArray[np.bool_]) -> TokenPairs:
    """Requires a shared vocabulary. A swapped source ends in BOS, which marks the direction."""
    source, target, indices = pairs.source, pairs.target, np.arange(len(pairs))
    both_sides = TokenArray(
        np.append(source.ids, target.ids),
        np.append(source.offsets, target.offsets[1:] + len(source.ids)),
    )
    source = both_sides.take(indices + len(pairs) * swap_mask)
    target = both_sides.take(indices + len(pairs) * ~swap_mask)
    source.ids[source.offsets[1:][swap_mask] - 1] = BOS_ID
    return TokenPairs(source, target)
