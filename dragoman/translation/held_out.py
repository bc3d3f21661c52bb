"""Translating a held-out set through the same Translator as users' text."""

from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from dragoman.corpus.config import MAX_REFERENCES
from dragoman.translation.length_tuning import NEUTRAL_PENALTY
from dragoman.translation.manifest import SearchConfig
from dragoman.translation.translator import Translator

SENTENCE_COLUMNS = ["source", "tag", "set_name", "row_index"]


class DecodeConfig(SearchConfig):
    """The `decode` section of params.yaml."""

    length_penalty: Annotated[float, Field(ge=0, le=5)] | Literal["auto"]  # type: ignore[assignment]
    set: Literal["test", "validation"]
    max_sentences: PositiveInt | None
    export: bool

    @property
    def search(self) -> SearchConfig:
        """The search config before tuning."""
        values = self.model_dump(include={*SearchConfig.model_fields})
        if self.length_penalty == "auto":
            values["length_penalty"] = NEUTRAL_PENALTY
        return SearchConfig(**values)


def load_held_out_sentences(pairs: pd.DataFrame, max_sentences: int | None) -> list[dict[str, Any]]:
    """Return each source with its tag and references, or a seeded sample of `max_sentences`."""
    sentences: dict[int, dict[str, Any]] = {}
    records: list[Any] = pairs.filter(SENTENCE_COLUMNS).to_dict("records")
    for sentence_id, target, record in zip(
        pairs["sentence"], pairs["target"], records, strict=True
    ):
        sentence = sentences.setdefault(sentence_id, record | {"references": []})
        if len(sentence["references"]) < MAX_REFERENCES and target not in sentence["references"]:
            sentence["references"].append(target)
    sampled_ids = np.sort(np.random.default_rng(0).permutation(list(sentences))[:max_sentences])
    return [sentences[sentence_id] for sentence_id in sampled_ids]


def translate_held_out_sentences(
    translator: Translator, sentences: list[dict[str, Any]]
) -> list[str]:
    """Return the hypothesis for each sentence, translated with its own tag."""
    hypotheses: dict[tuple[str, str], str] = {}
    for tag in sorted({sentence["tag"] for sentence in sentences}):
        sources = [sentence["source"] for sentence in sentences if sentence["tag"] == tag]
        # The default tag replaces one that does not occur in the training data.
        model_tag = tag if tag in translator.preprocessing.tags else None
        translations = translator.translate(sources, tag=model_tag)
        hypotheses |= {
            (tag, source): text for source, text in zip(sources, translations, strict=True)
        }
    return [hypotheses[sentence["tag"], sentence["source"]] for sentence in sentences]


def format_reference_lines(sentences: list[dict[str, Any]]) -> list[str]:
    """Return tab-separated references for `sacrebleu --num-refs`, which needs a constant count.

    The padding repeats a reference: an empty one would change BLEU's brevity penalty. Empty
    references come first, because sacreBLEU strips trailing tabs.
    """
    reference_lists = [sentence["references"] for sentence in sentences]
    count = max(map(len, reference_lists))
    return [
        "\t".join(
            sorted(references + [min(references, key=len)] * (count - len(references)), key=bool)
        )
        for references in reference_lists
    ]
