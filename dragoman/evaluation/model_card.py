"""The model card: training data, scores and limitations. It contains no corpus text."""

import re
from typing import Any, NamedTuple

from dragoman.corpus.config import HELD_OUT_SETS, CorpusFileConfig, get_file_name
from dragoman.evaluation.caveats import list_caveats
from dragoman.evaluation.results import SIMILARITY_LABELS, VALIDATION_SET, EvaluationResult
from dragoman.evaluation.robustness import PERTURBATIONS
from dragoman.models.model_directory import DERIVED_SETTINGS, WEIGHTS_FILENAME, ModelConfig

SCORE_TABLE_HEADER = (
    "| sentences | count | BLEU | chrF | chrF++ | length ratio | exact match |\n"
    "|---|--:|--:|--:|--:|--:|--:|"
)
SCORE_ROW_TEMPLATE = (
    "| {label} | {sentences:,} | {bleu} | {chrf} | {chrf_pp} | {length_ratio:.2f} "
    "| {exact_match:.1%} |"
)
MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<>|&]")


class CorpusCredit(NamedTuple):
    filenames: str  # without directories or query strings, which may be private
    use: str
    credit: str | None


def list_corpus_credits(params: dict[str, Any]) -> list[CorpusCredit]:
    parts = [CorpusFileConfig.parse(part, "corpus.parts") for part in params["corpus"]["parts"]]
    return [
        CorpusCredit(", ".join(map(get_file_name, part.path)), part.use, part.credit)
        for part in parts
    ]


def render_model_card(
    result: EvaluationResult,
    config: ModelConfig,
    train_pair_count: int,
    languages: list[str | None],
) -> str:
    """Return Markdown. `languages` has the source and the target code, or None if unknown."""
    source, target = (_escape_markdown(code or "unknown") for code in languages)
    hyperparameters = ", ".join(
        f"{key} {_escape_markdown(value) if isinstance(value, str) else value}"
        for key, value in config.settings.items()
        if key not in DERIVED_SETTINGS and value is not None
    )
    paragraphs = [
        f"# A Dragoman translation model: {result.title}",
        f"Source language: {source}. Target language: {target}.",
        "    dragoman translate THIS_DIRECTORY < text.txt",
        f"Hyperparameters: {hyperparameters or 'none'}.",
        *_describe_base_model(config.settings),
        "## Training data",
        *_describe_training_data(result, train_pair_count),
        f"## Scores on the {result.metrics['set']} set",
        *_describe_scores(result),
        *_describe_validation_scores(result),
        *_describe_robustness(result),
        "## Limitations",
        "\n".join(f"- {limitation}" for limitation in _list_limitations(result, config)),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _describe_base_model(settings: dict[str, Any]) -> list[str]:
    if not settings.get("base"):
        return []
    base, license_name = _escape_markdown(settings["base"]), settings["license"]
    terms = (
        f"Its license, **{_escape_markdown(license_name)}**, also applies to this model."
        if license_name
        else "Its card names no license; obtain its terms before you share this model."
    )
    return ["## Base model", f"Fine-tuned from {base}. {terms}"]


def _describe_training_data(result: EvaluationResult, train_pair_count: int) -> list[str]:
    text = (
        f"Trained on {train_pair_count:,} pairs from these files, whose terms apply to the model."
    )
    if result.params["corpus"]["reverse"]:
        text += " Their direction was reversed."
    if result.params.get("start_from"):
        text += " It was fine-tuned from a parent model, whose terms also apply."
    credits = list_corpus_credits(result.params)
    paragraphs = [text, _format_credits([row for row in credits if row.use not in HELD_OUT_SETS])]
    paragraphs += [result.card_note] if result.card_note else []
    if held_out_credits := [row for row in credits if row.use in HELD_OUT_SETS]:
        paragraphs += ["## Held-out data", "Not trained on:", _format_credits(held_out_credits)]
    return paragraphs


def _format_credits(credits: list[CorpusCredit]) -> str:
    return "\n".join(
        f"- {_escape_markdown(filenames)}{'' if use in ('split', 'train') else f' ({use})'}: "
        + _escape_markdown(credit or "no credit given")
        for filenames, use, credit in credits
    )


def _describe_scores(result: EvaluationResult) -> list[str]:
    metrics = result.metrics
    rows = {f"set {name}": row for name, row in metrics.get("test_sets", {}).items()}
    if len(rows) != 1:
        rows["all"] = metrics
    if "near_duplicate" in metrics["by_similarity"]:
        rows |= {SIMILARITY_LABELS[key]: row for key, row in metrics["by_similarity"].items()}
    rows |= {f"tag {tag}": row for tag, row in metrics.get("by_tag", {}).items()}
    return [
        f"Translated with the `{result.engine}` engine. The scores apply only to the "
        f"`{WEIGHTS_FILENAME}` whose SHA-256 is `{result.hashes['weights']}`.",
        _format_score_table(rows),
        *list_caveats(result),
        "\n".join(f"    {signature}" for signature in metrics["signatures"]),
    ]


def _describe_validation_scores(result: EvaluationResult) -> list[str]:
    if result.metrics["set"] == VALIDATION_SET or VALIDATION_SET not in result.metrics:
        return []
    return [
        "## Scores on the validation set",
        "The model and its search were tuned on this set, so these scores are optimistic.",
        _format_score_table({"all": result.metrics[VALIDATION_SET]}),
    ]


def _format_score_table(rows: dict[str, Any]) -> str:
    lines = (
        SCORE_ROW_TEMPLATE.format(label=_escape_markdown(label), **row)
        for label, row in rows.items()
    )
    return "\n".join([SCORE_TABLE_HEADER, *lines])


def _describe_robustness(result: EvaluationResult) -> list[str]:
    summary = result.metrics.get("robustness", {})
    if "spans_preserved" not in summary:
        return []
    paragraphs = [
        "## Robustness",
        "Of the numbers, URLs, placeholders, tags and other protected spans that were put into a "
        f"sample of the same sentences, {summary['spans_preserved']:.1%} were preserved.",
    ]
    if rows := [
        f"| {PERTURBATIONS[name].label} | {fraction:.1%} |"
        for name, fraction in summary["bleu_retained"].items()
    ]:
        paragraphs.append("\n".join(["| perturbation | BLEU retained |", "|---|--:|", *rows]))
    return paragraphs


def _list_limitations(result: EvaluationResult, config: ModelConfig) -> list[str]:
    limitations = [
        "The scores hold for text like the corpus. Expect much lower quality in other domains.",
        "It can omit, invent or change words and names in a fluent translation.",
        f"It translates one sentence at a time, of at most {config.text.longest_source} tokens; "
        "a longer sentence is split into segments.",
    ]
    if result.params["split"]["by"] == "pair":
        limitations.append("With `split.by: pair`, the scored sources may also be in training.")
    if result.lowercase:
        limitations.append("It reads and writes lowercase text only.")
    return limitations


def _escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))
