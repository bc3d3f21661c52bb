"""The versioned record of one system's hypotheses, references and scores: `results.json`."""

from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NotRequired, Self

import pandas as pd
import pyarrow as pa
from pydantic import ConfigDict, Field
from pydantic_core import from_json
from typing_extensions import TypedDict  # pydantic refuses typing.TypedDict before Python 3.12

from dragoman.corpus.csv_export import write_csv
from dragoman.evaluation.metrics import build_signatures
from dragoman.evaluation.near_duplicates import find_near_duplicates
from dragoman.evaluation.robustness import score_robustness, summarize_robustness
from dragoman.evaluation.scores import ScoreConfig, Scorer, SentenceScores, select_tokenizer
from dragoman.migrations.chain import FORMAT_VERSION, migrate
from dragoman.migrations.results import MIGRATIONS
from dragoman.runtime.config import Config
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_json
from dragoman.text.unicode_scripts import measure_length

RESULTS_FILENAME = "results.json"
VALIDATION_SET = "validation"
LENGTH_BUCKET_LIMITS = (4, 8, 15, 25)  # in source words, inclusive
LENGTH_BUCKET_LABELS = ("1–4", "5–8", "9–15", "16–25", "26 or more")
# The keys of metrics["by_similarity"], and their labels in the report and the model card.
SIMILARITY_LABELS = {"near_duplicate": "one word from a training source", "other": "the rest"}


class ScoredSentence(TypedDict):
    source: str
    tag: str
    set_name: NotRequired[str]  # "validation", "test" or a given test set's name; not in format 1
    row_index: NotRequired[int]  # its line in a system's output for that set, from 0
    baselines: NotRequired[dict[str, str]]  # the hypotheses of built-in baselines, by name
    references: list[str]
    output: str  # the hypothesis
    score: float  # bigram sentence BLEU
    export_output: NotRequired[str]  # format 1 scored torch, and stored the export's hypothesis too


class AttentionMap(TypedDict):
    source: list[str]
    target: list[str]
    weights: list[list[float]]  # [target word, source word]


