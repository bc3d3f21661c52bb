"""The BLEU of held-out sentences in which an unseen span replaces or follows a known word.

    python -m benchmarks.as_typed_swaps MODEL_DIRECTORY PROJECT/data/split/validation.parquet

The swap is reverted in the translation, which is then scored against the original references. The
word lists are for English-French. docs/robustness.md describes the method.
"""

import argparse
import random
import re
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from dragoman import Translator
from dragoman.evaluation.scores import Scorer
from dragoman.translation.held_out import load_held_out_sentences

MAX_CASE_COUNT = 100  # of each kind
NAMES = {name: name for name in ("Tom", "Mary", "John", "Boston")}
NUMBERS = {"two": "deux", "three": "trois", "four": "quatre", "five": "cinq", "ten": "dix"}
NUMBERS |= {"six": "six", "seven": "sept", "eight": "huit", "twenty": "vingt", "thirty": "trente"}
NOUNS = {"room": "chambre", "train": "train", "bus": "bus", "car": "voiture", "key": "clé"}
NOUNS |= {"table": "table", "door": "porte", "question": "question", "problem": "problème"}
# A vowel would cause an elision, which reverting the swap does not undo.
UNSEEN_NAMES = ("Folarin", "Thandeka", "Brzezinski", "Kavitha", "Nakashima")


class Swap(NamedTuple):
    words: dict[str, str]  # the source words that are swapped, with their translations
    spans: tuple[str, ...]
    source_template: str = "{span}"
    target_template: str = "{span}"  # a regular expression


SWAPS = {
    "name": Swap(NAMES, UNSEEN_NAMES),
    "title and name": Swap(
        {"Tom": "Tom"}, UNSEEN_NAMES, "Mr. {span}", r"(?:M\.?|Mr\.?|[Mm]onsieur)\s{span}"
    ),
    "name placeholder": Swap(NAMES, ("{user}", "%s", "%(name)s")),
    "number": Swap(NUMBERS, ("37", "214", "86", "953")),
    "number placeholder": Swap(NUMBERS, ("%d", "{count}")),
    "noun and code": Swap(NOUNS, ("B12", "417", "XK-52"), "{word} {span}", r"{word}\s{span}"),
}


class Case(NamedTuple):
    sentence: dict[str, Any]
    source: str
    target_pattern: str  # of the swapped text in a translation
    target_word: str  # that replaces it


def build_cases(sentences: list[dict[str, Any]], swap: Swap) -> list[Case]:
    """Swap a word that occurs once in the source, and whose translation is in every reference."""
    rng, cases = random.Random(0), []
    for sentence in sentences:
        for word, target_word in swap.words.items():
            pattern = re.compile(rf"\b{word}\b(?!-)")
            if len(pattern.findall(sentence["source"])) == 1 and all(
                re.search(rf"\b{target_word}\b", text) for text in sentence["references"]
            ):
                span = rng.choice(swap.spans)
                source = pattern.sub(
                    swap.source_template.format(word=word, span=span), sentence["source"]
                )
                target_pattern = swap.target_template.format(word=target_word, span=re.escape(span))
                cases.append(Case(sentence, source, target_pattern, target_word))
                break
    return rng.sample(cases, min(MAX_CASE_COUNT, len(cases)))


def measure_swaps(translator: Translator, sentences: list[dict[str, Any]]) -> dict[str, str]:
    """Return the formatted BLEU before and after each kind of swap that applies to `sentences`."""
    row = {}
    for kind, swap in SWAPS.items():
        if not (cases := build_cases(sentences, swap)):
            continue
        scorer = Scorer([case.sentence["references"] for case in cases], "13a")
        originals = translator.translate([case.sentence["source"] for case in cases])
        outputs = translator.translate([case.source for case in cases])
        reverted = [
            re.sub(case.target_pattern, case.target_word, output)
            for case, output in zip(cases, outputs, strict=True)
        ]
        before, after = (
            scorer.compute_corpus_scores(texts)["bleu"] for texts in (originals, reverted)
        )
        row[f"BLEU, original → swapped: {kind} ({len(cases)})"] = f"{before:.1f} → {after:.1f}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("held_out", type=Path, help="a Parquet file of data/split")
    arguments = parser.parse_args()
    sentences = load_held_out_sentences(pd.read_parquet(arguments.held_out), None)
    translator = Translator.load(arguments.model, device="cpu", threads=1)
    for label, value in measure_swaps(translator, sentences).items():
        print(f"{label}: {value}")


if __name__ == "__main__":
    main()
