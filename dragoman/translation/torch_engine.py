"""The search engine for any neural architecture, on any torch device."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dragoman.models.engine import DecodingConstraints, Hypothesis, SearchBatch
from dragoman.models.interface import PackedBatch
from dragoman.models.model_directory import ModelDirectory
from dragoman.models.storage import load_model
from dragoman.runtime.devices import DeviceName, select_device
from dragoman.runtime.thread_pool import Map, create_thread_pool, get_worker_count
from dragoman.translation.search import beam_search
from dragoman.translation.shortlist import ShortlistedModel

PRUNING_THRESHOLD = 2.5  # in log-probability; applies if only the best hypothesis is requested
# Each step of a search reads all weights, so batches are merged up to this many hypotheses, and
# up to this product of hypotheses, source length and hidden size, which bounds the caches.
MAX_MERGED_HYPOTHESES, MAX_MERGED_ELEMENTS = 512, 2**21
# `create_thread_pool` calls `torch.set_num_threads`, which is process-wide, so searches are
# serialized.
_search_lock = threading.Lock()


def _reset_after_fork() -> None:
    """A child inherits neither the lock's owner nor OpenMP's threads, and would wait for them."""
    global _search_lock
    _search_lock = threading.Lock()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(after_in_child=_reset_after_fork)


def group_batches(
    batches: list[SearchBatch], beam_size: int, hidden_size: int
) -> list[list[SearchBatch]]:
    """Group consecutive small batches, to be padded and searched as one."""
    groups: list[list[SearchBatch]] = []
    for batch in batches:
        merged = [*groups[-1], batch] if groups else []
        hypothesis_count = beam_size * sum(len(member.sources) for member in merged)
        length = max((len(member.sources[0]) for member in merged), default=0)
        element_count = hypothesis_count * length * hidden_size
        if 0 < hypothesis_count <= MAX_MERGED_HYPOTHESES and element_count <= MAX_MERGED_ELEMENTS:
            groups[-1] = merged
        else:
            groups.append([batch])
    return groups


class TorchEngine:
    # Intra-op threads spin at the end of each operator, so one that shares its core with other
    # work, such as a server's request threads, makes a search ten times slower.
    uses_intra_op_threads = True

    def __init__(
        self,
        directory: ModelDirectory,
        constraints: DecodingConstraints,
        shortlist: list[int] | None,
        device: DeviceName,
    ) -> None:
        self.device = select_device(device)
        self.model = load_model(directory, self.device)
        self.shortlist = shortlist or list(range(directory.config.vocabulary_sizes[-1]))
        self.shortlisted_model = ShortlistedModel(self.model, self.shortlist)
        self.bos_id = constraints.bos_id
        indices = {token_id: index for index, token_id in enumerate(self.shortlist)}
        self.shortlist_constraints = DecodingConstraints(
            [indices[token_id] for token_id in constraints.suppressed_ids],
            [indices[token_id] for token_id in constraints.whitespace_ids],
            indices[constraints.bos_id],
            indices[constraints.eos_id],
        )

    def search(
        self, batches: list[SearchBatch], beam_size: int, length_penalty: float, n_best: int
    ) -> list[list[Hypothesis]]:
        def search_group(group: list[SearchBatch]) -> list[list[Hypothesis]]:
            sources = [source for batch in group for source in batch.sources]
            return beam_search(
                self.shortlisted_model,
                PackedBatch.from_lists(sources, self.device),
                self.shortlist_constraints,
                beam_size,
                length_penalty,
                [batch.max_output_length for batch in group for _ in batch.sources],
                PRUNING_THRESHOLD if n_best == 1 else torch.inf,
            )

        groups = group_batches(batches, beam_size, self.model.embeddings.output.shape[1])
        with _search_lock, self._create_thread_pool(len(groups)) as parallel_map:
            batch_results = list(parallel_map(search_group, groups))
        return [
            [
                Hypothesis([self.shortlist[index] for index in indices], score)
                for indices, score in hypotheses[:n_best]
            ]
            for results in batch_results
            for hypotheses in results
        ]

    @contextmanager
    def _create_thread_pool(self, batch_count: int) -> Iterator[Map]:
        thread_count = torch.get_num_threads()
        worker_count = get_worker_count(batch_count) if self.device.type == "cpu" else 1
        try:
            if not self.uses_intra_op_threads:
                torch.set_num_threads(worker_count)
            with create_thread_pool(worker_count) as parallel_map:
                yield parallel_map
        finally:
            if not self.uses_intra_op_threads:
                torch.set_num_threads(thread_count)

    @torch.inference_mode()
    def get_attention_weights(self, source_ids: list[int], target_ids: list[int]) -> torch.Tensor:
        """Return the teacher-forced attention of each target token to the source, [T, S]."""
        source, decoder_input = (
            PackedBatch.from_lists([ids], self.device)
            for ids in (source_ids, [self.bos_id, *target_ids[:-1]])
        )
        return self.model.get_attention_weights(source, decoder_input)[0].cpu()
