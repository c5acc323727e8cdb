"""Which of a table's columns are the steps of a signal."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import signals
from lit_pretrain.layers.input_format import Column, InputFormat, Signal, Span
from lit_pretrain.wording import listed

ValuesOf = Callable[[str], NDArray[np.float64]]


def with_signal(
    table: InputFormat, values_of: ValuesOf, asked: bool | None, path: Path
) -> tuple[InputFormat, str | None]:
    """The same format, or one whose input is a signal, and what the user should know.

    Args:
        values_of: Gives some rows of a column.
    """
    usable = {
        own.name: own
        for own in table.columns
        if own.role == "number"
        or (own.role == "constant" and np.isfinite(values_of(own.name)).any())
    }
    runs = signals.numbered_runs(list(usable))
    if asked and (not runs or len(runs[0]) < signals.FEWEST_IF_ASKED):
        runs = [[name for name, own in usable.items() if own.role == "number"]]
        if len(runs[0]) < signals.FEWEST_IF_ASKED:
            raise DataError(f"{path} has under {signals.FEWEST_IF_ASKED} columns for a signal.")

    def has_order(names: list[str]) -> bool:
        return signals.has_order(np.stack(list(map(values_of, names[: signals.MOST_STEPS])), 1))

    is_long = bool(runs) and len(runs[0]) >= signals.FEWEST_STEPS
    if not (asked or (asked is None and is_long and 2 * sum(map(has_order, runs)) > len(runs))):
        return table, None
    steps = dict.fromkeys(name for run in runs for name in run)
    others = [own.name for own in table.inputs if own.name not in steps]
    if others and not asked:
        return table, (
            f"The columns {runs[0][0]} to {runs[-1][-1]} look like a signal, but are read as plain "
            f"columns, so as to use {listed(others)} too. --signal yes uses the signal alone."
        )
    rest = [
        Column(own.name, "ignored") if own.name in others else own
        for own in table.columns
        if own.name not in steps
    ]
    columns = [*rest, *(step for run in runs for step in _steps([usable[name] for name in run]))]
    signal = Signal(len(runs), len(runs[0]))
    return replace(table, shape=(len(steps),), columns=columns, signal=signal), None


def _steps(run: list[Column]) -> list[Column]:
    """They share one span, since a peak may lie anywhere."""
    ends = [end for own in run if own.span for end in (own.span.low, own.span.high)]
    span = Span(min(ends), max(ends)) if ends else None
    return [Column(own.name, "number", span=span) for own in run]
