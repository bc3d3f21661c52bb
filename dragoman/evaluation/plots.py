"""The report's plots. They contain no corpus text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Curve = Sequence[Mapping[str, float]]  # one mapping of metric names to values for each epoch


def write_plots(
    scores: Mapping[str, Sequence[float]], curves: Mapping[str, Curve], output_directory: Path
) -> list[Path]:
    """Plot the sentence scores and the loss curves of the named systems, and return the paths.

    `curves.png` is written only if a system has a curve.
    """
    palette = colormaps["tab10"]
    if len(scores) > palette.N:
        palette = colormaps["turbo"].resampled(len(scores))
    # Sorted, so that a system's color does not depend on its rank.
    colors = {name: palette(index) for index, name in enumerate(sorted(scores))}
    figures = {"curves.png": _plot_curves(curves, colors)} if any(curves.values()) else {}
    figures["histogram.png"] = _plot_histogram(scores, colors)
    for filename, figure in figures.items():
        figure.savefig(output_directory / filename)
    return [output_directory / filename for filename in figures]


def _create_figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, 3.2), dpi=160, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    axes.set_axisbelow(True)
    return figure, axes


def _plot_histogram(scores: Mapping[str, Sequence[float]], colors: Mapping[str, Any]) -> Figure:
    figure, axes = _create_figure("bigram sentence BLEU", "sentences")
    axes.hist(
        list(scores.values()),
        np.linspace(0, 1, 11).tolist(),
        label=list(scores),
        color=[colors[name] for name in scores],
        rwidth=0.85,
    )
    axes.legend(frameon=False)
    return figure


def _plot_curves(curves: Mapping[str, Curve], colors: Mapping[str, Any]) -> Figure:
    figure, axes = _create_figure("epoch", "loss per token")
    for name, curve in curves.items():
        for split, style in (("train", ".--"), ("validation", ".-")) if curve else ():
            epochs, losses = ([row[key] for row in curve] for key in ("epoch", f"{split}_loss"))
            axes.plot(epochs, losses, style, color=colors[name], label=f"{name}, {split}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure
