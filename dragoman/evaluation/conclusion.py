"""The report's first lines: which model to use, and what quality to expect of it."""

from collections.abc import Sequence
from typing import NamedTuple

from dragoman.evaluation.baseline_config import BUILT_IN_BASELINES
from dragoman.evaluation.results import VALIDATION_SET
from dragoman.evaluation.scored_sets import SELECTION_METRIC, ScoredSet

# By minimum chrF++. A rule of thumb: no human evaluation calibrates it.
QUALITY_DESCRIPTIONS = {
    60: "many usable sentences, but errors that only a speaker will notice",
    45: "drafts that a speaker must correct",
    30: "fragments of the meaning, with errors in most sentences",
    0: "some correct words, but few correct sentences; do not rely on it for the meaning",
}
BASELINE_PHRASES = {
    BUILT_IN_BASELINES["dictionary"]: "the word-for-word dictionary",
    BUILT_IN_BASELINES["copy"]: "copying the source",
}


class Conclusion(NamedTuple):
    headline: str
    verdict: str  # the paired test of the two best models, or of the only model and a baseline
    expectation: str
    losses: list[str]  # one sentence for each model that a built-in baseline outscores

    def __str__(self) -> str:
        return f"{self.headline}. {self.verdict}. {self.expectation}"


def build_conclusion(model_names: Sequence[str], scored_sets: Sequence[ScoredSet]) -> Conclusion:
    """`model_names` is ranked on the first of `scored_sets`."""
    best, selection_set = model_names[0], scored_sets[0]
    label = (
        VALIDATION_SET if selection_set.name == VALIDATION_SET else f"the set {selection_set.name}"
    )
    score = f"{SELECTION_METRIC} {selection_set.get_score(best):.1f}"
    headline = f"{best} scores {score} on {label}"
    if len(model_names) > 1:
        headline = f"{best} wins on {label}, with {score}"
    baseline = _select_best_baseline(selection_set)
    if selection_set.get_score(baseline) > selection_set.get_score(best):
        headline += (
            f", but loses to {BASELINE_PHRASES[baseline]} ({selection_set.get_score(baseline):.1f})"
        )
    verdict = selection_set.comparison.format_verdict([*model_names, baseline][1])
    if len(model_names) == 1:
        verdict = verdict.replace(baseline, BASELINE_PHRASES[baseline])
        if verdict.startswith(BASELINE_PHRASES[baseline]):
            verdict = verdict[0].upper() + verdict[1:]
    return Conclusion(
        headline,
        verdict,
        _describe_expectation(best, scored_sets[1:] or scored_sets),
        [text for model in model_names if (text := _describe_losses(model, scored_sets))],
    )


def _select_best_baseline(scored_set: ScoredSet) -> str:
    return max(
        filter(scored_set.hypotheses.__contains__, BASELINE_PHRASES), key=scored_set.get_score
    )


def _describe_expectation(model: str, scored_sets: Sequence[ScoredSet]) -> str:
    """The description follows the set with the lowest score."""
    scores = "; ".join(
        f"{entry.name}: {SELECTION_METRIC} {entry.get_score(model):.1f}, "
        f"BLEU {entry.comparison.estimates[model]['BLEU'].score:.1f}, "
        f"length ratio {entry.comparison.length_ratios[model]:.2f}"
        for entry in scored_sets
    )
    lowest_score = min(entry.get_score(model) for entry in scored_sets)
    description = next(
        text for minimum, text in QUALITY_DESCRIPTIONS.items() if lowest_score >= minimum
    )
    # Between related languages, a high score may come only from the words that they share.
    for entry in scored_sets:
        baseline = _select_best_baseline(entry)
        if (winner := entry.comparison.get_winners(baseline).get(SELECTION_METRIC)) != model:
            relation = "worse results than" if winner else "no measurable gain over"
            description = f"{relation} {BASELINE_PHRASES[baseline]}" + (
                f": {description}" if description == QUALITY_DESCRIPTIONS[0] else ""
            )
            scores += f"; that baseline has {entry.get_score(baseline):.1f} on {entry.name}"
            break
    text = f"As a rough guide, on similar text expect {description} ({scores})."
    if scored_sets[0].name == VALIDATION_SET:
        text += " No test set was scored, and validation scores are optimistic."
    return text


def _describe_losses(model: str, scored_sets: Sequence[ScoredSet]) -> str:
    clauses = []
    for baseline, phrase in BASELINE_PHRASES.items():
        if losses := [
            f"{entry.name} ({entry.get_score(model):.1f} against {entry.get_score(baseline):.1f})"
            for entry in scored_sets
            if baseline in entry.hypotheses and entry.get_score(model) < entry.get_score(baseline)
        ]:
            clauses.append(f"{phrase} on {' and '.join(losses)}")
    return (
        f"By {SELECTION_METRIC}, {model} loses to {', and to '.join(clauses)}." if clauses else ""
    )
