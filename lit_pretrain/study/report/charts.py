"""Curves against the number of labels.

A chart holds no user's text: titles and legends are HTML, which wraps on a phone, has every glyph
and takes no name for mathematics.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.statistics import Interval
from lit_pretrain.study.report.tables import arms_by_topology

COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
    "#56b4e9", "#6f4c9b", "#5b6470", "#8c5a2b", "#99a22b",
)  # fmt: skip
MARKERS = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"))
INK, RULE = "#4a5360", "#e4e7eb"
MOST_TICKS = 8
LOGARITHMIC_FROM_RATIO = 8


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    glyph: str
    dashed: bool


@dataclass(frozen=True)
class Curve:
    """A point for each budget, as a fraction. A NaN leaves a gap."""

    style: Style
    points: Sequence[Interval]


@dataclass(frozen=True)
class Chart:
    """PNG panels by title, on one scale, and the legend that they share."""

    panels: dict[str, bytes]
    legend: dict[str, Style]


def error_chart(findings: Findings) -> Chart | None:
    """A panel for each topology. One budget makes no curve."""
    if len(findings.budgets) < 2 or not any(arm.finished for arm in findings.arms):
        return None
    treated = {arm.method: not arm.is_control for arm in findings.arms}
    legend = {name: _style(i, dashed=not treated[name]) for i, name in enumerate(treated)}
    panels = {
        title: [
            Curve(style, [arm.test_error for arm in arms if arm.method == method])
            for method, style in legend.items()
        ]
        for title, arms in arms_by_topology(findings).items()
    }
    errors = [arm.test_error.mean for arm in findings.arms if arm.finished]
    logarithmic = 0 < LOGARITHMIC_FROM_RATIO * min(errors) < max(errors)
    low, high = _extent(panels)
    # An interval may reach below zero, where neither an error nor a logarithm can.
    limits = (
        max(low, min(errors) / 2) / 1.15 if logarithmic else 0.0,
        min(high, max(1.0, *errors)) * 1.1 or 0.01,
    )
    return Chart(_draw(panels, findings.budgets, "Test error", limits, logarithmic), legend)


def improvement_chart(budgets: list[int], points: dict[str, list[Interval]]) -> Chart | None:
    """A panel for each network."""
    panels = {title: [Curve(_style(0, dashed=False), curve)] for title, curve in points.items()}
    if len(budgets) < 2 or all(
        math.isnan(point.mean) for curve in points.values() for point in curve
    ):
        return None
    low, high = _extent(panels)
    room = max(0.08 * (high - low), 0.01)
    limits = min(low, 0.0) - room, max(high, 0.0) + room
    return Chart(_draw(panels, budgets, "Improvement", limits, logarithmic=False), {})


def as_png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=200)
    return buffer.getvalue()


def tidy(axes: Axes, across: str, up: str) -> None:
    """The look that all charts share."""
    for axis, label in ((axes.xaxis, across), (axes.yaxis, up)):
        axis.set_minor_locator(NullLocator())
        axis.set_label_text(label, color=INK)
    axes.grid(color=RULE)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=INK, labelsize=9)


def _style(index: int, dashed: bool) -> Style:
    turn, place = divmod(index, len(COLOURS))
    return Style(COLOURS[place], *MARKERS[turn % len(MARKERS)], dashed)


def _extent(panels: dict[str, list[Curve]]) -> tuple[float, float]:
    points = [point for curves in panels.values() for curve in curves for point in curve.points]
    ends = [end for p in points for end in (p.low, p.mean, p.high) if math.isfinite(end)]
    return min(ends), max(ends)


def _draw(
    panels: dict[str, list[Curve]],
    budgets: list[int],
    quantity: str,
    limits: tuple[float, float],
    logarithmic: bool,
) -> dict[str, bytes]:
    pictures = {}
    for title, curves in panels.items():
        figure = Figure(figsize=(5.6, 3.8) if len(panels) == 1 else (4.6, 3.2), layout="tight")
        axes = figure.subplots()
        _set_up(axes, budgets, quantity, logarithmic)
        for place, curve in enumerate(curves):
            # Side by side, so that intervals don't hide one another.
            shift = (place - (len(curves) - 1) / 2) / len(curves)
            factor = math.exp(0.03 * _log_span(budgets) * shift)
            _plot(axes, [budget * factor for budget in budgets], curve)
        axes.set_ylim(100 * limits[0], 100 * limits[1])
        pictures[title] = as_png(figure)
    return pictures


def _set_up(axes: Axes, budgets: list[int], quantity: str, logarithmic: bool) -> None:
    axes.set_xscale("log")
    room = math.exp(0.06 * _log_span(budgets))
    axes.set_xlim(budgets[0] / room, budgets[-1] * room)
    ticks = budgets[:1]
    for budget in budgets:
        if math.log(budget / ticks[-1]) >= _log_span(budgets) / MOST_TICKS:
            ticks.append(budget)
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    if logarithmic:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    else:
        axes.axhline(0, color=INK, linewidth=0.8)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}%"))
    tidy(axes, "Training labels", quantity)


def _plot(axes: Axes, positions: list[float], curve: Curve) -> None:
    axes.errorbar(
        positions,
        [100 * point.mean for point in curve.points],
        [100 * p.margin if math.isfinite(p.margin) else math.nan for p in curve.points],
        color=curve.style.colour,
        marker=curve.style.marker,
        linestyle="--" if curve.style.dashed else "-",
        markersize=4,
        linewidth=1.5,
        elinewidth=0.8,
    )


def _log_span(budgets: list[int]) -> float:
    return math.log(budgets[-1] / budgets[0]) or 1.0
