"""Scores of the perturbed translations from `translation.robustness`.

A correct translation follows the form of its input, which the references do not have. So the
perturbed feature is removed from the references and from both the clean and the perturbed
hypotheses, and whether the output follows the form is counted separately.
"""

from collections.abc import Callable
from statistics import fmean
from typing import Any, NamedTuple

import regex

from dragoman.evaluation.metrics import METRIC_KEYS, compute_scores, extract_statistics

MIN_SENTENCE_COUNT = 20  # a perturbation that changes fewer sentences is not scored
MIN_CLEAN_SCORE = 5  # below it, the ratio of two scores is noise

FINAL_PUNCTUATION_PATTERN = regex.compile(r"(?r)\s*[\p{Sentence_Terminal}…]+\s*\Z")
CLAUSE_PUNCTUATION_PATTERN = regex.compile(r"\p{Terminal_Punctuation}")
NUMBER_PATTERN = regex.compile(r"\d+(?:[.,]\d+)*")


class Perturbation(NamedTuple):
    label: str
    remove_feature: Callable[[str], str]
    # Of the output and the inserted text. None if several forms of the output are correct.
    follows_form: Callable[[str, str], bool] | None = None


def _has_uppercase_word(output: str, _: str) -> bool:
    """A one-letter word counts inside a sentence. Text in a caseless script always passes."""
    return bool(regex.search(r"\p{Lu}{2}|\s\p{Lu}\s|\p{Lo}", output))


PERTURBATIONS = {
    "no_final_punctuation": Perturbation(
        "no final punctuation",
        lambda text: FINAL_PUNCTUATION_PATTERN.sub("", text),
        lambda output, _: not FINAL_PUNCTUATION_PATTERN.search(output),
    ),
    "lowercase": Perturbation(
        "lowercase", str.lower, lambda output, _: not regex.match(r"\P{L}*\p{Lu}", output)
    ),
    "uppercase_word": Perturbation("one word in capitals", str.lower, _has_uppercase_word),
    "title_case": Perturbation("Title Case", str.lower),
    "emoji": Perturbation("an emoji", str, lambda output, emoji: output.count(emoji) == 1),
    "list_marker": Perturbation("a list marker", str, str.startswith),
    "joined_sentences": Perturbation(
        "three sentences joined by commas",
        lambda text: CLAUSE_PUNCTUATION_PATTERN.sub(" ", text.lower()),
    ),
}


def score_robustness(
    sample: dict[str, Any], sentences: list[dict[str, Any]], tokenize: str, lowercase: bool
) -> dict[str, Any]:
    """Return the span counts by kind, and the scores of each applicable perturbation."""
    spans = {
        kind: {
            "count": len(cases),
            "preserved": sum(
                is_span_preserved(case["inserted"], case["source"], case["output"])
                for case in cases
            ),
        }
        for kind, cases in sample["spans"].items()
    }
    perturbations = {
        name: _score_perturbation(PERTURBATIONS[name], cases, sentences, tokenize, lowercase)
        for name, cases in sample["perturbations"].items()
        if sum(len(case["indices"]) for case in cases) >= MIN_SENTENCE_COUNT
    }
    return {"spans": spans, "perturbations": perturbations}


def summarize_robustness(scores: dict[str, Any]) -> dict[str, Any]:
    """Return the `robustness` block of metrics/MODEL.json, without the undefined values."""
    summary: dict[str, Any] = {}
    if span_count := sum(row["count"] for row in scores["spans"].values()):
        preserved_count = sum(row["preserved"] for row in scores["spans"].values())
        summary["spans_preserved"] = round(preserved_count / span_count, 4)
    summary["bleu_retained"] = {
        name: row["bleu_retained"]
        for name, row in scores["perturbations"].items()
        if row["bleu_retained"] is not None
    }
    return summary


def is_span_preserved(span: str, source: str, output: str) -> bool:
    """Return whether `output` has `span` as often as `source`, and not inside a longer token.

    A number may change its separators. In a pair of tags, `…` matches any text with a word.
    """
    if NUMBER_PATTERN.fullmatch(span):
        groups = regex.split("[.,]", span)
        # A separator before three digits may be a thousands separator, which is optional.
        pattern = "".join(
            regex.sub(r"\B(?=(?:\d{3})+\Z)", lambda _: r"[.,\s'’٬]?", group)
            if index == 0
            else (r"[.,\s'’٬٫]?" if len(group) == 3 else "[.,٫]") + group
            for index, group in enumerate(groups)
        )
        pattern = rf"(?<!\d[.,]?){pattern}(?![.,]?\d)"
    elif "…" in span:
        tags = span.split("…")
        if any(output.count(tag) != source.count(tag) for tag in tags):
            return False
        pattern = r"[^\w<]*\w.*?".join(map(regex.escape, tags))
    else:
        # Only ASCII counts as adjacent: scripts without spaces attach their words to a span.
        before, after = (
            assertion if character.isascii() and character.isalnum() else ""
            for character, assertion in (
                (span[0], "(?<![0-9A-Za-z])"),
                (span[-1], "(?![0-9A-Za-z])"),
            )
        )
        pattern = before + regex.escape(span) + after
    return len(regex.findall(pattern, output)) == len(regex.findall(pattern, source)) > 0


def _score_perturbation(
    perturbation: Perturbation,
    cases: list[dict[str, Any]],
    sentences: list[dict[str, Any]],
    tokenize: str,
    lowercase: bool,
) -> dict[str, Any]:
    remove_feature = perturbation.remove_feature
    references, clean_hypotheses, perturbed_hypotheses = [], [], []
    for case in cases:
        parts = [sentences[index] for index in case["indices"]]
        reference_lists = [part["references"] for part in parts]
        references.append(
            [
                remove_feature(" ".join(texts[index % len(texts)] for texts in reference_lists))
                for index in range(max(map(len, reference_lists)))
            ]
        )
        clean_hypotheses.append(remove_feature(" ".join(part["output"] for part in parts)))
        # A copied emoji or marker is no translation, so it earns no n-gram matches.
        perturbed_hypotheses.append(remove_feature(case["output"].replace(case["inserted"], "", 1)))
    statistics = extract_statistics(
        [clean_hypotheses, perturbed_hypotheses], references, tokenize, lowercase
    )
    clean_scores, perturbed_scores = compute_scores(statistics.sum(axis=1)).tolist()

    row: dict[str, Any] = {"sentences": sum(len(case["indices"]) for case in cases)}
    for name, clean, perturbed in zip(
        METRIC_KEYS.values(), clean_scores, perturbed_scores, strict=True
    ):
        row[f"clean_{name}"], row[name] = round(clean, 2), round(perturbed, 2)
        row[f"{name}_retained"] = round(perturbed / clean, 4) if clean >= MIN_CLEAN_SCORE else None
    follows_form = perturbation.follows_form
    row["form_followed"] = follows_form and round(
        fmean(follows_form(case["output"], case["inserted"]) for case in cases), 4
    )
    return row
