"""Word alignment: IBM model 1 with the diagonal prior of fast_align (Dyer et al., 2013).

Words are those of `dragoman.text.words.split_words`, so they are lowercase.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from dragoman.text.words import split_words

ITERATION_COUNT = 5
NULL_PROBABILITY = 0.08  # the prior of a word that translates no word
DIAGONAL_TENSION = 4.0
# A larger corpus is sampled: up to the first limit for the word counts, the second for EM.
MAX_CHARACTERS = 30_000_000
MAX_LINKS = 8_000_000  # a link is a source and a target position of one pair
MAX_SENTENCE_WORDS = 100
MIN_STORED_PROBABILITY = 0.02
MIN_LINK_PROBABILITY = 0.05  # in `align`

Array = NDArray[Any]
Splitter = Callable[[str], list[str]]  # from a sentence to its words


@dataclass(frozen=True, eq=False)
class TranslationTable:
    """The words of one language, and P(translation | word) as a compressed sparse row matrix."""

    words: list[str]  # in descending frequency
    translation_words: list[str]  # the other language's `words`
    counts: Array  # (words,)
    row_offsets: Array  # (words + 1,)
    translation_ids: Array  # (entries,), each row in descending probability
    probabilities: Array  # (entries,)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: word_id for word_id, word in enumerate(self.words)}

    @cached_property
    def _row_cache(self) -> dict[str, dict[str, float]]:
        return {}

    def get_count(self, word: str) -> int:
        """Return the frequency of the lowercase `word` in the corpus sample; 0 if it is unseen."""
        word_id = self.word_ids.get(word)
        return 0 if word_id is None else int(self.counts[word_id])

    def get_translations(self, word: str) -> dict[str, float]:
        """Return the translations of the lowercase `word`, in descending probability."""
        if word not in self._row_cache:
            word_id = self.word_ids.get(word)
            if word_id is None:
                return {}
            row = slice(*self.row_offsets[word_id : word_id + 2])
            translations = (self.translation_words[i] for i in self.translation_ids[row].tolist())
            self._row_cache[word] = dict(
                zip(translations, self.probabilities[row].tolist(), strict=True)
            )
        return self._row_cache[word]

    def get_probabilities(self, words: Sequence[str], translations: Sequence[str]) -> Array:
        """Return P(translation | word) as [word, translation]."""
        rows = (map(self.get_translations(word).get, translations, repeat(0.0)) for word in words)
        return np.fromiter(chain.from_iterable(rows), float).reshape(len(words), len(translations))


ARRAY_FIELDS = ("counts", "row_offsets", "translation_ids", "probabilities")


@dataclass(frozen=True)
class Lexicon:
    source: TranslationTable  # P(target word | source word)
    target: TranslationTable  # P(source word | target word)

    def save(self, path: Path) -> None:
        arrays = {}
        for side, table in (("source", self.source), ("target", self.target)):
            arrays[f"{side}.words"] = np.frombuffer("\n".join(table.words).encode(), np.uint8)
            arrays |= {f"{side}.{name}": getattr(table, name) for name in ARRAY_FIELDS}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(safetensors.numpy.save(arrays))

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = safetensors.numpy.load(path.read_bytes())

        def load_table(side: str, *vocabularies: list[str]) -> TranslationTable:
            words, translation_words = vocabularies
            fields = (arrays[f"{side}.{name}"] for name in ARRAY_FIELDS)
            return TranslationTable(words, translation_words, *fields)

        source_words, target_words = (
            arrays[f"{side}.words"].tobytes().decode().split() for side in ("source", "target")
        )
        return cls(
            load_table("source", source_words, target_words),
            load_table("target", target_words, source_words),
        )

    def get_link_probability(self, source_word: str, target_word: str) -> float:
        """Return the mean of both directions' probabilities; 1 for an unseen word and its copy."""
        translations = self.source.get_translations(source_word)
        if not translations and source_word == target_word:
            return 1.0
        reverse_probability = self.target.get_translations(target_word).get(source_word, 0.0)
        return (translations.get(target_word, 0.0) + reverse_probability) / 2

    def compute_link_probabilities(
        self, source_words: Sequence[str], target_words: Sequence[str]
    ) -> Array:
        """Return `get_link_probability` for all words, as [source word, target word]."""
        forward = self.source.get_probabilities(source_words, target_words)
        probabilities = (forward + self.target.get_probabilities(target_words, source_words).T) / 2
        for index, word in enumerate(source_words):
            if not self.source.get_translations(word):
                probabilities[index, [word == other for other in target_words]] = 1.0
        return probabilities

    def align(
        self, source_words: Sequence[str], target_words: Sequence[str]
    ) -> list[tuple[int, int]]:
        """Return the sorted (source index, target index) links between two lists of words.

        A link is the best one of its source word or of its target word. A word without a
        plausible translation in the other list has no link.
        """
        if not source_words or not target_words:
            return []
        probabilities = self.compute_link_probabilities(source_words, target_words)
        source_count, target_count = probabilities.shape
        source_indices, target_indices = np.ogrid[:source_count, :target_count]
        scores = probabilities * compute_diagonal_weights(
            source_indices, source_count, target_indices, target_count
        )
        scores[probabilities < MIN_LINK_PROBABILITY] = 0
        is_best = (scores == scores.max(0)) | (scores == scores.max(1, keepdims=True))
        return [(i, j) for i, j in np.argwhere(is_best & (scores > 0)).tolist()]


