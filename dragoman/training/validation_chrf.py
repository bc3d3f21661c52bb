"""The chrF of a validation sample during training. It is displayed and logged, and selects nothing.

This module has its own greedy search: importing `translation` or `evaluation` would put them in
the training stages' fingerprints, so that editing them would retrain every model.
"""

import time
from pathlib import Path

import numpy as np
import torch

from dragoman.models.interface import PackedBatch
from dragoman.text.token_arrays import TokenArray, TokenPairs
from dragoman.text.tokenizer import Tokenizer
from dragoman.training.batches import sample_epoch_batches
from dragoman.training.loop import Callback, Trainer

SAMPLE_TOKENS = 3000  # of the sources
BATCH_TOKENS = 1000
MIN_INTERVAL_SECONDS = 60  # also before the first evaluation
# Fractions of the elapsed time: evaluations are scheduled within the first, aborted at the second.
TARGET_TIME_FRACTION, MAX_TIME_FRACTION = 0.02, 0.025


class ValidationChrf:
    """A callback that reports `validation_chrf` to `listeners`. It modifies no training state.

    Its schedule depends on the clock, so its scores are in no output file.
    """

    def __init__(self, tokenizer_directory: Path, listeners: list[Callback]) -> None:
        self.tokenizer_directory, self.listeners = tokenizer_directory, listeners
        self.spent_seconds = self.expected_seconds = 0.0

    def on_train_start(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.start_time = self.last_end_time = time.monotonic()

    def on_metrics(self, step: int, metrics: dict[str, float]) -> None:
        """The schedule does not depend on other metrics."""

    def on_step_end(self, step: int, total_steps: int) -> None:
        now = time.monotonic()
        elapsed = now - self.start_time
        if now - self.last_end_time < MIN_INTERVAL_SECONDS:
            return
        if self.spent_seconds + self.expected_seconds > TARGET_TIME_FRACTION * elapsed:
            return
        try:
            chrf = self.compute_chrf(now + MAX_TIME_FRACTION * elapsed - self.spent_seconds)
        except TimeoutError:
            chrf = None
        self.last_end_time = time.monotonic()
        duration = self.last_end_time - now
        self.spent_seconds += duration
        self.expected_seconds = 2 * duration if chrf is None else duration
        if chrf is not None:
            for listener in self.listeners:
                listener.on_metrics(step, {"validation_chrf": round(chrf, 2)})

    def compute_chrf(self, deadline: float) -> float:
        """Score the current weights. Raise TimeoutError after the `time.monotonic()` `deadline`."""
        from sacrebleu.metrics import CHRF  # a short training does not import it

        sample = _sample_pairs(self.trainer.validation_pairs)
        hypotheses, references = [], []
        self.trainer.model.eval()
        try:
            for indices in sample_epoch_batches(sample, BATCH_TOKENS, "tokens", (0,)):
                batch = sample.take(indices)
                max_length = 2 * int(batch.target.lengths.max()) + 10
                hypotheses += self._search_greedily(batch.source, max_length, deadline)
                references += [
                    ids.tolist() for ids in np.split(batch.target.ids, batch.target.offsets[1:-1])
                ]
        finally:
            self.trainer.model.train()
        decode = Tokenizer.load(self.tokenizer_directory).decode
        return CHRF().corpus_score([*map(decode, hypotheses)], [[*map(decode, references)]]).score

    @torch.no_grad()
    def _search_greedily(
        self, source: TokenArray, max_length: int, deadline: float
    ) -> list[list[int]]:
        model, device = self.trainer.model, self.trainer.context.device
        special_ids = self.trainer.architecture.special_ids
        state = model.encode(PackedBatch.from_arrays(source.ids, source.lengths, device))
        hypotheses: list[list[int]] = [[] for _ in source.lengths]
        alive_indices = torch.arange(len(hypotheses), device=device)
        tokens = torch.full_like(alive_indices, special_ids.bos)
        for _ in range(max_length):
            if time.monotonic() > deadline:
                raise TimeoutError
            hidden_states, state = model.decode_step(tokens, state)
            tokens = model.compute_logits(hidden_states).argmax(1)
            alive_mask = tokens != special_ids.eos
            if not alive_mask.any():
                break
            tokens, alive_indices = tokens[alive_mask], alive_indices[alive_mask]
            state = model.reorder_state(state, alive_mask.nonzero()[:, 0])
            for index, token in zip(alive_indices.tolist(), tokens.tolist(), strict=True):
                hypotheses[index].append(token)
        return hypotheses


def _sample_pairs(pairs: TokenPairs) -> TokenPairs:
    """Return the same random pairs at every call, with about `SAMPLE_TOKENS` source tokens."""
    indices = np.random.default_rng(0).permutation(len(pairs))
    pair_count = np.searchsorted(pairs.source.lengths[indices].cumsum(), SAMPLE_TOKENS) + 1
    return pairs.take(indices[:pair_count])
