"""Reliability, the error against the share answered, prediction intervals and the forecast."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter
from numpy.typing import NDArray

from lit_pretrain.study.analysis.estimate import Estimate
from lit_pretrain.study.analysis.forecast import Forecast
from lit_pretrain.study.report.charts import COLOURS, INK, as_png, tidy

BLUE, ORANGE = COLOURS[:2]
SIZE = (4.4, 3.3)
MOST_POINTS = 2000
# The error of the first few answers is all luck.
LEAST_SHARE_DRAWN = 0.1


def reliability(groups: Sequence[tuple[float, Estimate]]) -> bytes:
    """From each group's mean probability and its share of wrong answers."""
    figure, axes = _start("How sure it was", "How often it was right")
    right = [Estimate(1 - own.error, 1 - own.high, 1 - own.low) for _, own in groups]
    least = 0.95 * min(*(own.low for own in right), *(sure for sure, _ in groups), 0.8)
    axes.plot([least, 1], [least, 1], "--", color=INK, linewidth=0.9, label="Ideal")
    _points(axes, [sure for sure, _ in groups], right, BLUE, "o", "Groups of answers")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(frameon=False, labelcolor=INK, loc="lower right")
    return as_png(figure)


def answering(errors: NDArray[np.float64], sure: int) -> bytes:
    """From the error of the surest answer, of the two surest, and so on."""
    figure, axes = _start("Share of examples that it answers", "Wrong among those")
    shares, first = np.arange(1, len(errors) + 1) / len(errors), LEAST_SHARE_DRAWN * len(errors)
    axes.plot(shares[int(first) :], errors[int(first) :], color=BLUE)
    if sure > first:
        axes.plot(shares[sure - 1], errors[sure - 1], "o", color=ORANGE, label="All but the unsure")
        axes.legend(frameon=False, labelcolor=INK, loc="upper left")
    top = max(1.25 * errors[int(first) :].max(), 0.05)
    axes.set(xlim=(0, 1.02), ylim=(-0.03 * top, top))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return as_png(figure)


def intervals(
    values: NDArray[np.float32], labels: NDArray[np.float32], margins: list[list[float]]
) -> bytes:
    figure, axes = _start("Predicted value", "True value", in_percent=False)
    ends, widths = np.array(margins).T
    axes.fill_between(ends, ends - widths, ends + widths, color=BLUE, alpha=0.15, label="Interval")
    step = len(values) // MOST_POINTS + 1
    axes.plot(values[::step], labels[::step], ".", color=BLUE, markersize=4)
    axes.legend(frameon=False, labelcolor=INK)
    return as_png(figure)


def learning_curve(forecast: Forecast) -> bytes:
    figure, axes = _start("Labels", "Error")
    sizes, now, doubled = list(forecast.curve), forecast.labels, 2 * forecast.labels
    errors = [own.error for own in forecast.curve.values()]
    axes.plot(sizes, errors, color=INK, linewidth=1)
    axes.plot([now, doubled], [forecast.now.error, forecast.doubled.error], ":", color=ORANGE)
    _points(axes, sizes, list(forecast.curve.values()), INK, "o", "With some of your labels")
    _points(axes, [now], [forecast.now], BLUE, "s", "Your model")
    _points(axes, [doubled], [forecast.doubled], ORANGE, "D", "Forecast")
    axes.set_xscale("log")
    ticks = [*sizes[:-1], now, doubled]
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    axes.legend(frameon=False, labelcolor=INK, loc="upper right")
    return as_png(figure)


def _start(across: str, up: str, in_percent: bool = True) -> tuple[Figure, Axes]:
    figure = Figure(figsize=SIZE, layout="tight")
    tidy(axes := figure.subplots(), across, up)
    if in_percent:
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return figure, axes


def _points(
    axes: Axes, places: Sequence[float], at: Sequence[Estimate], colour: str, marker: str, name: str
) -> None:
    bars = np.array([[own.error - own.low, own.high - own.error] for own in at]).T.clip(0)
    heights = [own.error for own in at]
    axes.errorbar(places, heights, bars, fmt=marker, color=colour, elinewidth=0.9, label=name)
