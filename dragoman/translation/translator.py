"""The Translator: the public interface of a trained model."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from dragoman.models.engine import DecodingConstraints, Engine
from dragoman.models.model_directory import INFERENCE_DIRECTORY, TOKENIZER_DIRECTORY, ModelDirectory
from dragoman.models.verification import load_statistical_engine
from dragoman.runtime.cpu import get_default_thread_count
from dragoman.runtime.errors import DragomanError
from dragoman.text.normalization import Normalizer
from dragoman.text.tokenizer import Tokenizer
from dragoman.translation.consistency import validate_consistency
from dragoman.translation.glossary import Glossary
from dragoman.translation.manifest import (
    EXPORT_DIRECTORY,
    MAX_BEAM_SIZE,
    Manifest,
    SearchConfig,
    load_manifest,
)
from dragoman.translation.plain_pipeline import PlainPipeline
from dragoman.translation.postprocessing import (
    SearchResult,
    TextResult,
    Translation,
    TranslationRecord,
)
from dragoman.translation.project_models import resolve_model_path
from dragoman.translation.protection.pipeline import ProtectedPipeline
from dragoman.translation.protection.segments import Segmenter
from dragoman.translation.protection.storage import load_conventions
from dragoman.translation.quality import Quality, QualityEstimator, combine_qualities
from dragoman.translation.segment_search import SegmentSearch
from dragoman.translation.translation_memory import CorpusPaths, TranslationMemory

if TYPE_CHECKING:
    from dragoman.translation.attention_maps import Attention

__all__ = ["MAX_LINE_CHARACTERS", "Translation", "TranslationRecord", "Translator"]

MAX_LINE_CHARACTERS = 1_000_000
LINE_CHUNK_SIZE = 10_000
MIN_SEGMENT_TOKEN_LIMIT = 8
INDENTATION_PATTERN = re.compile("[\t \u00a0\u2000-\u200a\u202f\u3000]*")

EngineName = Literal["export", "torch", "statistical"]


class InputTypeError(DragomanError, TypeError):
    """The input is not an iterable of strings."""


class Translator:
    """A trained model. It keeps no state between calls, so threads may share it."""

    def __init__(
        self,
        directory: ModelDirectory,
        manifest: Manifest,
        tokenizer: Tokenizer,
        engine: Engine,
        engine_name: EngineName,
    ) -> None:
        self.directory, self.manifest, self.tokenizer = directory, manifest, tokenizer
        self.engine, self.engine_name = engine, engine_name
        self.preprocessing = directory.config.text
        self._normalizer = Normalizer.parse(self.preprocessing.normalise, "normalise")
        self.conventions = load_conventions(directory, manifest, tokenizer)
        self._quality_estimator = QualityEstimator(self.conventions.lexicon)
        self.glossary: Glossary | None = None
        self.memory: TranslationMemory | None = None

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        engine: Literal["auto", "torch", "export"] = "auto",
        threads: int | None = None,
        glossary: CorpusPaths | None = None,
        translation_memory: CorpusPaths | None = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Load a model directory, or a project's model with the best validation chrF++.

        `engine="auto"` selects the export, on `threads` CPU cores, if there is one and `device` is
        not "cuda". That is the engine that the model was scored with. `glossary` and
        `translation_memory` are corpora in any format; `read_options` as in a corpus part.
        """
        if device not in ("auto", "cpu", "cuda"):
            raise DragomanError(f"device must be auto, cpu or cuda, not {device!r}")
        if engine not in ("auto", "torch", "export"):
            raise DragomanError(f"engine must be auto, torch or export, not {engine!r}")
        directory = ModelDirectory.open(resolve_model_path(Path(path)))
        manifest = load_manifest(directory)
        tokenizer = Tokenizer.load(directory.path / TOKENIZER_DIRECTORY)
        if directory.config.probe_outputs is None:  # format 1
            validate_consistency(directory, manifest, tokenizer)
        loaded_engine = _load_engine(directory, manifest, tokenizer, device, engine, threads)
        translator = cls(directory, manifest, tokenizer, *loaded_engine)
        options = (translator._normalizer, translator.conventions.lexicon, read_options)
        if glossary is not None:
            translator.glossary = Glossary.load(glossary, *options)
        if translation_memory is not None:
            translator.memory = TranslationMemory.load(translation_memory, *options)
        return translator

    @property
    def tags(self) -> list[str]:
        """The target tags of the training data, in descending frequency."""
        return [tag for tag in self.preprocessing.tags if tag]

    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The source and target language codes, where the training corpus named them."""
        source, target = self.directory.read_scores().get("languages", (None, None))
        return source, target

    def translate(
        self,
        lines: Iterable[str],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        tag: str | None = None,
    ) -> list[str]:
        """Return one translation per line. The defaults are the values used for scoring."""
        n_best_lists = self.n_best(lines, 1, beam=beam, length_penalty=length_penalty, tag=tag)
        return [translations[0].text for translations in n_best_lists]

    def n_best(
        self,
        lines: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        tag: str | None = None,
    ) -> list[list[Translation]]:
        """Return up to `n` distinct translations per line; the first is that of `translate`."""
        search = self.create_search(beam, length_penalty, tag)
        return [result.translations for result in self._translate_lines(lines, n, search)]

    def translate_records(
        self,
        lines: Iterable[str],
        n: int = 1,
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        tag: str | None = None,
    ) -> list[TranslationRecord]:
        """Return each line's n-best list with its origin, confidence and flags."""
        lines, search = _validate_lines(lines), self.create_search(beam, length_penalty, tag)

        def estimate_quality(result: SearchResult) -> Quality:
            source, (text, score), is_repaired = result
            if (exponent := search.config.length_penalty - 1) != 0:
                score *= (len(self.tokenizer.target.encode(text)) + 1) ** exponent
            return self._quality_estimator.estimate_segment(source, text, score, is_repaired)

        return [
            TranslationRecord(
                line,
                result.translations,
                "memory" if result.is_from_memory else "model",
                *combine_qualities(list(map(estimate_quality, result.searches))),
            )
            for line, result in zip(lines, self._translate_lines(lines, n, search), strict=True)
        ]

    def translate_file(
        self, path: str | os.PathLike[str], output_path: str | os.PathLike[str], **options: Any
    ) -> Any:
        """Translate a document. `options` are `format` and those of `translate`."""
        # Imported by name: `documents` builds on this package, and no stage may depend on it.
        documents = import_module("dragoman.documents.translate")
        return documents.translate_file(self, Path(path), Path(output_path), **options)

    def get_attention(self, text: str, *, tag: str | None = None) -> "Attention":
        """Return the model's attention from each word of its translation to each word of `text`."""
        if self.engine_name == "statistical":
            raise DragomanError(f"{self.directory.path} is not a neural model and has no attention")
        from dragoman.translation.attention_maps import compute_word_attention  # imports torch

        (hypothesis,) = self.translate([text], tag=tag)
        if not (source := self._normalizer(text)):
            raise DragomanError("text is blank; pass a sentence")
        hypothesis = self._normalizer(hypothesis, is_target=True)
        attention = compute_word_attention(
            self._torch_translator, source, hypothesis, self._resolve_tag(tag)
        )
        if attention is None:
            limit = self.preprocessing.max_position_count
            raise DragomanError(f"text has over {limit} tokens; pass one sentence")
        return attention

    @cached_property
    def _torch_translator(self) -> "Translator":
        if self.engine_name == "torch":
            return self
        loaded = _load_engine(self.directory, self.manifest, self.tokenizer, "cpu", "torch", None)
        return Translator(self.directory, self.manifest, self.tokenizer, *loaded)

    def create_search(
        self, beam: int | None = None, length_penalty: float | None = None, tag: str | None = None
    ) -> SegmentSearch:
        """Return the search for normalized segments, without segmentation or protection."""
        options = {"beam": beam, "length_penalty": length_penalty}
        overrides = {key: value for key, value in options.items() if value is not None}
        return SegmentSearch(
            self.engine,
            self.tokenizer,
            self.preprocessing,
            self.manifest.multi_sentence_training,
            SearchConfig.parse(self.manifest.search.model_dump() | overrides, ""),
            self._resolve_tag(tag),
        )

    def _resolve_tag(self, tag: str | None) -> str:
        if tag is None:
            return self.preprocessing.tags[0]
        if tag.lower() not in self.preprocessing.tags:
            known_tags = ", ".join(self.tags) or "no tags"
            raise DragomanError(f"unknown tag {tag!r}: this model has {known_tags}")
        return tag.lower()

    def _translate_lines(
        self, lines: Iterable[str], n: int, search: SegmentSearch
    ) -> Iterator[TextResult]:
        lines = _validate_lines(lines)
        if not 1 <= n <= MAX_BEAM_SIZE:
            raise DragomanError(f"n-best: it must be between 1 and {MAX_BEAM_SIZE}, not {n}")
        pipeline = self._create_pipeline(search)
        for start in range(0, len(lines), LINE_CHUNK_SIZE):
            chunk = lines[start : start + LINE_CHUNK_SIZE]
            for line, result in zip(chunk, pipeline.translate_lines(chunk, n), strict=True):
                if (indentation := _get_indentation(line)) and result.translations[0].text:
                    indented = [t._replace(text=indentation + t.text) for t in result.translations]
                    result = result._replace(translations=indented)
                yield result

    def _create_pipeline(self, search: SegmentSearch) -> PlainPipeline | ProtectedPipeline:
        special_token_count = len(self.tokenizer.source_prefix) + bool(self.tags) + 1  # with EOS
        max_token_count = max(
            MIN_SEGMENT_TOKEN_LIMIT, self.preprocessing.longest_source - special_token_count
        )
        # A glossary needs masking, so it enables protection.
        if not search.config.protect_text and self.glossary is None:
            return PlainPipeline(search, self._normalizer, max_token_count, self.memory)
        targets = self.conventions.profile.targets
        target = targets.get(search.tag) or next(iter(targets.values()))
        segmenter = Segmenter(
            self.conventions,
            target,
            self.glossary,
            self.memory,
            search.config.split_sentences,
            max_token_count,
        )
        return ProtectedPipeline(
            segmenter, self._normalizer, search.translate_segments, search.config.length_penalty
        )


