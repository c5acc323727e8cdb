"""A paired interval that allows for both the folds and the finite test set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import stats

CONFIDENCE = 0.95

Values = NDArray[np.float64]
Losses = tuple[NDArray[np.int64], Values]
"""The identity of each test example, and a value for it."""


@dataclass(frozen=True)
class Interval:
    """mean ± margin. One run shows no spread between runs, so its margin is infinite."""

    mean: float
    margin: float

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    @property
    def verdict(self) -> Literal["helped", "hurt", "no clear difference"]:
        """If the values are gains."""
        return "helped" if self.low > 0 else "hurt" if self.high < 0 else "no clear difference"


def interval(
    runs: Sequence[Losses], cross_validated: bool = False, fewest: float = math.inf
) -> Interval:
    """For the mean over runs of each run's mean.

    Args:
        runs: Examples that aren't independent share an identity, and count as one unit.
        cross_validated: Whether the runs test different examples, and train on each other's.
        fewest: How many units the metric rests on, if that is fewer than there are.
    """
    means = np.array([values.mean() for _, values in runs])
    if len(runs) < 2:
        return Interval(float(means.mean()), math.inf)
    by_run = [_unit_shares(*run) for run in runs]
    identities, shares = map(np.concatenate, zip(*by_run, strict=True))
    by_unit = np.bincount(np.unique(identities, return_inverse=True)[1], weights=shares).astype(
        float
    )
    margin = _of_folds(means, by_unit) if cross_validated else _of_repeats(means, by_unit, shares)
    # What no test example shows may still be true of 3 in every n (the rule of three).
    return Interval(float(means.mean()), max(margin, 3 / min(len(by_unit), fewest)))


def _unit_shares(identities: NDArray[np.int64], values: Values) -> Losses:
    """How far each unit moves its run's mean."""
    units, places = np.unique(identities, return_inverse=True)
    return units, np.bincount(places, weights=(values - values.mean()) / len(values)).astype(float)


def _of_repeats(means: Values, by_unit: Values, shares: Values) -> float:
    """Runs and units are crossed random effects, so the variance is clustered both ways.

    It is the spread of the runs' means, plus the covariance that runs have through sharing units
    (Cameron, Gelbach and Miller, 2011). Satterthwaite's formula gives the degrees of freedom.
    """
    count = len(means)
    between = float(means.var(ddof=1)) / count
    shared = max(float(by_unit @ by_unit - shares @ shares), 0.0) / (count * (count - 1))
    if (variance := between + shared) == 0:
        return 0.0
    freedom = variance**2 / (between**2 / (count - 1) + shared**2 / max(len(by_unit) - 1, 1))
    return _margin(variance, freedom)


def _of_folds(means: Values, by_unit: Values) -> float:
    """The folds' spread, widened because they share training data (Nadeau and Bengio, 2003).

    A few folds may agree by chance, so it is never less than the units' own spread implies.
    """
    count = len(means)
    between = float(means.var(ddof=1)) * (1 / count + 1 / (count - 1))
    within = float(by_unit @ by_unit) / count**2
    return max(_margin(between, count - 1), _margin(within, max(len(by_unit) - count, 1)))


def _margin(variance: float, freedom: float) -> float:
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom)) * math.sqrt(variance)
