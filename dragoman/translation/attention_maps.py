"""Word-level attention: of one sentence, and of a few held-out sentences for the report."""

import re
from bisect import bisect_left
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import tokenizers
from numpy.typing import NDArray

from dragoman.translation.torch_engine import TorchEngine

if TYPE_CHECKING:
    from dragoman.translation.translator import Translator

ATTENTION_MAP_COUNT = 3
PREFERRED_WORD_COUNT = 8
WORD_PATTERN = re.compile("[\u3040-\u9fff]|[^ \u3040-\u9fff]+")  # each Han or kana is a word
EOS_LABEL = "∎"


class Attention(NamedTuple):
    """The tokens are words and EOS. A notebook displays this as a heat map."""

    source_tokens: list[str]
    target_tokens: list[str]
    weights: NDArray[np.float64]  # [target token, source token]; each row sums to 1

    def to_html(self) -> str:
        """Return the heat map as a table, since Matplotlib cannot shape every script."""
        header = "".join(
            f'<th><bdi style="writing-mode:vertical-rl">{escape(token)}</bdi></th>'
            for token in self.source_tokens
        )
        rows = "".join(
            f"<tr><th><bdi>{escape(token)}</bdi></th>"
            + "".join(
                f'<td title="{weight:.3f}" style="background:rgba(31,95,191,{weight:.3f})"></td>'
                for weight in weights
            )
            + "</tr>"
            for token, weights in zip(self.target_tokens, self.weights, strict=True)
        )
        return f"<table><tr><th></th>{header}</tr>{rows}</table>"

    def _repr_html_(self) -> str:
        return self.to_html()


def compute_word_attention(
    translator: "Translator", source: str, hypothesis: str, tag: str
) -> Attention | None:
    """Return the teacher-forced attention, or None if `source` is longer than the model's limit."""
    assert isinstance(translator.engine, TorchEngine)
    tokenizer = translator.tokenizer
    source_ids = tokenizer.encode_sources([source], [tag])[0]
    target_ids = tokenizer.encode_targets([hypothesis])[0]
    if len(source_ids) > translator.preprocessing.max_position_count:
        return None  # attention is quadratic in the length, and such a map is unreadable
    token_weights = translator.engine.get_attention_weights(source_ids, target_ids).numpy()
    if prefix_length := len(tokenizer.source_prefix):
        token_weights, source_ids = token_weights[:, prefix_length:], source_ids[prefix_length:]
        token_weights = token_weights / token_weights.sum(1, keepdims=True).clip(min=1e-30)
    source_words, source_indices = _map_tokens_to_words(tokenizer.source, source)
    target_words, target_indices = _map_tokens_to_words(tokenizer.target, hypothesis)
    if len(source_ids) > len(source_indices):  # the first token is the tag
        source_words = [f"[{tag}]", *source_words]
        source_indices = [0, *(index + 1 for index in source_indices)]
    # Sum over the tokens of a source word, and average over those of a target word.
    target_mask = np.eye(len(target_words))[target_indices].T
    word_weights = target_mask @ token_weights @ np.eye(len(source_words))[source_indices]
    word_weights /= target_mask.sum(1, keepdims=True).clip(min=1)
    return Attention(source_words, target_words, word_weights)


def compute_attention_maps(
    translator: "Translator", sentences: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return maps for sentences near the preferred length, taken from each tag round-robin.

    The list is empty unless `translator` has the torch engine.
    """
    if not isinstance(translator.engine, TorchEngine):
        return []
    table = pd.DataFrame(sentences)
    table["length_difference"] = [
        abs(len(WORD_PATTERN.findall(source)) - PREFERRED_WORD_COUNT) for source in table["source"]
    ]
    table = table.sort_values("length_difference", kind="stable")
    table["rank_in_tag"] = table.groupby("tag").cumcount()
    selected = table.sort_values("rank_in_tag", kind="stable").head(ATTENTION_MAP_COUNT)
    rows = selected[["source", "output", "tag"]].values
    return [
        {"source": source_words, "target": target_words, "weights": weights.round(3).tolist()}
        for source_words, target_words, weights in filter(
            None, (compute_word_attention(translator, *row) for row in rows)
        )
    ]


def _map_tokens_to_words(tokenizer: tokenizers.Tokenizer, text: str) -> tuple[list[str], list[int]]:
    """Return the words of `text` and the word index of each token, both including EOS."""
    matches = list(WORD_PATTERN.finditer(text))
    word_ends = [match.end() for match in matches]
    word_indices = [bisect_left(word_ends, end) for _, end in tokenizer.encode(text).offsets]
    return [*(match[0] for match in matches), EOS_LABEL], [*word_indices, len(matches)]
