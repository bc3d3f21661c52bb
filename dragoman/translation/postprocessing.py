"""Post-processing of search results, shared by all engines."""

import math
from collections.abc import Callable, Iterable
from heapq import nlargest
from typing import Literal, NamedTuple

from dragoman.text.normalization import collapse_whitespace
from dragoman.text.segmentation import TokenCounter, join_segments, split_sentences
from dragoman.text.tokenizer import SPECIAL_TOKENS, UNK_ID

# Byte-level BPE can generate an incomplete UTF-8 sequence, which decodes to this character.
REPLACEMENT_CHARACTER = "\ufffd"


class Translation(NamedTuple):
    text: str
    score: float  # log-probability / length^penalty, summed over the line's segments


class SearchResult(NamedTuple):
    """A segment as the engine read and wrote it, for quality estimation."""

    source: str
    hypothesis: Translation
    is_repaired: bool


class TextResult(NamedTuple):
    translations: list[Translation]
    searches: list[SearchResult]
    is_from_memory: bool = False


class TranslationRecord(NamedTuple):
    """The result for one line, as `dragoman translate --json` prints it."""

    source: str
    translations: list[Translation]  # best first
    origin: Literal["model", "memory"]
    confidence: float  # from 0 to 1
    flags: list[str]

    def to_dict(self) -> dict[str, object]:
        translations = [translation._asdict() for translation in self.translations]
        return self._asdict() | {"translations": translations}


def is_valid_utf8(translation: Translation) -> bool:
    return REPLACEMENT_CHARACTER not in translation.text


def remove_invalid_utf8(translation: Translation) -> Translation:
    text = translation.text.replace(REPLACEMENT_CHARACTER, "").strip()
    return translation._replace(text=text or SPECIAL_TOKENS[UNK_ID])


def trim_surplus_sentences(
    source: str,
    translation: str,
    expected_token_count: float,
    count_tokens: TokenCounter,
    multi_sentence_training: bool,
) -> str:
    """Drop trailing sentences that exceed both the source's sentence count and the expected length.

    A model trained on rows of several sentences continues after translating a single one, usually
    by repeating it. Any other model's translation is trimmed only if it repeats a sentence.
    """
    sentences = split_sentences(translation)
    if len(sentences) < 2 or not (multi_sentence_training or len(set(sentences)) < len(sentences)):
        return translation
    counts = range(len(split_sentences(source)), len(sentences))
    prefixes = [translation, *(join_segments(sentences[:count]) for count in counts)]
    return min(prefixes, key=lambda text: abs(math.log(count_tokens(text) / expected_token_count)))


def deduplicate_translations(translations: Iterable[Translation]) -> list[Translation]:
    """Keep the first of the translations that differ only in tokenization or in kind of space."""
    unique: dict[str, Translation] = {}
    for translation in translations:
        unique.setdefault(collapse_whitespace(translation.text), translation)
    return list(unique.values())


def combine_n_best_lists(
    n_best_lists: list[list[Translation]],
    n: int,
    join_texts: Callable[[list[str]], str] = join_segments,
) -> list[Translation]:
    """Return the `n` best concatenations of one translation from each segment's list."""
    # A combination is its score and its nonzero ranks by segment index, which are few.
    combinations: list[tuple[float, dict[int, int]]] = [(0.0, {})]
    for index, translations in enumerate(n_best_lists):
        expansions = (
            (score + translation.score, {**ranks, index: rank} if rank else ranks)
            for score, ranks in combinations
            for rank, translation in enumerate(translations)
        )
        combinations = nlargest(n, expansions, key=lambda combination: combination[0])

    def join_combination(ranks: dict[int, int]) -> str:
        return join_texts(
            [translations[ranks.get(i, 0)].text for i, translations in enumerate(n_best_lists)]
        )

    return deduplicate_translations(
        Translation(join_combination(ranks), score) for score, ranks in combinations
    )
