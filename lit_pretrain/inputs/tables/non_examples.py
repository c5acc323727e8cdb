"""Rows that are no examples: blank ones, and summaries, which their arithmetic gives away."""

import warnings
from collections.abc import Collection
from itertools import islice

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from lit_pretrain.inputs.reader import Rows
from lit_pretrain.inputs.tables.dates import dates_in
from lit_pretrain.inputs.tables.numbers import Numbers
from lit_pretrain.inputs.tables.roles import ID_NAME, INDEX_NAME
from lit_pretrain.inputs.tables.sheets import Sheet, distinct, is_plain

Values = NDArray[np.float64]
Flags = NDArray[np.bool_]

FEWEST_SUMMED, MOST_AT_AN_END = 3, 8
MOST_DECIMALS = 9
MOST_SEARCHED_FOR_SUBTOTALS = 10_000
MOST_COLUMNS_SEEN = 24


def blank_rows(sheet: Sheet) -> Flags:
    """Of a sheet of text."""
    is_blank = np.ones(len(sheet), bool)
    for cells in sheet.columns.values():
        is_blank &= pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True).to_numpy()
        if not is_blank.any():
            break
    return is_blank


def summary_rows(
    sheet: Sheet, numbers: Numbers, label: str | None, ignored: Collection[str | None]
) -> Rows:
    """Totals, means and the like at either end, and subtotals that cover the whole table."""
    rows, added = np.arange(len(sheet)), []
    has_class, has_name = np.zeros((2, len(sheet)), bool)
    usable = (n for n, cells in sheet.columns.items() if n not in ignored and is_plain(cells))
    for name in dict.fromkeys([*islice(usable, MOST_COLUMNS_SEEN), *filter(None, [label])]):
        cells = sheet.columns[name]
        values = numbers.either(cells).values if is_plain(cells) else np.full(len(sheet), np.nan)
        if name != label and (dates := dates_in(cells)):
            has_name |= np.isnan(next(iter(dates.by_order.values())))  # A date names no summary.
        elif name == label or np.isnan(values).any():
            places = distinct(cells)[1]
            is_own = (places == 0) | (np.bincount(places)[places] == 1)
            has_name |= is_own & np.isnan(values)
            has_class |= ~is_own & (name == label)
        is_id = ID_NAME.search(name) or INDEX_NAME.search(name) or name in sheet.index
        added += [values] if np.isfinite(values).any() and not is_id else []
    with warnings.catch_warnings(action="ignore"):  # Of columns that are empty.
        for step in (1, -1) if added else ():
            ordered = np.stack(added, 1)[::step]
            if len(found := _at_the_end(ordered, has_class[::step], has_name[::step])):
                return np.sort(rows[::step][found])
    return rows[:0]


def _at_the_end(values: Values, has_class: Flags, has_name: Flags) -> Rows:
    """Of (rows, columns) of values, with NaN where a cell is no number."""
    rows = np.arange(len(values))
    if len(found := _subtotals(values, has_class)) > 1:
        return found
    if len(found := _subtotals(values[:-1], has_class)) > 1:
        is_grand_total = _nearly(values[-1], values[found].sum(0), values, len(values)).any()
        return np.append(found, rows[-1]) if is_grand_total else rows[:0]
    for count in range(min(MOST_AT_AN_END, len(rows) - FEWEST_SUMMED), 0, -1):
        block, body = values[-count:], values[:-count]
        if not has_class[-count:].any() and _sum_up(block, body, all(has_name[-count:])):
            return rows[-count:]
    return rows[:0]


def _sum_up(block: Values, body: Values, are_named: bool) -> bool:
    """Whether each row of the block holds statistics of the body, and not by chance."""
    count, total = np.isfinite(body).sum(0), np.nansum(body, 0)
    are_totals, are_means = _nearly(block, total, body, count), _nearly(block, total / count, body)
    filled, either = np.isfinite(block).sum(1), (are_totals | are_means).sum(1)
    # A total beyond all that it adds up is no chance, though a share beside it is no sum.
    is_beyond = (block < np.nanmin(body, 0)) | (block > np.nanmax(body, 0))
    is_clear = (are_totals & is_beyond).any(1) & (2 * either > filled)
    if not are_named or not either.any():
        return bool(is_clear.all())
    is_new = np.stack([~(body == row).any(0) for row in block])
    is_clear |= (either == filled) & ((are_totals | are_means) & is_new).any(1)
    if not is_clear.any():
        return False
    spreads = [np.nanstd(body, 0, ddof=ddof) for ddof in (0, 1)]
    others = np.stack([*np.nanquantile(body, [0, 0.25, 0.5, 0.75, 1], 0), *spreads, count])
    matches = np.maximum(either, _nearly(block, others[:, None], body).sum(2).max(0))
    return bool((is_clear | ((matches == filled) & (filled > 0))).all())


def _subtotals(values: Values, has_class: Flags) -> Rows:
    """Rows that each hold the sums since the one before, if the last row is one of them."""
    found: list[int] = []
    if len(values) > MOST_SEARCHED_FOR_SUBTOTALS:
        return np.array(found, np.intp)
    start = 0
    while start < len(values):
        rest = values[start:]
        sums = np.nancumsum(rest, 0) - np.nan_to_num(rest)
        matches = np.isclose(rest, sums, rtol=1e-6, atol=0)
        # Among zeros, a row that repeats another is its sum too.
        is_beyond = np.abs(sums) > np.roll(np.fmax.accumulate(np.abs(rest)), 1, 0)
        closes = (matches | np.isnan(rest)).all(1) & (matches & is_beyond).any(1)
        if not closes[2:].any():
            return np.array([], np.intp)
        start += 2 + int(closes[2:].argmax()) + 1
        found.append(start - 1)
    return np.array(found if 2 * has_class[found].sum() <= len(found) else [], np.intp)


def _nearly(
    row: Values, expected: Values, body: Values, added: "int | NDArray[np.intp]" = 0
) -> Flags:
    """To within the rounding of the row, and that of so many added cells of the body."""
    unit = _unit(body[:100]).min(0)
    rounding = unit * np.sqrt(added) / 2
    # Small whole numbers are counts, which were never rounded.
    rounding = np.where(unit < 1, rounding, np.minimum(rounding, np.abs(expected) / 1000))
    slack = np.minimum(_unit(row), np.maximum(unit, 0.1)) / 2 + rounding
    return np.asarray(np.abs(row - expected) <= 1.001 * slack + 1e-6 * np.abs(expected))


def _unit(values: Values) -> Values:
    """The place of each one's last decimal."""
    unit = np.zeros(values.shape)
    for decimals in range(MOST_DECIMALS, -1, -1):
        unit[(values.round(decimals) == values) | np.isnan(values)] = 10.0**-decimals
    return unit
