"""How long a series' labels stay alike."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lit_pretrain.datamodules.files.drift import LABELS_ALIKE
from lit_pretrain.inputs.reader import Times

# Labels that follow a trend are alike for ever, and something must be left to train on.
LONGEST_REACH, LAGS_TRIED = 0.05, 30


def reach(labels: NDArray[Any], times: Times) -> float:
    """The share of all moments over which a label still tells of a later one.

    Where rows share their times, as several shops' sales do, the nth of each moment form a series.
    """
    known, moments = np.unique(times, return_inverse=True)
    series = pd.Series(moments).groupby(moments).cumcount().to_numpy()
    order = np.lexsort((moments, series))
    labels, series = labels[order], series[order]
    longest, by_chance, reached = int(LONGEST_REACH * len(known)), _by_chance(labels, series), 0
    if not (longest and by_chance):
        return 0.0
    for lag in map(int, np.unique(np.geomspace(1, longest, LAGS_TRIED).round())):
        differences = _differences(labels[lag:], labels[:-lag])[series[lag:] == series[:-lag]]
        if 1 - differences.mean() / by_chance < LABELS_ALIKE:
            break
        reached = lag
    return reached / len(known)


def _differences(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.square(first - second) if first.dtype.kind == "f" else first != second)


def _by_chance(labels: NDArray[Any], series: NDArray[np.int64]) -> float:
    """The mean difference between any two labels of one series."""
    own = pd.Series(labels)
    if labels.dtype.kind == "f":
        return float(2 * np.square(own - own.groupby(series).transform("mean")).mean())
    of_its_class = own.groupby([series, labels]).transform("size")
    return float(1 - (of_its_class / own.groupby(series).transform("size")).mean())
