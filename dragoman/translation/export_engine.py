"""The search engine for a CTranslate2 export, on the CPU. Does not import torch."""

import ctypes
import json
import os
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import CancelledError
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import ctranslate2

from dragoman.models.engine import DecodingConstraints, Hypothesis, SearchBatch

MIN_LARGE_SEARCH_SOURCES = 1000

_engines: "weakref.WeakSet[ExportEngine]" = weakref.WeakSet()


def convert_ids_to_strings(token_ids: Iterable[int]) -> list[str]:
    """The export's tokens are the decimal ids, so that both engines share one tokenizer."""
    return list(map(str, token_ids))


class ExportEngine:
    def __init__(self, path: Path, constraints: DecodingConstraints, thread_count: int) -> None:
        # Kept for forked processes: the files on disk may have been replaced by then.
        self.files = {file.name: file.read_bytes() for file in path.iterdir() if file.is_file()}
        self.thread_count = thread_count
        self.is_cancelled = False  # ends the searches of other threads, which get no Ctrl-C
        self.translator: Any = self._create_translator()
        unigrams = [[token_id] for token_id in constraints.suppressed_ids]
        bigrams = [
            [whitespace_id, next_id]
            for whitespace_id in constraints.whitespace_ids
            for next_id in (constraints.eos_id, *constraints.whitespace_ids)
        ]
        self.suppressed_sequences = list(map(convert_ids_to_strings, unigrams + bigrams))
        # A multilingual decoder starts from another token, and is then forced to the language code.
        start_id = int(json.loads(self.files["config.json"])["decoder_start_token"])
        self.target_prefix = [] if start_id == constraints.bos_id else [str(constraints.bos_id)]
        _engines.add(self)

    def _create_translator(self) -> Any:
        self.submission_lock = threading.Lock()  # a forked child needs a new one too
        # One batch per core is faster than all cores on one batch.
        return ctranslate2.Translator(
            "export",
            files=dict(self.files),
            inter_threads=self.thread_count,
            intra_threads=1,
            max_queued_batches=self.thread_count,  # a longer queue delays other threads' searches
        )

    def search(
        self, batches: list[SearchBatch], beam_size: int, length_penalty: float, n_best: int
    ) -> list[list[Hypothesis]]:
        if self.translator is None:
            self.translator = self._create_translator()
        translator, prefix = self.translator, self.target_prefix
        # With a length penalty, CTranslate2 stops after a fixed number of finished hypotheses,
        # whatever their scores, which is safe only with `patience=2`. Without one, it also waits
        # for the best beam, and stops sooner. A penalty above 1 needs the longer search.
        exponent = length_penalty if length_penalty <= 1 else 0
        futures = []
        # Interleaved large searches would end together, and the cores would idle until the next.
        is_large = sum(len(batch.sources) for batch in batches) >= MIN_LARGE_SEARCH_SOURCES
        with self.submission_lock if is_large else nullcontext():
            for batch in batches:
                if self.is_cancelled:
                    raise CancelledError
                # This blocks while CTranslate2's queue is full.
                results = translator.translate_batch(
                    list(map(convert_ids_to_strings, batch.sources)),
                    target_prefix=[prefix] * len(batch.sources) if prefix else None,
                    asynchronous=True,
                    beam_size=beam_size,
                    patience=2 if beam_size > 1 else 1,
                    num_hypotheses=beam_size,
                    length_penalty=length_penalty - exponent,
                    max_input_length=0,
                    min_decoding_length=len(prefix) + 1,
                    max_decoding_length=len(prefix) + batch.max_output_length,
                    suppress_sequences=self.suppressed_sequences,
                    return_scores=True,
                )
                futures += [(future, batch.max_output_length) for future in results]

        def rank_hypotheses(result: Any, max_output_length: int) -> list[Hypothesis]:
            outputs = (tokens[len(prefix) :] for tokens in result.hypotheses)
            scored = [
                (tokens, score / min(len(tokens) + 1, max_output_length) ** exponent)  # with EOS
                for tokens, score in zip(outputs, result.scores, strict=True)
            ]
            scored.sort(key=lambda hypothesis: -hypothesis[1])
            return [Hypothesis(list(map(int, tokens)), score) for tokens, score in scored[:n_best]]

        return [rank_hypotheses(future.result(), max_length) for future, max_length in futures]


def _reset_after_fork() -> None:
    """A child inherits no worker threads, so each engine creates a new translator on first use."""
    for engine in _engines:
        # Leak the old one, because its destructor would wait for the missing threads.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine.translator))
        engine.translator = None


if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(after_in_child=_reset_after_fork)
