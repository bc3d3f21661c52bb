"""Find the held-out sources that are at most one word edit away from a training source."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

# Most shorter sentences are one word away from some other, however little they share with it.
MIN_WORD_COUNT = 5
# In RE2 syntax. A character of a script without spaces counts as a word, and ፡ is Ge'ez's space.
CHARACTER_WORD_PATTERN = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}፡]"
)
NON_ALPHANUMERIC_PATTERN = r"[^\pL\pM\pN]+"
HASH_BASE = 0x9E3779B97F4A7C15  # odd, and therefore invertible modulo 2^64
INVERSE_HASH_BASE = np.uint64(pow(HASH_BASE, -1, 2**64))


def find_near_duplicates(
    sources: Sequence[str], training_batches: Iterable[pa.Array]
) -> NDArray[np.bool_]:
    """Return a mask of the `sources` with a word edit distance of 0 or 1 to a training source.

    Case and punctuation are ignored. Time is linear in the training words, and memory in one batch.
    """
    sentence_indices, whole, masked, deleted = _hash_variants(pa.array(sources, pa.string()))
    # A substitution gives equal masked variants; an insertion or a deletion makes one sentence
    # equal to a deleted variant of the other.
    codes, unique_hashes = zip(*map(pd.factorize, (masked, whole, deleted)), strict=True)
    lookups = [pd.Index(hashes) for hashes in unique_hashes]
    # The last element absorbs the index -1 of hashes that are absent.
    is_matched = [np.zeros(len(lookup) + 1, bool) for lookup in lookups]
    for batch in training_batches:
        _, whole, masked, deleted = _hash_variants(batch)
        for lookup, mask, hashes in zip(lookups, is_matched, (masked, deleted, whole), strict=True):
            mask[lookup.get_indexer(hashes)] = True

    word_matches = np.any(
        [mask[code] for mask, code in zip(is_matched, codes, strict=True)], axis=0
    )
    word_counts = np.bincount(sentence_indices, minlength=len(sources))
    match_counts = np.bincount(sentence_indices[word_matches], minlength=len(sources))
    return np.asarray((match_counts > 0) & (word_counts >= MIN_WORD_COUNT))


def _hash_variants(texts: pa.Array) -> tuple[NDArray[np.int64], Hashes, Hashes, Hashes]:
    """Return, for each word, its sentence's index and three polynomial hashes of the sentence.

    They hash the whole sentence, the sentence with that word masked, and with that word deleted.
    """
    sentence_indices, word_hashes = hash_words(texts)
    word_counts = np.bincount(sentence_indices, minlength=len(texts))
    ends = word_counts.cumsum()[sentence_indices]
    starts = ends - word_counts[sentence_indices]
    positions = np.arange(len(word_hashes)) - starts
    powers = np.full(word_counts.max(initial=0), HASH_BASE, np.uint64).cumprod()[positions]
    prefix_sums = np.concatenate([np.zeros(1, np.uint64), (word_hashes * powers).cumsum()])
    before, after = prefix_sums[:-1] - prefix_sums[starts], prefix_sums[ends] - prefix_sums[1:]
    whole = prefix_sums[ends] - prefix_sums[starts]
    return sentence_indices, whole, before + powers + after, before + after * INVERSE_HASH_BASE


def hash_words(texts: pa.Array) -> tuple[NDArray[np.int64], Hashes]:
    """Return each word's sentence index and hash."""
    # The search is much faster than the replacement, which most corpora do not need.
    if pc.any(pc.match_substring_regex(texts, CHARACTER_WORD_PATTERN)).as_py():
        texts = pc.replace_substring_regex(texts, CHARACTER_WORD_PATTERN, r" \0 ")
    sentences = pc.utf8_split_whitespace(texts)
    words = sentences.flatten().dictionary_encode()
    vocabulary = pc.replace_substring_regex(
        pc.utf8_lower(words.dictionary), NON_ALPHANUMERIC_PATTERN, ""
    ).to_numpy(zero_copy_only=False)
    word_ids = words.indices.to_numpy()
    is_word = (vocabulary != "")[word_ids]
    return (
        pc.list_parent_indices(sentences).to_numpy()[is_word],
        np.asarray(pd.util.hash_array(vocabulary, categorize=False), np.uint64)[word_ids[is_word]],
    )