def train_lexicon(
    sources: Sequence[str], targets: Sequence[str], split: Splitter = split_words
) -> Lexicon:
    """Estimate both directions' word translation probabilities from aligned sentences."""
    sources, targets = list(sources), list(targets)
    order = np.random.RandomState(0).permutation(len(sources))  # stable across NumPy versions
    sizes = np.fromiter(map(len, chain(sources, targets)), int).reshape(2, -1).sum(0)
    sampled = order[sizes[order].cumsum() <= MAX_CHARACTERS].tolist()
    source, target = (
        _EncodedText([texts[i] for i in sampled], split) for texts in (sources, targets)
    )

    link_counts = source.lengths * target.lengths
    link_counts[np.maximum(source.lengths, target.lengths) > MAX_SENTENCE_WORDS] = 0
    link_counts[link_counts.cumsum() > MAX_LINKS] = 0
    # All arrays below have one element for each link. A token is an index into `word_ids`.
    pairs = np.repeat(np.arange(len(sampled), dtype=np.int32), link_counts)
    link_indices = (np.arange(len(pairs)) - (link_counts.cumsum() - link_counts)[pairs]).astype(
        np.int32
    )
    source_lengths, target_lengths = source.lengths[pairs], target.lengths[pairs]
    source_indices, target_indices = np.divmod(link_indices, target_lengths)
    weights = compute_diagonal_weights(
        source_indices, source_lengths, target_indices, target_lengths
    )
    source_tokens = source.offsets[pairs] + source_indices
    target_tokens = target.offsets[pairs] + target_indices
    del pairs, link_indices, source_lengths, target_lengths, source_indices, target_indices

    # An entry is a source word and a target word that occur in one pair.
    target_size = max(1, len(target.words))
    keys = source.word_ids[source_tokens] * target_size + target.word_ids[target_tokens]
    entry_keys, entries = np.unique(keys, return_inverse=True)
    source_ids, target_ids = np.divmod(entry_keys, target_size)
    forward = _run_em(entries, source_ids, target_tokens, target.word_ids, weights)
    backward = _run_em(entries, target_ids, source_tokens, source.word_ids, weights)
    return Lexicon(
        _build_table(source, target, source_ids, target_ids, forward),
        _build_table(target, source, target_ids, source_ids, backward),
    )


class _EncodedText:
    """One side of a corpus as a flat array of word ids."""

    def __init__(self, sentences: list[str], split: Splitter) -> None:
        word_lists = list(map(split, sentences))
        counter = Counter(chain.from_iterable(word_lists))
        self.words = sorted(counter, key=lambda word: (-counter[word], word))
        self.counts = np.array([counter[word] for word in self.words], np.uint32)
        id_by_word = {word: word_id for word_id, word in enumerate(self.words)}
        self.word_ids = np.fromiter(map(id_by_word.get, chain.from_iterable(word_lists)), np.int64)
        self.lengths = np.fromiter(map(len, word_lists), np.int32)
        self.offsets = self.lengths.cumsum(dtype=np.int64) - self.lengths


def compute_diagonal_weights(
    source_indices: Array, source_lengths: Any, target_indices: Array, target_lengths: Any
) -> Array:
    offsets = (source_indices + 0.5) / source_lengths - (target_indices + 0.5) / target_lengths
    return np.exp(-DIAGONAL_TENSION * np.abs(offsets))


def _run_em(
    entries: Array, given_ids: Array, tokens: Array, token_word_ids: Array, weights: Array
) -> Array:
    """Return P(generated word | given word) for each entry.

    `entries`, `tokens` (the generated ones) and `weights` are indexed by link, `given_ids` by
    entry, and `token_word_ids` by generated token.
    """
    if not len(entries):
        return np.zeros(0)
    weight_sums = np.bincount(tokens, weights, len(token_word_ids))
    priors = (1 - NULL_PROBABILITY) * weights / weight_sums[tokens]
    is_sampled = weight_sums > 0
    probabilities, null_probabilities = np.ones(len(given_ids)), np.ones(token_word_ids.max() + 1)
    for _ in range(ITERATION_COUNT):
        scores = probabilities[entries]
        scores *= priors
        null_scores = NULL_PROBABILITY * null_probabilities[token_word_ids] * is_sampled
        totals = np.bincount(tokens, scores, len(token_word_ids)) + null_scores + ~is_sampled
        scores /= totals[tokens]
        expected_counts = np.bincount(entries, scores)
        probabilities = expected_counts / np.bincount(given_ids, expected_counts)[given_ids]
        null_counts = np.bincount(token_word_ids, null_scores / totals)
        null_probabilities = null_counts / null_counts.sum()
    return probabilities


def _build_table(
    given: _EncodedText,
    generated: _EncodedText,
    given_ids: Array,
    generated_ids: Array,
    probabilities: Array,
) -> TranslationTable:
    # Rounding precedes sorting, so that the last bits of `exp` do not affect the order.
    probabilities = probabilities.astype(np.float16)
    kept = np.flatnonzero(probabilities >= MIN_STORED_PROBABILITY)
    kept = kept[np.lexsort((generated_ids[kept], -probabilities[kept], given_ids[kept]))]
    return TranslationTable(
        given.words,
        generated.words,
        given.counts,
        np.searchsorted(given_ids[kept], np.arange(len(given.words) + 1)).astype(np.uint32),
        generated_ids[kept].astype(np.uint32),
        probabilities[kept],
    )