def _load_engine(
    directory: ModelDirectory,
    manifest: Manifest,
    tokenizer: Tokenizer,
    device: Literal["auto", "cpu", "cuda"],
    engine: Literal["auto", "torch", "export"],
    threads: int | None,
) -> tuple[Engine, EngineName]:
    special_ids = directory.config.special_ids
    constraints = DecodingConstraints(
        *tokenizer.get_suppressed_and_whitespace_ids(), special_ids["bos"], special_ids["eos"]
    )

    # The engines are imported on demand, because torch and ctranslate2 are slow to import.
    if manifest.checksums and engine != "torch" and device != "cuda":
        from dragoman.translation.export_engine import ExportEngine

        export_engine = ExportEngine(
            directory.path / INFERENCE_DIRECTORY / EXPORT_DIRECTORY,
            constraints,
            threads or get_default_thread_count(),
        )
        return export_engine, "export"
    if engine == "export":
        raise DragomanError(
            f"{directory.path} has no export for device {device}; use the torch engine"
        )
    if statistical_engine := load_statistical_engine(directory):
        return statistical_engine, "statistical"
    from dragoman.translation.torch_engine import TorchEngine

    torch_engine = TorchEngine(directory, constraints, manifest.shortlist, device)
    return torch_engine, "torch"


def _validate_lines(lines: Iterable[str]) -> list[str]:
    # Iterating over these would yield column names, characters or keys.
    if hasattr(lines, "columns"):
        raise InputTypeError("lines is a table; pass one of its columns, such as table['source']")
    if isinstance(lines, str | bytes | Mapping) or not isinstance(lines, Iterable):
        raise InputTypeError(f"lines must be a list of strings, not {type(lines).__name__}")
    validated = list(lines)
    for index, line in enumerate(validated):
        if not isinstance(line, str):
            raise InputTypeError(
                f"lines[{index}] must be a string, not {type(line).__name__}; "
                'replace a missing value with ""'
            )
        if len(line) > MAX_LINE_CHARACTERS:
            raise DragomanError(f"a line exceeds the limit of {MAX_LINE_CHARACTERS:,} characters")
    return validated


def _get_indentation(line: str) -> str:
    match = INDENTATION_PATTERN.match(line)
    return match[0] if match else ""
