"""Corpus and sentence scores of detokenized hypotheses against all references."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import numpy as np
import regex
from pydantic import Field
from sacrebleu.metrics import BLEU

from dragoman.evaluation.baseline_config import BaselineList
from dragoman.evaluation.metrics import (
    METRIC_KEYS,
    FloatArray,
    References,
    compute_length_ratio,
    compute_scores,
    extract_statistics,
)
from dragoman.runtime.config import Config

KANA = r"\p{Hiragana}\p{Katakana}"
# Scripts without spaces between words, besides Han and kana. Line_Break=SA is Thai, Lao, Khmer,
# Myanmar and the Tai scripts.
UNSPACED_SCRIPTS = r"\p{Line_Break=SA}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}"
# Punctuation such as ፡ ። । ، ։ that 13a leaves attached to words. Latin-1 and General Punctuation
# (« ¿ „ ’) are excluded, because published scores of European languages use 13a.
SCRIPT_PUNCTUATION_PATTERN = regex.compile(r"(?![\x00-\xff\u2000-\u206f])\p{P}")
MIN_SCRIPT_PUNCTUATION_FRACTION = 0.05  # of the sentences


class ScoreConfig(Config):
    tokenize: Literal["auto", "13a", "intl", "zh", "char", "none"]
    baselines: BaselineList = Field(default_factory=list)


def select_tokenizer(tokenize: str, references: References) -> str:
    """Resolve `tokenize="auto"` to the sacreBLEU tokenizer for the references' script."""
    if tokenize != "auto":
        return tokenize
    texts = [alternatives[0] for alternatives in references]
    letter_counts = Counter(filter(str.isalpha, "".join(texts)))

    def compute_letter_fraction(character_class: str) -> float:
        letters = regex.findall(f"[{character_class}]", "".join(letter_counts))
        return sum(letter_counts[letter] for letter in letters) / max(1, letter_counts.total())

    # Korean has spaces, but attaches particles to words; sacreBLEU's ko-mecab needs a dictionary.
    if (
        compute_letter_fraction(KANA) > 0.1
        or compute_letter_fraction(UNSPACED_SCRIPTS + r"\p{Hangul}") > 0.3
    ):
        return "char"
    if compute_letter_fraction(r"\p{Han}") > 0.2:
        return "zh"
    punctuated_fraction = fmean(bool(SCRIPT_PUNCTUATION_PATTERN.search(text)) for text in texts)
    return "intl" if punctuated_fraction >= MIN_SCRIPT_PUNCTUATION_FRACTION else "13a"


def compute_sentence_bleu2(hypothesis: Sequence[str], reference: Sequence[str]) -> float:
    """Return min(1, exp(1 − |ref| / |hyp|)) × (p1 + p2) / 2; a single token uses p1 alone."""
    if not hypothesis:
        return 0.0

    def compute_precision(order: int) -> float:
        hypothesis_ngrams, reference_ngrams = (
            Counter(zip(*(tokens[offset:] for offset in range(order)), strict=False))
            for tokens in (hypothesis, reference)
        )
        return (hypothesis_ngrams & reference_ngrams).total() / hypothesis_ngrams.total()

    brevity_penalty = min(1.0, math.exp(1 - len(reference) / len(hypothesis)))
    return brevity_penalty * fmean(map(compute_precision, (1, 2)[: len(hypothesis)]))


def aggregate_statistics(statistics: FloatArray) -> dict[str, Any]:
    """Return the rounded corpus scores of [sentence, statistic]."""
    totals = statistics.sum(axis=0)
    scores = zip(METRIC_KEYS.values(), compute_scores(totals).tolist(), strict=True)
    return {key: round(score, 2) for key, score in scores} | {
        "length_ratio": round(compute_length_ratio(totals), 4),
        "sentences": len(statistics),
    }


@dataclass(frozen=True)
class SentenceScores:
    """One system's per-sentence values, from which any subset of the sentences is scored."""

    statistics: FloatArray  # [sentence, statistic]
    exact_match: FloatArray  # [sentence]
    bleu2: FloatArray  # [sentence]

    def aggregate(self, indices: list[int] | slice = slice(None)) -> dict[str, Any]:
        return aggregate_statistics(self.statistics[indices]) | {
            "exact_match": round(fmean(self.exact_match[indices]), 4),
            "sentence_bleu2": round(fmean(self.bleu2[indices]), 4),
        }

    def aggregate_by(self, labels: Sequence[str]) -> dict[str, Any]:
        """Return the scores of the sentences with each label, sorted by label."""
        groups: dict[str, list[int]] = {}
        for index, label in enumerate(labels):
            groups.setdefault(label, []).append(index)
        return {label: self.aggregate(groups[label]) for label in sorted(groups)}


@dataclass(frozen=True)
class Scorer:
    """No score depends on the kind of whitespace: `str.split` also splits at no-break spaces."""

    references: References
    tokenize: str
    lowercase: bool = False

    def score_sentences(self, hypotheses: Sequence[str]) -> SentenceScores:
        tokenizer = BLEU(tokenize="none" if self.tokenize == "13a" else self.tokenize).tokenizer
        exact_match, bleu2 = [], []
        for hypothesis, alternatives in zip(hypotheses, self.references, strict=True):
            texts = [
                " ".join((text.lower() if self.lowercase else text).split())
                for text in (hypothesis, *alternatives)
            ]
            tokens, *reference_tokens = (tokenizer(text).split() for text in texts)
            exact_match.append(texts[0] in texts[1:])
            bleu2.append(
                max(compute_sentence_bleu2(tokens, reference) for reference in reference_tokens)
            )
        statistics = extract_statistics(
            [hypotheses], self.references, self.tokenize, self.lowercase
        )
        return SentenceScores(statistics[0], np.array(exact_match, float), np.array(bleu2))

    def compute_corpus_scores(self, hypotheses: Sequence[str]) -> dict[str, Any]:
        return self.score_sentences(hypotheses).aggregate()
