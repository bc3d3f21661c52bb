"""BLEU, chrF and chrF++ as functions of sacreBLEU's per-sentence sufficient statistics.

A corpus score depends only on the sum of its sentences' statistics, so a subset, a bootstrap
resample or a permutation is scored without tokenizing again.
"""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF

from dragoman.evaluation.ngrams import count_character_matches, count_word_matches

References = Sequence[Sequence[str]]  # all references of each sentence
FloatArray = NDArray[np.float64]

METRIC_KEYS = {"BLEU": "bleu", "chrF": "chrf", "chrF++": "chrf_pp"}  # MLflow refuses "+" in a key
METRIC_NAMES = tuple(METRIC_KEYS)
BLEU_ORDER = 4
CHRF_WORD_ORDER = 2  # of chrF++
# Hypothesis length, reference length, the matches of each order, the n-grams of each order.
BLEU_COLUMN_COUNT = 2 + 2 * BLEU_ORDER
# The hypothesis's n-grams, the reference's n-grams and the matches, for each order.
CHRF_COLUMN_COUNT = 3 * CHRF.CHAR_ORDER
# The n-grams of all references are held in memory, so references are read in chunks.
REFERENCE_CHUNK_SIZE = 256


def extract_statistics(
    systems: Sequence[Sequence[str]], references: References, tokenize: str, lowercase: bool
) -> FloatArray:
    """Return [system, sentence, statistic]: the columns of BLEU, of chrF and of chrF++."""
    if any(len(hypotheses) != len(references) for hypotheses in systems):
        raise ValueError(f"each system must have {len(references)} hypotheses")
    chunks = []
    for start in range(0, len(references), REFERENCE_CHUNK_SIZE):
        chunk = slice(start, start + REFERENCE_CHUNK_SIZE)
        bleu = BLEU(lowercase, True, tokenize, references=_build_streams(references[chunk]))
        # sacreBLEU has no public accessor for the statistics; its own PairedTest calls this one.
        columns = (
            [bleu._extract_corpus_statistics(hypotheses[chunk], None) for hypotheses in systems],
            [
                _extract_chrf_statistics(hypotheses[chunk], references[chunk], lowercase)
                for hypotheses in systems
            ],
        )
        chunks.append(np.concatenate(columns, axis=-1, dtype=np.float64))
    return np.concatenate(chunks, axis=1)


def compute_scores(totals: FloatArray) -> FloatArray:
    """Map summed statistics [..., statistic] to scores [..., metric] from 0 to 100."""
    bleu_totals, *chrf_totals = np.split(
        totals, [BLEU_COLUMN_COUNT, BLEU_COLUMN_COUNT + CHRF_COLUMN_COUNT], axis=-1
    )
    return np.stack([_compute_bleu(bleu_totals), *map(_compute_chrf, chrf_totals)], axis=-1)


def compute_length_ratio(totals: FloatArray) -> float:
    """Return the hypotheses' characters per character of the references that chrF selected."""
    hypothesis_length, reference_length = totals[BLEU_COLUMN_COUNT : BLEU_COLUMN_COUNT + 2]
    return float(hypothesis_length / max(1, reference_length))


def build_signatures(
    references: References, tokenize: str, lowercase: bool, **fields: int
) -> list[str]:
    """Return sacreBLEU's signature of each metric, with the additional `fields`."""
    reference_counts = set(map(len, references))
    nrefs = reference_counts.pop() if len(reference_counts) == 1 else "var"
    signatures = []
    streams = _build_streams(references[:1])
    metrics = {
        "BLEU": BLEU(lowercase, True, tokenize, references=streams),
        "chrF2": CHRF(lowercase=lowercase, references=streams),
        "chrF2++": CHRF(lowercase=lowercase, word_order=CHRF_WORD_ORDER, references=streams),
    }
    for name, metric in metrics.items():
        signature = metric.get_signature()
        signature.info |= {"nrefs": nrefs, **fields}
        signatures.append(f"{name}|{signature}")
    return signatures


def _build_streams(references: References) -> Any:
    """Transpose `references` to sacreBLEU's [reference, sentence], padded with None."""
    return list(zip_longest(*references))


def _extract_chrf_statistics(
    hypotheses: Sequence[str], references: References, lowercase: bool
) -> FloatArray:
    """Return the statistics of `CHRF._extract_corpus_statistics`, several times faster."""
    reference_counts = list(map(len, references))
    sentence_indices = np.repeat(np.arange(len(references)), reference_counts)
    sides = [[hypotheses[index] for index in sentence_indices.tolist()], list(chain(*references))]
    if lowercase:
        sides = [list(map(str.lower, texts)) for texts in sides]
    split_words = CHRF()._remove_punctuation
    words = [list(map(split_words, texts)) for texts in sides]
    counts = np.hstack(
        [
            count_character_matches(sides[0], sides[1], CHRF.CHAR_ORDER),
            count_word_matches(words[0], words[1], CHRF_WORD_ORDER),
        ],
        dtype=np.float64,
    )
    counts[..., 0] *= counts[..., 1] > 0  # sacreBLEU ignores an order that the reference lacks
    rows = counts.reshape(len(counts), -1)
    # Each metric uses the first of a sentence's references with its highest score.
    offsets = np.cumsum(reference_counts) - reference_counts
    return np.hstack(
        [
            columns[np.lexsort((-_compute_chrf(columns), sentence_indices))[offsets]]
            for columns in (rows[:, :CHRF_COLUMN_COUNT], rows)
        ]
    )


@np.errstate(divide="ignore", invalid="ignore")
def _compute_bleu(totals: FloatArray) -> FloatArray:
    hypothesis_length, reference_length = totals[..., 0], totals[..., 1]
    matches, ngram_counts = np.split(totals[..., 2:], 2, axis=-1)
    # smooth:exp credits the k-th order that has no match with 2^-k matches.
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    log_precision = np.log(smoothed / ngram_counts).mean(axis=-1)
    log_brevity_penalty = np.minimum(0, 1 - reference_length / hypothesis_length)
    is_defined = matches.any(axis=-1) & ngram_counts.all(axis=-1)
    return np.where(is_defined, 100 * np.exp(log_precision + log_brevity_penalty), 0)


@np.errstate(divide="ignore", invalid="ignore")
def _compute_chrf(totals: FloatArray) -> FloatArray:
    hypothesis_counts, reference_counts, matches = (totals[..., offset::3] for offset in range(3))
    # eff:yes averages over the orders that have n-grams on both sides.
    is_effective = (hypothesis_counts > 0) & (reference_counts > 0)
    # `cumsum` adds in sacreBLEU's order, so rounding breaks a tie between references equally.
    precision, recall = (
        np.where(is_effective, matches / counts, 0).cumsum(-1)[..., -1] / is_effective.sum(-1)
        for counts in (hypothesis_counts, reference_counts)
    )
    weight = CHRF.BETA**2
    f_score = (1 + weight) * precision * recall / (weight * precision + recall)
    return np.where(matches.any(axis=-1), 100 * f_score, 0)
