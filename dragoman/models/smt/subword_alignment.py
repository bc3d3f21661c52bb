"""Word links as the mean of several alignments, of words and of subwords.

Subwords share the statistics of a word's inflected forms, and the alignments' errors differ.
"""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from dragoman.models.smt.alignment import CorpusSide, Links, align_words
from dragoman.models.smt.arrays import Array
from dragoman.models.smt.tokenization import TAG_SEPARATOR, extract_letters, get_stem
from dragoman.text.token_arrays import TokenArray

# The source's and the target's unit, and the iteration counts of IBM model 1 and of the HMM.
ALIGNMENTS = (
    ("words", "words", 4, 0),
    ("words", "words", 3, 3),
    ("prefixes", "subwords", 4, 0),
    ("subwords", "subwords", 2, 2),
)
PREFIX_LENGTH = 5
SOURCE_VOCABULARY_SIZE, TARGET_VOCABULARY_SIZE = 2500, 1000
# The alignment's time is cubic in a sentence's subword count.
MAX_WORD_CHARACTERS, MAX_WORD_SUBWORDS = 40, 6


class _SegmentedSide(NamedTuple):
    side: CorpusSide
    word_tokens: Array  # for each subword token, the index of its word token
    fractions: Array  # for each subword token, its fraction of the word's characters


def align_subwords(
    source: TokenArray, target: TokenArray, source_words: list[str], target_words: list[str]
) -> Links:
    """Return the links between the word tokens. Every sentence must have a word."""
    stem_ids: dict[str, int] = defaultdict(count().__next__)
    sources = _segment_side(source, source_words, SOURCE_VOCABULARY_SIZE, stem_ids)
    targets = _segment_side(target, target_words, TARGET_VOCABULARY_SIZE, stem_ids)
    total = sparse.csr_array((len(source.ids), len(target.ids)))
    for source_unit, target_unit, *iteration_counts in ALIGNMENTS:
        left, right = sources[source_unit], targets[target_unit]
        i, j, posteriors = align_words(left.side, right.side, *iteration_counts)
        # A link counts by the larger fraction that it covers of a word that may be split.
        posteriors *= np.maximum(
            left.fractions[i] * (source_unit == "subwords"), right.fractions[j]
        )
        coordinates = (left.word_tokens[i], right.word_tokens[j])
        total += sparse.csr_array((posteriors, coordinates), shape=total.shape)
    links = total.tocoo()
    return Links(links.row, links.col, np.minimum(links.data / len(ALIGNMENTS), 1))


def _segment_side(
    sentences: TokenArray, words: list[str], vocabulary_size: int, stem_ids: dict[str, int]
) -> dict[str, _SegmentedSide]:
    """Return `sentences` in each unit of `ALIGNMENTS`. `stem_ids` gains the units' stems."""
    letters = list(map(extract_letters, words))
    segmentations = {
        "words": [[word.rpartition(TAG_SEPARATOR)[2].lower()] for word in words],
        "prefixes": [[word[:PREFIX_LENGTH]] for word in letters],
        "subwords": _split_subwords(sentences, letters, vocabulary_size),
    }
    return {
        unit: _replace_words(sentences, words, segmentation, stem_ids)
        for unit, segmentation in segmentations.items()
    }


def _split_subwords(
    sentences: TokenArray, words: list[str], vocabulary_size: int
) -> list[list[str]]:
    """Return each word's subwords under a byte-pair encoding that is trained on `sentences`."""
    words = [word[:MAX_WORD_CHARACTERS] for word in words]
    word_counts = np.bincount(sentences.ids, minlength=len(words)).tolist()
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.train_from_iterator(
        (f"{word} " * word_count for word, word_count in zip(words, word_counts, strict=True)),
        trainers.BpeTrainer(vocab_size=vocabulary_size, show_progress=False),
    )
    return [tokenizer.encode(word).tokens[:MAX_WORD_SUBWORDS] or ["_"] for word in words]


def _replace_words(
    sentences: TokenArray, words: list[str], segmentation: list[list[str]], stem_ids: dict[str, int]
) -> _SegmentedSide:
    """Replace each word with its subwords, which keep its tag. `stem_ids` gains their stems."""
    subword_ids: dict[tuple[str, str], int] = defaultdict(count().__next__)
    tags = (word.rpartition(TAG_SEPARATOR)[0] for word in words)
    id_lists = [
        [subword_ids[tag, subword] for subword in subwords]
        for tag, subwords in zip(tags, segmentation, strict=True)
    ]
    spellings = TokenArray.from_chunks([id_lists])
    indices, subword_counts = spellings.get_token_indices(sentences.ids.astype(np.int64))
    ids = spellings.ids[indices]
    word_tokens = np.repeat(np.arange(len(subword_counts)), subword_counts)
    offsets = np.append(0, subword_counts.cumsum())[sentences.offsets]
    lengths = np.array([len(subword) for _, subword in subword_ids])[ids]
    stems = np.array([stem_ids[tag + get_stem(subword)] for tag, subword in subword_ids])
    return _SegmentedSide(
        CorpusSide(TokenArray(ids, offsets), stems),
        word_tokens,
        lengths / np.bincount(word_tokens, lengths)[word_tokens],
    )
