"""The served models: loading them, and selecting one by its name or its languages."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from babel import Locale
from pydantic import BaseModel, ValidationError

from dragoman.models.model_directory import CARD_FILENAME, SCORES_FILENAME, ModelDirectory
from dragoman.runtime.errors import DragomanError
from dragoman.translation.translator import Translator

if TYPE_CHECKING:
    from dragoman.translation.torch_engine import TorchEngine

UNKNOWN_LANGUAGE = "und"  # ISO 639: undetermined
AUTO_LANGUAGE = "auto"


class Scores(BaseModel):
    """The keys of scores.json that the server shows."""

    languages: tuple[str | None, str | None] = (None, None)
    bleu: float | None = None
    chrf: float | None = None
    chrf_pp: float | None = None
    sentences: int | None = None
    set: str | None = None


@dataclass(frozen=True)
class ServedModel:
    name: str
    translator: Translator
    scores: Scores
    card: str | None  # Markdown

    @property
    def source_language(self) -> str:
        return self.scores.languages[0] or UNKNOWN_LANGUAGE

    @property
    def target_language(self) -> str:
        return self.scores.languages[1] or UNKNOWN_LANGUAGE


def load_models(paths: Sequence[Path], **load_options: Any) -> list[ServedModel]:
    """Load each model under its directory's name, with a number appended if that is taken."""
    models: dict[str, ServedModel] = {}
    for path in paths:
        translator = Translator.load(path, **load_options)
        if translator.engine_name == "torch":
            cast("TorchEngine", translator.engine).uses_intra_op_threads = False
        translator.translate_records(["Warm up 1."])  # the first call fills caches
        directory = translator.directory.path.resolve()
        names = (directory.name + (f"-{number}" if number > 1 else "") for number in count(1))
        name = next(name for name in names if name not in models)
        card_path = directory / CARD_FILENAME
        card = card_path.read_text("utf-8-sig", errors="replace") if card_path.exists() else None
        models[name] = ServedModel(name, translator, _load_scores(translator.directory), card)
    return list(models.values())


def _load_scores(directory: ModelDirectory) -> Scores:
    try:
        return Scores.model_validate(directory.read_scores())
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        path = directory.path / SCORES_FILENAME
        raise DragomanError(f"{path} is corrupt: {key} has an invalid value") from None


def get_language_name(code: str) -> str:
    language, _, subtags = code.partition("-")
    name = Locale("en").languages.get(language)
    return f"{name} ({subtags.upper()})" if name and subtags else name or code


def list_languages(models: Sequence[ServedModel]) -> list[dict[str, Any]]:
    """Return the response of LibreTranslate's /languages."""
    pairs = dict.fromkeys((model.source_language, model.target_language) for model in models)
    return [
        {
            "code": code,
            "name": get_language_name(code),
            "targets": [target for source, target in pairs if source == code],
        }
        for code in dict.fromkeys(code for pair in pairs for code in pair)
    ]


def select_model(
    models: Sequence[ServedModel], name: str | None, source: str | None, target: str | None
) -> ServedModel:
    """Return the first of the models that match `name`, `source` and `target` most closely."""
    if name is None and not (source and target):
        raise DragomanError(f"missing parameter {'target' if source else 'source'}")
    candidates = [model for model in models if name in (None, model.name)]
    if not candidates:
        names = ", ".join(model.name for model in models)
        raise DragomanError(f"unknown model {name!r}: the server has {names}")
    source = None if source == AUTO_LANGUAGE else source

    def rank_model(model: ServedModel) -> list[int]:
        source_rank = _rank_language(source, model.source_language)
        return sorted([source_rank, _rank_language(target, model.target_language)])

    best_model = max(candidates, key=rank_model)
    if not all(best_rank := rank_model(best_model)):
        pairs = dict.fromkeys(f"{m.source_language} to {m.target_language}" for m in candidates)
        raise DragomanError(
            f"{source or AUTO_LANGUAGE} to {target or best_model.target_language} is not "
            f"supported; available: {', '.join(pairs)}"
        )
    sources = {model.source_language for model in candidates if rank_model(model) == best_rank}
    if source is None and len(sources := sources - {UNKNOWN_LANGUAGE}) > 1:
        raise DragomanError(
            f"the server does not detect languages; set source to {' or '.join(sorted(sources))}"
        )
    return best_model


def _rank_language(requested: str | None, actual: str) -> int:
    """Return 3 for an equal code, 2 for another region or script, 1 if `actual` is unknown."""
    requested, actual = (code.lower().replace("_", "-") for code in (requested or actual, actual))
    if requested == actual:
        return 3
    if requested.split("-")[0] == actual.split("-")[0]:
        return 2
    return int(actual == UNKNOWN_LANGUAGE)
