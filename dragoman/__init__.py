"""Dragoman: train, evaluate and run machine translation models on a parallel corpus."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dragoman.evaluation.project_results import load_results
    from dragoman.runtime.errors import DragomanError
    from dragoman.translation.translator import Translation, Translator

__all__ = ["DragomanError", "Translation", "Translator", "load_results"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # Lazy imports keep the CLI's start-up fast and the stages independent of the Translator.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = {"DragomanError": "runtime.errors", "load_results": "evaluation.project_results"}
    return getattr(import_module(f"dragoman.{modules.get(name, 'translation.translator')}"), name)
