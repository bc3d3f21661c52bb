"""Statistical detectors of pairs that are probably wrong: swapped, shifted or in another script.

They need no language model; each compares rows with the rest of the corpus.
"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dragoman.corpus.sentence_keys import SIDES
from dragoman.text.unicode_scripts import get_script

SAMPLE_SIZE = 5000
CHUNK_SIZE = 10_000  # rows
MAX_SCORED_CHARACTERS = 100  # per text
# Scripts that one language mixes freely.
SCRIPT_ALIASES = {"Hiragana": "Han", "Katakana": "Han"}

TRIGRAM_TABLE_SIZE = 2**18 - 5  # a prime
SELF_TRAINING_ITERATIONS = 3
# Each side of a swapped pair has at least this log-likelihood ratio for the opposite language.
MIN_SWAP_LOG_RATIO = 12

SHIFT_OFFSETS = (1, -1, 2, -2, 3, -3)
SHIFT_WINDOW_SIZE = 100
MIN_SHIFT_Z_SCORE = 4.5
MIN_COOCCURRENCE_COUNT, MIN_DICE = 3, 0.2


def find_script_outliers(texts: "pd.Series[str]") -> tuple[str, NDArray[Any]]:
    """Return the script that most `texts` contain, and a mask of those with only other letters."""
    scripts: Counter[str] = Counter()
    letters = set()
    for text in _sample_rows(texts):
        text_letters = set(filter(str.isalpha, text))
        scripts.update(sorted({_get_script_family(letter) for letter in text_letters}))
        letters |= text_letters
    if not scripts:
        return "", np.zeros(len(texts), bool)
    main_script = scripts.most_common(1)[0][0]
    main_letters = "".join(sorted(c for c in letters if _get_script_family(c) == main_script))
    is_outlier = np.array(texts.str.contains(r"\pL") & ~texts.str.contains(f"[{main_letters}]"))
    # The sample lacks the rare letters of a large script.
    is_outlier[is_outlier] = [
        main_script not in map(_get_script_family, set(text)) for text in texts[is_outlier].tolist()
    ]
    return main_script, is_outlier


def find_swapped_pairs(pairs: pd.DataFrame, reference_pairs: pd.DataFrame) -> NDArray[Any]:
    """Return a mask of `pairs` whose direction is opposite to that of most `reference_pairs`.

    A naive Bayes classifier on byte trigrams learns to tell the sources from the targets.
    """
    sample = _sample_rows(reference_pairs)
    source_trigrams, target_trigrams = (_hash_trigrams(sample[side]) for side in SIDES)
    is_swapped = np.zeros(len(sample), bool)
    # Self-training removes the swapped pairs' own effect on the classifier.
    for _ in range(SELF_TRAINING_ITERATIONS):
        weights = _compute_log_frequencies(source_trigrams, target_trigrams, is_swapped)
        weights -= _compute_log_frequencies(target_trigrams, source_trigrams, is_swapped)
        is_swapped = _score_texts(source_trigrams, weights) < _score_texts(target_trigrams, weights)

    def score_side(side: str) -> NDArray[Any]:
        starts = range(0, len(pairs), CHUNK_SIZE)
        chunks = (pairs[side].iloc[start : start + CHUNK_SIZE] for start in starts)
        return np.concatenate([_score_texts(_hash_trigrams(chunk), weights) for chunk in chunks])

    return np.asarray(np.minimum(-score_side("source"), score_side("target")) > MIN_SWAP_LOG_RATIO)


def find_shifted_ranges(pairs: pd.DataFrame) -> list[tuple[int, int, int]]:
    """Return (first row, last row, offset) where source i matches target i + offset better.

    The evidence is the agreement of lengths (Gale and Church, 1993) and of frequent words.
    """
    if len(pairs) < SHIFT_WINDOW_SIZE // 2:
        return []
    lengths = (pairs[side].str.len().to_numpy() for side in SIDES)
    source_lengths, target_lengths = (np.log(side_lengths + 5) for side_lengths in lengths)
    target_lengths += np.median(source_lengths) - np.median(target_lengths)
    source_bits, target_bits = _compute_word_bitsets(pairs)

    def compute_costs(offset: int) -> Any:
        length_costs = np.abs(source_lengths - np.roll(target_lengths, -offset))
        match_counts = np.bitwise_count(source_bits & np.roll(target_bits, -offset))
        return length_costs - match_counts / (np.bitwise_count(source_bits) + 1)

    candidates, aligned_costs = [], compute_costs(0)
    window = np.ones(min(SHIFT_WINDOW_SIZE, len(pairs)))
    for offset in SHIFT_OFFSETS:
        gains = aligned_costs - compute_costs(offset)
        z_scores = np.convolve(gains, window, "valid") / np.sqrt(
            np.convolve(gains**2, window, "valid") + 1e-9
        )
        window_starts = np.flatnonzero(z_scores > MIN_SHIFT_Z_SCORE)
        gap_indices = np.flatnonzero(np.diff(window_starts) > 2 * len(window)) + 1
        for run in filter(len, np.split(window_starts, gap_indices)):
            # Trim the run of windows to the rows with the highest total gain.
            totals = np.r_[0, gains[run[0] : run[-1] + len(window)].cumsum()]
            end = (totals - np.minimum.accumulate(totals)).argmax()
            start = totals[:end].argmin()
            candidates.append((totals[end] - totals[start], run[0] + start, run[0] + end, offset))

    ranges, is_covered = [], np.zeros(len(pairs), bool)
    for _, start, end, offset in sorted(candidates, reverse=True):
        if is_covered[start:end].mean() < 0.5:
            is_covered[start:end] = True
            ranges.append((int(start), int(end - 1), offset))
    return sorted(ranges)


def _compute_word_bitsets(pairs: pd.DataFrame) -> list[NDArray[np.uint64]]:
    """Return a 64-bit set per source and per target; a word and its translation set the same bit.

    The translations are the word pairs with a high Dice coefficient in a sample of `pairs`.
    """
    sample = _sample_rows(pairs)
    sources, targets = (
        _split_words(sample[side]).reset_index().drop_duplicates() for side in SIDES
    )
    for words in (sources, targets):
        words["frequency"] = words.groupby("word")["row"].transform("size")
    cooccurrences = sources.merge(targets, on="row", suffixes=("_source", "_target"))
    lexicon = cooccurrences.drop(columns="row").value_counts().reset_index()
    lexicon["dice"] = (
        2 * lexicon["count"] / (lexicon["frequency_source"] + lexicon["frequency_target"])
    )
    lexicon = lexicon[(lexicon["count"] >= MIN_COOCCURRENCE_COUNT) & (lexicon["dice"] >= MIN_DICE)]
    lexicon = lexicon.sort_values("dice", ascending=False, kind="stable").drop_duplicates(
        "word_source"
    )
    lexicon["bit"] = np.uint64(1) << (pd.factorize(lexicon["word_target"])[0] % 64).astype(
        np.uint64
    )

    bitsets = [np.zeros(len(pairs), np.uint64) for _ in SIDES]
    for side, bitset in zip(SIDES, bitsets, strict=True):
        bits = np.r_[lexicon["bit"], np.zeros(1, np.uint64)]  # the last is for unknown words
        vocabulary = pa.array(lexicon[f"word_{side}"])
        for start in range(0, len(pairs), CHUNK_SIZE):
            words = _split_words(pairs[side].iloc[start : start + CHUNK_SIZE])
            word_ids = pc.index_in(pa.array(words), vocabulary).fill_null(len(lexicon))
            np.bitwise_or.at(bitset, start + words.index, bits[word_ids.to_numpy()])
    return bitsets


def _split_words(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Return the lowercased words of the prefixes of `texts`, indexed by position in `texts`."""
    word_lists = pc.utf8_split_whitespace(pa.array(_get_prefixes(texts)))
    words = pc.utf8_trim(pc.list_flatten(word_lists), '.,!?"')
    row_indices = pd.Index(pc.list_parent_indices(word_lists).to_numpy(), name="row")
    return pd.Series(pd.array(words, dtype="str"), row_indices, name="word")


