"""Word F1 by the frequency of the word in training, as in compare-mt (Neubig et al., 2019)."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dragoman.evaluation.near_duplicates import hash_words

MIN_FREQUENCY_BY_LABEL = {"0": 0, "1": 1, "2–4": 2, "5–19": 5, "20–99": 20, "100 or more": 100}


class WordBucket(NamedTuple):
    label: str
    reference_word_count: int
    f1_by_system: dict[str, float]


def count_words(batches: Iterable[pa.Array]) -> "pd.Series[int]":
    """Return the frequency of each word's hash. Case and punctuation are ignored."""
    counts = pd.Series([], np.zeros(0, np.uint64), int)
    for batch in batches:
        counts = pd.concat([counts, pd.Series(hash_words(batch)[1]).value_counts()])
        counts = counts.groupby(level=0, sort=False).sum()
    return counts


def compute_word_accuracy(
    hypotheses: Mapping[str, Sequence[str]],
    references: Sequence[str],
    frequencies: "pd.Series[int]",
) -> list[WordBucket]:
    """Score each frequency bucket that occurs in `references`. `frequencies`: `count_words`."""
    minimums = list(MIN_FREQUENCY_BY_LABEL.values())

    def sum_by_bucket(counts: "pd.Series[int]") -> list[float]:
        word_frequencies = frequencies.reindex(counts.index.get_level_values("word"), fill_value=0)
        buckets = np.digitize(word_frequencies, minimums) - 1
        return list(map(float, np.bincount(buckets, counts, len(minimums))))

    reference_counts = _count_sentence_words(references)
    reference_totals, f1_scores = sum_by_bucket(reference_counts), {}
    for name, texts in hypotheses.items():
        counts = _count_sentence_words(texts)
        matches = counts.clip(upper=reference_counts.reindex(counts.index, fill_value=0))
        totals = np.add(sum_by_bucket(counts), reference_totals)
        f1_scores[name] = (2 * np.array(sum_by_bucket(matches)) / totals.clip(1)).tolist()
    return [
        WordBucket(label, int(total), {name: scores[index] for name, scores in f1_scores.items()})
        for index, label in enumerate(MIN_FREQUENCY_BY_LABEL)
        if (total := reference_totals[index])
    ]


def _count_sentence_words(texts: Sequence[str]) -> "pd.Series[int]":
    sentence_indices, word_hashes = hash_words(pa.array(texts, pa.string()))
    return pd.DataFrame({"sentence": sentence_indices, "word": word_hashes}).value_counts(
        sort=False
    )
