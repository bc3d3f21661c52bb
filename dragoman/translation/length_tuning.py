"""Tuning the length penalty on the validation set (`decode.length_penalty: auto`)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import CHRF

from dragoman.models.model_directory import ModelDirectory
from dragoman.translation.manifest import save_manifest
from dragoman.translation.translator import Translator

NEUTRAL_PENALTY = 1.0
# In the order of the trials, for output that is too short and for output that is too long.
HIGHER_PENALTIES, LOWER_PENALTIES = (1.5, 2.5, 4.0), (0.5, 0.0)
MAX_SAMPLE_SENTENCES, MAX_SAMPLE_CHARACTERS = 300, 25_000
# Deviations of the length ratio from 1: below the first, the neutral penalty is kept; below the
# second, another one needs a significant gain.
NEGLIGIBLE_LENGTH_ERROR, MAX_LENGTH_ERROR = 0.03, 0.1
MIN_Z_SCORE = 2.0
# A statistical engine is fast, and its output length is about linear in the penalty. The target
# ratio leaves a margin below MAX_LENGTH_ERROR for other text.
STATISTICAL_LENGTH_RATIO, STATISTICAL_SAMPLE_SCALE = 1.07, 4
PROBE_PENALTY, MAX_STATISTICAL_PENALTY = 1.15, 2.0

Sentence = dict[str, Any]  # with the keys source, tag and references


@dataclass(frozen=True)
class _Trial:
    penalty: float
    length_ratio: float
    chrf_pp: float
    sentence_scores: NDArray[Any]

    @property
    def length_error(self) -> float:
        return abs(self.length_ratio - 1)


def write_tuned_length_penalty(
    directory: ModelDirectory, translator: Translator, sentences: list[Sentence]
) -> float:
    """Store the result of `tune_length_penalty` in the manifest; reload `translator` afterwards."""
    penalty, manifest = tune_length_penalty(translator, sentences), translator.manifest
    search = manifest.search.model_copy(update={"length_penalty": penalty})
    save_manifest(directory, search, manifest.shortlist, manifest.multi_sentence_training)
    return penalty


def tune_length_penalty(translator: Translator, sentences: list[Sentence]) -> float:
    """Return the penalty with the best chrF++ on a sample of the validation `sentences`.

    chrF++ rewards long output, so a length within `MAX_LENGTH_ERROR` of the references' has
    priority over it.
    """
    if sentences and translator.engine_name == "statistical":
        return _interpolate_penalty(
            translator, _sample_sentences(sentences, STATISTICAL_SAMPLE_SCALE)
        )
    sample = _sample_sentences(sentences, 1)
    if not sample or translator.manifest.search.beam == 1:  # greedy search ranks no hypotheses
        return NEUTRAL_PENALTY
    trials = [neutral := _run_trial(translator, sample, NEUTRAL_PENALTY)]
    is_short = neutral.length_ratio < 1
    for penalty in HIGHER_PENALTIES if is_short else LOWER_PENALTIES:
        last = trials[-1]
        shortfall = (1 - last.length_ratio) * (1 if is_short else -1)
        if shortfall < (NEGLIGIBLE_LENGTH_ERROR if is_short else MAX_LENGTH_ERROR):
            break
        trials.append(_run_trial(translator, sample, penalty))
        if trials[-1].length_ratio == last.length_ratio:  # the penalty has no effect
            break

    best = max(trials, key=lambda trial: (-_compute_length_excess(trial), trial.chrf_pp))
    if neutral.length_error > MAX_LENGTH_ERROR or _is_significantly_better(best, neutral):
        return best.penalty
    return NEUTRAL_PENALTY


def _interpolate_penalty(translator: Translator, sample: list[Sentence]) -> float:
    """Return the penalty that gives `STATISTICAL_LENGTH_RATIO`, unless longer output gains nothing.

    The model's own tuning does not see segmentation and protected spans, which change the length.
    """
    neutral, probe = (_run_trial(translator, sample, p) for p in (NEUTRAL_PENALTY, PROBE_PENALTY))
    slope = (probe.length_ratio - neutral.length_ratio) / (PROBE_PENALTY - NEUTRAL_PENALTY)
    if slope <= 0:
        return NEUTRAL_PENALTY
    penalty = NEUTRAL_PENALTY + (STATISTICAL_LENGTH_RATIO - neutral.length_ratio) / slope
    penalty = round(float(np.clip(penalty, 0, MAX_STATISTICAL_PENALTY)), 2)
    if penalty <= NEUTRAL_PENALTY or neutral.length_error > MAX_LENGTH_ERROR:
        return penalty
    return penalty if _is_significantly_better(probe, neutral) else NEUTRAL_PENALTY


def _compute_length_excess(trial: _Trial) -> float:
    return max(0.0, trial.length_error - MAX_LENGTH_ERROR)


def _is_significantly_better(trial: _Trial, baseline: _Trial) -> bool:
    """A paired z-test of the sentences' chrF++."""
    gains = trial.sentence_scores - baseline.sentence_scores
    return bool(gains.mean() > MIN_Z_SCORE * gains.std() / np.sqrt(len(gains)))


def _sample_sentences(sentences: list[Sentence], scale: int) -> list[Sentence]:
    indices = np.random.RandomState(0).permutation(len(sentences))[: scale * MAX_SAMPLE_SENTENCES]
    lengths = np.array([len(sentences[index]["source"]) for index in indices])
    return [
        sentences[i] for i in indices[lengths.cumsum() - lengths < scale * MAX_SAMPLE_CHARACTERS]
    ]


def _run_trial(translator: Translator, sentences: list[Sentence], penalty: float) -> _Trial:
    metric = CHRF(word_order=2)
    statistics = []
    for tag in sorted({sentence["tag"] for sentence in sentences}):
        tagged = [sentence for sentence in sentences if sentence["tag"] == tag]
        hypotheses = translator.translate(
            [sentence["source"] for sentence in tagged],
            length_penalty=penalty,
            tag=tag if tag in translator.preprocessing.tags else None,
        )
        for hypothesis, sentence in zip(hypotheses, tagged, strict=True):
            # sacreBLEU has no public accessor for the statistics.
            streams = [[reference] for reference in sentence["references"]]
            statistics += metric._extract_corpus_statistics([hypothesis], streams)
    # The character unigram counts, as in the `length_ratio` of the metrics.
    hypothesis_length, reference_length = np.sum(statistics, axis=0)[:2]
    return _Trial(
        penalty,
        hypothesis_length / max(1, reference_length),
        metric._aggregate_and_compute(statistics).score,
        np.array([metric._aggregate_and_compute([row]).score for row in statistics]),
    )