class EvaluationResult(Config):
    model_config = ConfigDict(allow_inf_nan=True)  # a loss may have overflowed

    format_version: int = FORMAT_VERSION
    model: str
    title: str
    engine: str
    params: dict[str, Any]
    hashes: dict[str, str]  # the sha256 of each split and of the weights
    tokenize: str
    lowercase: bool
    metrics: dict[str, Any]  # the content of metrics/MODEL.json
    by_length: dict[str, Any]
    robustness: dict[str, Any] | None = None  # from `score_robustness`; format 1 has none
    curve: list[dict[str, int | float]] = Field(default_factory=list)
    attention: list[AttentionMap] = Field(default_factory=list)
    row_counts: dict[str, int] = Field(default_factory=dict)  # of each set, with unscored rows
    card_note: str = ""  # the architecture's addition to its model card
    sentences: list[ScoredSentence] = Field(min_length=1)  # of `decode.set`, all test sets pooled
    validation_sentences: list[ScoredSentence] | None = None  # format 1 has none

    @classmethod
    def from_translations(
        cls,
        model: str,
        translations: dict[str, Any],
        curve: list[dict[str, float]],
        params: dict[str, Any],
        hashes: dict[str, str],
        training_sources: Iterable[pa.Array] | None,
    ) -> Self:
        """Score the content of `translations.json`. `training_sources` yields batches of text."""
        sentences = translations["sentences"]
        sources, tags, references = (
            [sentence[key] for sentence in sentences] for key in ("source", "tag", "references")
        )
        tokenize = select_tokenizer(
            ScoreConfig.parse(params["score"], "score").tokenize, references
        )
        lowercase = params["normalise"]["lowercase"]
        scores, scored_sentences = _score_sentences(sentences, tokenize, lowercase)

        metrics = scores.aggregate() | {"set": translations["set"]}
        validation_sentences = None
        if translations["set"] == VALIDATION_SET:
            metrics["validation"], validation_sentences = scores.aggregate(), scored_sentences
        elif "validation_sentences" in translations:
            validation_scores, validation_sentences = _score_sentences(
                translations["validation_sentences"], tokenize, lowercase
            )
            metrics["validation"] = validation_scores.aggregate()
        set_names = [sentence.get("set_name", translations["set"]) for sentence in sentences]
        if set(set_names) != {translations["set"]}:
            metrics["test_sets"] = scores.aggregate_by(set_names)
        if translations["engine"] == "export":
            metrics["export"] = scores.aggregate()
        if training_sources is not None:
            is_near_duplicate = find_near_duplicates(sources, training_sources)
            metrics["by_similarity"] = scores.aggregate_by(
                ["near_duplicate" if is_near else "other" for is_near in is_near_duplicate]
            )
        if any(tags):
            metrics["by_tag"] = scores.aggregate_by([tag or "untagged" for tag in tags])
        robustness = None
        if sample := translations.get("robustness"):
            robustness = score_robustness(sample, sentences, tokenize, lowercase)
            metrics["robustness"] = summarize_robustness(robustness)
        # A list, because `dvc metrics diff --md` omits lists, and "|" would break its table.
        metrics["signatures"] = build_signatures(references, tokenize, lowercase)

        by_length = scores.aggregate_by(list(map(_get_length_bucket, sources)))
        return cls(
            model=model,
            title=translations["title"],
            engine=translations["engine"],
            params=params,
            hashes=hashes,
            tokenize=tokenize,
            lowercase=lowercase,
            metrics=metrics,
            by_length={key: by_length[key] for key in LENGTH_BUCKET_LABELS if key in by_length},
            robustness=robustness,
            curve=curve,
            attention=translations["attention"],
            row_counts=translations.get("row_counts", {}),
            card_note=translations.get("card_note", ""),
            sentences=scored_sentences,
            validation_sentences=validation_sentences,
        )

    @classmethod
    def from_json(cls, content: bytes, origin: str) -> Self:
        """Parse a `results.json` of any format version. `origin` names it in error messages."""
        try:
            values = migrate(from_json(content), MIGRATIONS, origin)
        except (ValueError, KeyError, TypeError) as error:
            raise DragomanError(f"{origin} is corrupt: {error!r}") from None
        return cls.parse(values, f"{origin} is corrupt: results")

    @classmethod
    def load(cls, directory: Path) -> Self:
        path = directory / RESULTS_FILENAME
        return cls.from_json(path.read_bytes(), str(path))

    def save(self, output_directory: Path) -> None:
        """Write `results.json`, `examples.csv` and the plots."""
        from dragoman.evaluation.plots import write_plots  # matplotlib is slow to import

        write_json(output_directory / RESULTS_FILENAME, self.model_dump())
        columns = ["source", "tag", "references", "output", "score"]
        columns += ["set_name"] if "test_sets" in self.metrics else []
        examples = pd.DataFrame(self.sentences, columns=columns)
        examples["references"] = examples["references"].map(" | ".join)
        write_csv(examples, output_directory / "examples.csv")
        scores = {self.title: self.get_column("score")}
        write_plots(scores, {self.title: self.curve}, output_directory)

    def get_column(self, key: str) -> list[Any]:
        return [dict(sentence)[key] for sentence in self.sentences]

    def get_sets(self) -> dict[str, list[ScoredSentence]]:
        """Return the sentences of each scored set by its name, starting with validation."""
        sets: dict[str, list[ScoredSentence]] = {}
        if self.validation_sentences and self.metrics["set"] != VALIDATION_SET:
            sets[VALIDATION_SET] = self.validation_sentences
        for sentence in self.sentences:
            sets.setdefault(sentence.get("set_name", self.metrics["set"]), []).append(sentence)
        return sets

    def get_set_metrics(self, set_name: str) -> dict[str, Any]:
        """Return the scores of one key of `get_sets`."""
        if set_name == VALIDATION_SET:
            return dict(self.metrics.get("validation", self.metrics))
        return dict(self.metrics.get("test_sets", {}).get(set_name, self.metrics))

    def select_set(self, set_name: str) -> Self:
        """Return a copy whose `sentences` and `metrics` are those of one key of `get_sets`."""
        sentences = self.get_sets()[set_name]
        metrics = self.get_set_metrics(set_name) | {"set": set_name}
        return self.model_copy(
            update={"sentences": sentences, "validation_sentences": None, "metrics": metrics}
        )


def _score_sentences(
    sentences: list[Any], tokenize: str, lowercase: bool
) -> tuple[SentenceScores, list[ScoredSentence]]:
    scorer = Scorer([sentence["references"] for sentence in sentences], tokenize, lowercase)
    scores = scorer.score_sentences([sentence["output"] for sentence in sentences])
    return scores, [
        sentence | {"score": round(score, 4)}
        for sentence, score in zip(sentences, scores.bleu2.tolist(), strict=True)
    ]


def _get_length_bucket(source: str) -> str:
    word_count, _ = measure_length(source)
    return LENGTH_BUCKET_LABELS[bisect_left(LENGTH_BUCKET_LIMITS, word_count)]
