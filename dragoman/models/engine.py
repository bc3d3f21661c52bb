"""The interface between a Translator and the search that runs a model. Does not import torch."""

from typing import NamedTuple, Protocol

from dragoman.text.tokenizer import BOS_ID, EOS_ID


class Hypothesis(NamedTuple):
    tokens: list[int]  # without BOS and EOS
    score: float


class DecodingConstraints(NamedTuple):
    """The constraints that keep a translation on one line and non-empty.

    A suppressed token is never generated. EOS is never the first token. A whitespace token is
    followed neither by EOS nor by another whitespace token.
    """

    suppressed_ids: list[int]
    whitespace_ids: list[int]
    bos_id: int = BOS_ID  # the decoder's first input
    eos_id: int = EOS_ID


class SearchBatch(NamedTuple):
    """Encoded sources of equal length that are searched together."""

    sources: list[list[int]]
    max_output_length: int  # in tokens


class Engine(Protocol):
    def search(
        self, batches: list[SearchBatch], beam_size: int, length_penalty: float, n_best: int, /
    ) -> list[list[Hypothesis]]:
        """Return 1 to `n_best` hypotheses, best first, for each source of each batch in order."""
        ...
