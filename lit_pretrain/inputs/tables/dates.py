"""The order in time that a column of dates gives its rows."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from lit_pretrain.inputs.labels import NO_VALUE
from lit_pretrain.inputs.reader import Times
from lit_pretrain.inputs.tables.sheets import distinct, is_text

MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DATE_LIKE = re.compile(
    rf"(?i)\d+([-/.]) ?\d\d?\1 ?\d\d|^\d{{4}}[-/]\d\d?$|\d:\d\d|{MONTH}\w*\W+\d|\d\W+{MONTH}"
)
HEAD_ROWS = 8
MOSTLY = 0.9


def read_dates(cells: pa.ChunkedArray) -> Times | None:
    """None unless they are dates. Day and month are taken so that the rows are in order."""
    if pa.types.is_temporal(cells.type) and not pa.types.is_duration(cells.type):
        whole = pa.int32() if cells.type.bit_width == 32 else pa.int64()
        return np.asarray(cells.cast(whole).cast(pa.float64(), safe=False).to_numpy())
    if not is_text(cells.type):
        return None
    first = (cells.drop_null() if cells.null_count else cells).slice(0, HEAD_ROWS).to_pylist()
    head = [cell for cell in first if cell.strip() not in NO_VALUE]
    if not head or not all(map(DATE_LIKE.search, head[:2])):
        return None
    words, places = distinct(cells)
    filled = np.array([word not in NO_VALUE for word in words])[places].sum()
    readings = [_parsed(words, head[0].strip(), day_first)[places] for day_first in (False, True)]
    best = max(readings, key=lambda times: (np.isfinite(times).sum(), are_in_order(times)))
    return best if np.isfinite(best).sum() >= MOSTLY * filled else None


def are_in_order(times: Times) -> bool:
    """Forwards or backwards."""
    steps = np.diff(times[np.isfinite(times)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _parsed(words: list[str], example: str, day_first: bool) -> Times:
    with warnings.catch_warnings(action="ignore"):
        pattern = guess_datetime_format(example, dayfirst=day_first) or "mixed"
        dates = pd.to_datetime(words, format=pattern, dayfirst=day_first, errors="coerce", utc=True)
    return np.where(dates.isna(), np.nan, dates.asi8)
