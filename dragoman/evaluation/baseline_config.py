"""The schema of `score.baselines`. The download stage imports it, so it imports no metric."""

from typing import Annotated

from pydantic import AfterValidator, Field

from dragoman.runtime.config import Config

# The baselines of every report: their keys in metrics/baselines.json, and their labels.
BUILT_IN_BASELINES = {"dictionary": "word-for-word dictionary", "copy": "copy the source"}


class BaselineConfig(Config):
    """An external system's output on one held-out set."""

    name: str = Field(min_length=1)
    path: str = Field(min_length=1)  # in corpus.folder
    set: str  # "validation", or the name of a test set


def _validate_names(baselines: list[BaselineConfig]) -> list[BaselineConfig]:
    keys = [(baseline.name, baseline.set) for baseline in baselines]
    for name, set_name in keys:
        if name in (*BUILT_IN_BASELINES, *BUILT_IN_BASELINES.values()):
            raise ValueError(f"{name!r} is the name of a built-in baseline")
        if keys.count((name, set_name)) > 1:
            raise ValueError(f"{name!r} is listed more than once with set {set_name!r}")
    return baselines


BaselineList = Annotated[list[BaselineConfig], AfterValidator(_validate_names)]
