"""Rows that are no examples: blank ones, and summaries, which their arithmetic gives away."""

import warnings
from collections.abc import Collection
from itertools import islice

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from lit_pretrain.inputs.reader import Rows
from lit_pretrain.inputs.tables.numbers import Numbers
from lit_pretrain.inputs.tables.roles import ID_NAME, INDEX_NAME
from lit_pretrain.inputs.tables.sheets import Sheet, distinct, is_plain

Values = NDArray[np.float64]

FEWEST_SUMMED, MOST_AT_AN_END = 3, 8
MOST_DECIMALS = 9
MOST_SEARCHED_FOR_SUBTOTALS = 10_000
MOST_COLUMNS_ADDED = 16


def blank_rows(sheet: Sheet) -> NDArray[np.bool_]:
    """Of a sheet of text."""
    is_blank = np.ones(len(sheet), bool)
    for cells in sheet.columns.values():
        is_blank &= pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True).to_numpy()
        if not is_blank.any():
            break
    return is_blank


def summary_rows_of(
    sheet: Sheet, numbers: Numbers, label: str | None, ignored: Collection[str | None]
) -> Rows:
    could_be = np.ones(len(sheet), bool)
    if label and is_plain(sheet.columns[label]):
        _, places = distinct(sheet.columns[label])
        could_be = (places == 0) | (np.bincount(places)[places] == 1)
    usable = (
        cells
        for name, cells in sheet.columns.items()
        if name not in ignored and is_plain(cells)
        if not (ID_NAME.search(name) or INDEX_NAME.search(name) or name in sheet.index)
    )
    # The first rows show cheaply whether a column has numbers.
    added = (
        cells
        for cells in islice(usable, 10 * MOST_COLUMNS_ADDED)
        if np.isfinite(numbers.either(cells[:20]).values).any()
    )
    values = [numbers.either(cells).values for cells in islice(added, MOST_COLUMNS_ADDED)]
    return _summary_rows(np.array(values).T.reshape(len(sheet), len(values)), could_be)


def _summary_rows(values: Values, could_be: NDArray[np.bool_]) -> Rows:
    """Totals, means and the like at either end, and subtotals that cover the whole table.

    Args:
        values: (rows, columns), with NaN where a cell is no number.
        could_be: Whether each row lacks a class that other rows have.
    """
    rows = np.arange(len(values))
    if not values.size:
        return rows[:0]
    with warnings.catch_warnings(action="ignore"):  # Of columns that are empty.
        for step in (1, -1):
            end, ordered = rows[::step], values[::step]
            for count in (0, 1):  # A grand total may follow the last subtotal.
                if len(found := _subtotals(ordered[: len(end) - count])) > 1:
                    total = values[end[found]].sum(0)
                    if not count or _nearly(values[end[-1]], total, values, len(values)).any():
                        return np.sort(np.concatenate([end[found], end[len(end) - count :]]))
            for count in range(min(MOST_AT_AN_END, len(rows) - FEWEST_SUMMED), 0, -1):
                last = end[-count:]
                if could_be[last].all() and _sum_up(values[last], ordered[:-count]):
                    return np.sort(last)
    return rows[:0]


def _sum_up(block: Values, body: Values) -> bool:
    """Whether each row of the block holds statistics of the body, and not all by chance."""
    count = np.isfinite(body).sum(0)
    total = np.nansum(body, 0)
    are_sums = _nearly(block, total, body, count) | _nearly(block, total / count, body)
    # A value that other rows have too may well be the mean by chance.
    if not any(
        (own & ~(body == row).any(0)).any()
        for own, row in zip(are_sums, block, strict=True)
        if own.any()
    ):
        return False
    spreads = [np.nanstd(body, 0, ddof=ddof) for ddof in (0, 1)]
    others = np.stack([*np.nanquantile(body, [0, 0.25, 0.5, 0.75, 1], 0), *spreads, count])
    # Its cells may mix sums and means, but hold only one other statistic.
    matches = np.maximum(are_sums.sum(1), _nearly(block, others[:, None], body).sum(2).max(0))
    return bool(((matches > 0) & (3 * matches >= 2 * np.isfinite(block).sum(1))).all())


def _subtotals(values: Values) -> Rows:
    """Rows that each hold the sums since the one before, if the last row is one of them."""
    found: list[int] = []
    if len(values) > MOST_SEARCHED_FOR_SUBTOTALS:
        return np.array(found, np.intp)
    start = 0
    while start < len(values):
        rest = values[start:]
        sums = np.nancumsum(rest, 0) - np.nan_to_num(rest)
        matches = np.isclose(rest, sums, rtol=1e-6, atol=0)
        closes = (matches | np.isnan(rest)).all(1) & (matches & (rest != 0)).any(1)
        if not closes[2:].any():
            return np.array([], np.intp)
        start += 2 + int(closes[2:].argmax()) + 1
        found.append(start - 1)
    return np.array(found, np.intp)


def _nearly(
    row: Values, expected: Values, body: Values, added: "int | NDArray[np.intp]" = 0
) -> NDArray[np.bool_]:
    """To within the rounding of the row, and that of so many added cells of the body."""
    unit = _unit(body[:100]).min(0)
    slack = (
        np.minimum(_unit(row), np.maximum(unit, 0.1)) / 2 + (unit < 1) * unit * np.sqrt(added) / 2
    )
    return np.asarray(np.abs(row - expected) <= 1.001 * slack + 1e-6 * np.abs(expected))


def _unit(values: Values) -> Values:
    """The place of each one's last decimal."""
    unit = np.zeros(values.shape)
    for decimals in range(MOST_DECIMALS, -1, -1):
        unit[(values.round(decimals) == values) | np.isnan(values)] = 10.0**-decimals
    return unit