def _get_prefixes(texts: "pd.Series[str]") -> "pd.Series[str]":
    return texts.str.slice(0, MAX_SCORED_CHARACTERS).str.lower()


def _sample_rows(rows: Any) -> Any:
    return rows.sample(min(SAMPLE_SIZE, len(rows)), random_state=0)


def _get_script_family(character: str) -> str:
    script = get_script(character)
    return SCRIPT_ALIASES.get(script, script)


def _hash_trigrams(texts: "pd.Series[str]") -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the table index of each byte trigram in `texts`, and the index of its text."""
    encoded = [f" {prefix} ".encode() for prefix in _get_prefixes(texts).tolist()]
    data = np.frombuffer(b"".join(encoded) + b"  ", np.uint8).astype(np.int32)
    trigrams = (data[:-2] << 16 | data[1:-1] << 8 | data[2:]) % TRIGRAM_TABLE_SIZE
    return trigrams, np.repeat(np.arange(len(encoded)), list(map(len, encoded)))


def _compute_log_frequencies(own: Any, opposite: Any, is_swapped: NDArray[Any]) -> Any:
    """Count the trigrams of one language, which a swapped pair has on the `opposite` side."""
    trigrams = np.concatenate([own[0][~is_swapped[own[1]]], opposite[0][is_swapped[opposite[1]]]])
    # Smoothing relative to the total gives an unseen trigram the same frequency in both languages.
    return np.log(np.bincount(trigrams, minlength=TRIGRAM_TABLE_SIZE) / len(trigrams) + 2e-5)


def _score_texts(hashed: Any, weights: NDArray[Any]) -> NDArray[Any]:
    trigrams, text_indices = hashed
    return np.bincount(text_indices, weights[trigrams])
