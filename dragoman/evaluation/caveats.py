"""Conditions under which a score misleads, stated without quoting the corpus."""

from sacrebleu.metrics import BLEU

from dragoman.evaluation.metrics import BLEU_ORDER
from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.significance import MIN_INTERVAL_SENTENCES

MIN_RELIABLE_SENTENCES = 200
MIN_FOURGRAM_FRACTION = 0.25  # of the hypotheses
MAX_LENGTH_RATIO = 1.1


def list_caveats(result: EvaluationResult) -> list[str]:
    """Return the caveats that the report, the model card and `dragoman compare` show."""
    sentence_count = len(result.sentences)
    set_sizes = {name: len(sentences) for name, sentences in result.get_sets().items()}
    caveats = [
        f"The {name} set is small (sentences: {size}, recommended: "
        f"{MIN_RELIABLE_SENTENCES} or more), so other sentences may score very differently."
        for name, size in set_sizes.items()
        if size < MIN_RELIABLE_SENTENCES
    ]
    if min(set_sizes.values()) < MIN_INTERVAL_SENTENCES:
        caveats.append(f"A confidence interval needs {MIN_INTERVAL_SENTENCES} sentences or more.")

    if result.params.get(result.model, {}).get("base"):
        caveats.append(
            f"{result.title}: the base model's pretraining data may contain the test set, "
            "so its scores may be too high, before and after fine-tuning."
        )

    tokenizer = BLEU(tokenize=result.tokenize).tokenizer
    hypotheses = result.get_column("output")
    long_count = sum(len(tokenizer(text).split()) >= BLEU_ORDER for text in hypotheses)
    if not long_count:
        caveats.append(
            f"{result.title}: BLEU is 0 because it counts 4-grams and no translation has four "
            "words, even where it is an exact match. Use chrF and exact match instead."
        )
    elif long_count < MIN_FOURGRAM_FRACTION * sentence_count:
        caveats.append(
            f"{result.title}: BLEU is unreliable because it counts 4-grams and only "
            f"{long_count:,} of {sentence_count:,} translations have four words. "
            "Use chrF and exact match instead."
        )
    ratios = {name: result.get_set_metrics(name).get("length_ratio", 1) for name in set_sizes}
    set_name = max(ratios, key=ratios.__getitem__)
    if ratios[set_name] > MAX_LENGTH_RATIO:
        caveats.append(
            f"{result.title}: the length ratio is {ratios[set_name]:.2f} on the {set_name} set. "
            "chrF and chrF++ reward long output, so compare BLEU too."
        )
    return caveats
