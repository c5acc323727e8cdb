"""Dates as people write them, as days since 1970 in UTC."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from lit_pretrain.inputs.labels import NO_VALUE
from lit_pretrain.inputs.reader import Times
from lit_pretrain.inputs.tables.sheets import distinct, is_text
from lit_pretrain.layers.input_format import DateOrder

MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DATE_LIKE = re.compile(
    rf"(?i)\d+([-/.]) ?\d\d?\1 ?\d\d|^\d{{4}}[-/]\d\d?$|\d:\d\d|{MONTH}\w*\W+\d|\d\W*{MONTH}"
)
DATE_NAME = re.compile(r"(?i:(^|[\s_.-])date(time)?($|[\s_.-]))|[a-z]Date")
NO_DATE_NAME = re.compile(r"(?i)to[\s_.-]?date|version|firmware")
PACKED = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
# A spreadsheet counts days from the end of 1899. These are the years 1954 to 2091.
SERIAL, SERIAL_OF_1970 = re.compile(r"[2-6]\d{4}(\.\d+)?"), 25_569
YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)(.*)")
TIME_ALONE = re.compile(r"\d\d?:\d\d")
HEAD_ROWS = 8
MOSTLY = 0.9
# As in 19-Jul-70, and in Jul-70.
SHORT_YEAR = re.compile(rf"(?i)^(\d\d?[- ]?{MONTH}[a-z]*[- ]?|{MONTH}[a-z]*-)(\d\d)(?![-\d:])")
# The parser would take GMT+2 for two hours behind.
BEFORE_AN_OFFSET = re.compile(r"(GMT|UTC)(?=[-+]\d)")
# A year of two digits lies in the last century from this one on, which suits dates of birth.
PIVOT, EARLIEST_YEAR = 40, 1700
DAY, WEEK, YEAR = 1.0, 7.0, 365.2425


@dataclass(frozen=True)
class Dates:
    """A column under each order of day and month that suits it.

    Attributes:
        by_order: With the key None if it doesn't matter, and with two if `example` could be either.
        strays: How many filled cells are no date.
        usual: The order that such dates have as a rule, if they have one.
        may_start_with_the_year: Whether what was taken for days hardly varies, and the years do.
    """

    by_order: dict[DateOrder | None, Times]
    example: str = ""
    strays: int = 0
    usual: DateOrder | None = None
    may_start_with_the_year: bool = False

    @property
    def in_order(self) -> list[DateOrder | None]:
        """The readings under which the rows are in order."""
        return [order for order, days in self.by_order.items() if are_in_order(days)]


def dates_in(cells: pa.ChunkedArray, name: str = "", is_known: bool = False) -> Dates | None:
    """None unless they are dates. A bare number is only one under a name that says so."""
    kind = cells.type
    if pa.types.is_time(kind):
        cells, kind = cells.cast(pa.string()), pa.string()
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Dates({None: _days(pd.to_datetime(cells.to_pandas(), utc=True))})
    if NO_DATE_NAME.search(name) and not is_known:
        return None
    may_be_bare = is_known or bool(DATE_NAME.search(name))
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if not (is_text(kind) or is_known or (may_be_bare and is_number)):
        return None
    first = (cells.drop_null() if cells.null_count else cells).slice(0, HEAD_ROWS).to_pylist()
    head = [word for cell in first if (word := str(cell).strip()) not in NO_VALUE]
    are_dates = (DATE_LIKE.search(w) or (may_be_bare and _is_bare_date(w)) for w in head)
    if not (is_known or 2 * sum(map(bool, are_dates)) > len(head)):
        return None
    words, places = distinct(cells)
    filled = int(np.array([word not in NO_VALUE for word in words])[places].sum())
    found = [match for word in words if (match := YEAR_LAST.fullmatch(word))]
    unequal = [match for match in found if int(match[1]) != int(match[3])]
    by_order = {order: _parsed(words, order)[places] for order in _orders(unequal)}
    read = int(np.isfinite(next(iter(by_order.values()))).sum())
    if read < MOSTLY * filled and not is_known:
        return None
    firsts, lasts = ({int(match[n]) for match in found if len(match[4]) == 2} for n in (1, 4))
    return Dates(
        by_order,
        unequal[0][0] if unequal else "",
        filled - read,
        "day-first" if all(match[2] == "." for match in unequal) else None,
        bool(firsts) and min(firsts) > 12 and max(lasts) <= 31 and len(lasts) > 2 * len(firsts) + 2,
    )


def read_dates(cells: pa.ChunkedArray, name: str = "") -> Times | None:
    """To order rows by. An unclear day and month are taken so that the rows are in order."""
    dates = dates_in(cells, name)
    return None if dates is None else dates.by_order[[*dates.in_order, *dates.by_order][0]]


def are_in_order(times: Times) -> bool:
    """Forwards or backwards."""
    steps = np.diff(times[np.isfinite(times)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def cycles_of(days: Times) -> list[float]:
    """The periods in which these dates vary, and of which they span enough."""
    known = days[np.isfinite(days)]
    is_shown = {
        DAY: len(np.unique((known % 1).round(4))) > 1,
        WEEK: np.ptp(known) >= 2 * WEEK,
        YEAR: np.ptp(known) >= 0.9 * YEAR,
    }
    return [period for period, shown in is_shown.items() if shown]


def _is_bare_date(word: str) -> bool:
    return bool(PACKED.fullmatch(word.removesuffix(".0")) or SERIAL.fullmatch(word))


def _orders(unequal: list[re.Match[str]]) -> list[DateOrder | None]:
    """From the dates whose day and month differ."""
    day_first, month_first = (sum(int(match[n]) > 12 for match in unequal) for n in (1, 3))
    if day_first or month_first:
        return ["day-first" if day_first > month_first else "month-first"]
    return ["month-first", "day-first"] if unequal else [None]


def _parsed(words: list[str], order: DateOrder | None) -> Times:
    spelled = pd.Series([_unambiguous(word, order) for word in words])
    days = np.array([float(w) - SERIAL_OF_1970 if SERIAL.fullmatch(w) else np.nan for w in words])
    for pattern in ("ISO8601", "mixed"):  # The first is many times as fast.
        with warnings.catch_warnings(action="ignore"):
            rest = pd.to_datetime(
                spelled[np.isnan(days)], format=pattern, errors="coerce", utc=True
            )
        days[np.isnan(days)] = _days(rest)
    return np.where(days < (EARLIEST_YEAR - 1970) * YEAR, np.nan, days)  # Such a date has no year.


def _unambiguous(word: str, order: DateOrder | None) -> str:
    """So that the parser has nothing to guess. Empty for what it shouldn't take for a date."""
    if not DATE_LIKE.search(word):
        return word.removesuffix(".0") if PACKED.match(word) else ""
    word = BEFORE_AN_OFFSET.sub("", word)
    if match := YEAR_LAST.fullmatch(word):
        day, month = match.group(1, 3) if order == "day-first" else match.group(3, 1)
        return f"{_in_full(match[4])}-{month:0>2}-{day:0>2}{match[5]}" if int(month) <= 12 else ""
    if TIME_ALONE.match(word):
        return f"1970-01-01 {word}"
    return SHORT_YEAR.sub(lambda found: found[1] + _in_full(found[4]), word)


def _in_full(year: str) -> str:
    return year if len(year) == 4 else f"{19 if int(year) >= PIVOT else 20}{year}"


def _days(moments: pd.Series) -> Times:
    seconds = (moments - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")).dt.total_seconds()
    return np.asarray(seconds.to_numpy(float, na_value=np.nan) / 86_400)
