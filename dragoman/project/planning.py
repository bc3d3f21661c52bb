"""The settings that `init` chooses for a corpus: by its size, and to meet a time budget."""

import math
from collections.abc import Callable

import pandas as pd

from dragoman.models.model_directory import ModelDirectory
from dragoman.pipeline.config import PipelineConfig, validate_params
from dragoman.project.base_model import BaseModel, estimate_adaptation_run, get_adaptation_overrides
from dragoman.project.recipes import Overrides, apply_overrides, load_default_params
from dragoman.project.sizing import CorpusSize, get_epoch_overrides, get_size_overrides
from dragoman.project.timing import RunEstimate, estimate_run
from dragoman.runtime.errors import DragomanError

ESTIMATE_STEP_COUNT, BUDGET_STEP_COUNT = 6, 24  # timed optimizer steps
MAX_ROUNDING_ERROR = 0.1  # of the budget, from a whole number of epochs
MIN_TRAINING_FRACTION = 0.1  # of the budget, for gradient descent
MAX_BUDGET_MINUTES = 30 * 24 * 60


def plan_run(
    overrides: Overrides,
    fixed_overrides: Overrides,
    pairs: pd.DataFrame,
    held_out_pairs: dict[str, pd.DataFrame],
    parent: ModelDirectory | None,
    time_budget_minutes: float | None,
    base: BaseModel | None = None,
) -> Overrides:
    """Return `overrides` sized for `pairs`, and print the estimated duration of `dvc repro`.

    `fixed_overrides`, a subset of `overrides`, keep their values. `held_out_pairs` has the sets
    that are given as files. Only with a budget does the result depend on the machine.
    """
    size, has_recipe = CorpusSize.measure(pairs), bool(overrides.get("recipe"))
    if base or (parent and parent.is_pretrained):
        overrides = overrides | get_adaptation_overrides(size) | fixed_overrides
    elif not has_recipe:
        sized = get_size_overrides(size, fine_tuning=parent is not None)
        if not parent:
            epochs = _build_params(overrides | sized | fixed_overrides).train.epochs
            sized |= get_epoch_overrides(size, max(epochs, sized["train.epochs"]))
            has_transformer = fixed_overrides.get("models.transformer", True)
            sized["models.gru"] = not has_transformer or (
                sized["models.gru"] and time_budget_minutes is None
            )
        overrides = overrides | sized | fixed_overrides

    def estimate_overrides(candidate: Overrides) -> RunEstimate:
        step_count = ESTIMATE_STEP_COUNT if time_budget_minutes is None else BUDGET_STEP_COUNT
        params = _build_params(candidate)
        if base and params.models["pretrained"]:
            return estimate_adaptation_run(params, pairs, held_out_pairs, base, step_count)
        return estimate_run(params, pairs, held_out_pairs, parent, step_count)

    if time_budget_minutes is None:
        minutes = estimate_overrides(overrides).get_minutes(_build_params(overrides).train.epochs)
    else:
        overrides, minutes = fit_time_budget(
            time_budget_minutes,
            overrides,
            fixed_overrides,
            size,
            estimate_overrides,
            resize_regularization=not (has_recipe or parent or base),
        )
    names = [name for name, is_enabled in _build_params(overrides).models.items() if is_enabled]
    print(
        f"Training and scoring {' and '.join(names)} will take about {max(1, round(minutes))} min "
        "on this machine."
    )
    return overrides


def fit_time_budget(
    minutes: float,
    overrides: Overrides,
    fixed_overrides: Overrides,
    size: CorpusSize,
    estimate_overrides: Callable[[Overrides], RunEstimate],
    resize_regularization: bool,
) -> tuple[Overrides, float]:
    """Return `overrides` with as much training as fits in `minutes`, and the estimated minutes."""
    if not 0 < minutes <= MAX_BUDGET_MINUTES:
        raise DragomanError(
            f"--time-budget must be above 0 and at most {MAX_BUDGET_MINUTES:,} minutes, "
            f"not {minutes:g}"
        )
    if "train.epochs" in fixed_overrides:
        raise DragomanError("--time-budget chooses train.epochs; give only one of the two")

    def set_epochs(epochs: int) -> Overrides:
        if resize_regularization:
            return overrides | get_epoch_overrides(size, epochs) | fixed_overrides
        return overrides | {"train.epochs": epochs}

    def get_affordable_epochs(estimate: RunEstimate) -> float:
        return (60 * minutes - estimate.fixed_seconds) / estimate.epoch_seconds

    params, estimate = _build_params(overrides), estimate_overrides(overrides)
    fixed_minutes = estimate.get_minutes(0)
    if not estimate.epoch_seconds:
        _validate_budget(minutes, fixed_minutes)
        return overrides, fixed_minutes
    # A sample of the pairs would also weaken `smt`, which is the better use of a small budget.
    can_sample = not params.models.get("smt") and "clean.max_pairs" not in fixed_overrides
    if not can_sample and get_affordable_epochs(estimate) < 1:
        smt_only = {f"models.{name}": name == "smt" for name in params.models} | fixed_overrides
        if params.models.get("smt") and overrides | smt_only != overrides:
            return fit_time_budget(
                minutes, overrides | smt_only, smt_only, size, estimate_overrides, False
            )
        _validate_budget(minutes, estimate.get_minutes(1))
    _validate_budget(minutes, fixed_minutes / (1 - MIN_TRAINING_FRACTION * can_sample))

    epochs = max(1, round(get_affordable_epochs(estimate)))
    if set_epochs(epochs) != overrides | {"train.epochs": epochs}:
        estimate = estimate_overrides(set_epochs(epochs))  # regularization changes the step time
    affordable_epochs = max(get_affordable_epochs(estimate), 0)
    epochs = max(1, round(affordable_epochs))
    if not can_sample or abs(estimate.get_minutes(epochs) / minutes - 1) <= MAX_ROUNDING_ERROR:
        return set_epochs(epochs), estimate.get_minutes(epochs)
    epochs = max(1, math.ceil(affordable_epochs))
    max_pairs = max(params.clean.min_pairs, int(size.pair_count * affordable_epochs / epochs))
    print(
        f"The budget covers {max_pairs:,} of the {size.pair_count:,} pairs; "
        "set clean.max_pairs to null to use them all."
    )
    return set_epochs(epochs) | {"clean.max_pairs": max_pairs}, minutes


def _validate_budget(minutes: float, min_minutes: float) -> None:
    if minutes < min_minutes:
        raise DragomanError(
            f"--time-budget {minutes:g} is too short: this corpus needs at least "
            f"{math.ceil(10 * min_minutes) / 10:g} minutes on this machine"
        )


def _build_params(overrides: Overrides) -> PipelineConfig:
    return validate_params(apply_overrides(load_default_params(), overrides))
