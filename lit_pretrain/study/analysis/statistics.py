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
    """For the mean over runs of each run's mean or, in a cross-validation, over all examples.

    Args:
        runs: Examples that aren't independent share an identity, and count as one unit.
        cross_validated: Whether the runs test different examples, and train on each other's.
        fewest: How many units the metric rests on, if that is fewer than there are.
    """
    means = np.array([values.mean() for _, values in runs])
    if len(runs) < 2:
        return Interval(float(means.mean()), math.inf)
    if cross_validated:
        identities, values = map(np.concatenate, zip(*runs, strict=True))
        mean, by_unit = float(values.mean()), _unit_shares(identities, values)[1]
        by_fold = np.array([(own - mean).sum() for _, own in runs]) / len(values)
        margin = _of_folds(by_fold, by_unit)
    else:
        by_run = [_unit_shares(*run) for run in runs]
        identities, shares = map(np.concatenate, zip(*by_run, strict=True))
        places = np.unique(identities, return_inverse=True)[1]
        mean, by_unit = float(means.mean()), np.bincount(places, weights=shares).astype(float)
        margin = _of_repeats(means, by_unit, shares)
    # What no test example shows may still be true of 3 in every n (the rule of three).
    return Interval(mean, max(margin, 3 / min(len(by_unit), fewest)))


def over_units(identities: NDArray[np.int64], values: Values) -> Interval:
    """For the mean of some examples' values, with no regard to the runs that they came from."""
    by_unit = _unit_shares(identities, values)[1]
    if (count := len(by_unit)) < 2:
        return Interval(float(values.mean()), math.inf)
    variance = float(by_unit @ by_unit) * count / (count - 1)
    return Interval(float(values.mean()), _margin(0.0, 1, variance, count - 1))


def _unit_shares(identities: NDArray[np.int64], values: Values) -> Losses:
    """How far each unit moves its run's mean."""
    units, places = np.unique(identities, return_inverse=True)
    return units, np.bincount(places, weights=(values - values.mean()) / len(values)).astype(float)


def _of_repeats(means: Values, by_unit: Values, shares: Values) -> float:
    """Runs and units are crossed random effects, so the variance is clustered both ways.

    It is the spread of the runs' means, plus the covariance that runs have through sharing units
    (Cameron, Gelbach and Miller, 2011).
    """
    count = len(means)
    between = float(means.var(ddof=1)) / count
    shared = max(float(by_unit @ by_unit - shares @ shares), 0.0) / (count * (count - 1))
    return _margin(between, count - 1, shared, len(by_unit) - 1)


def shared_training(folds: int) -> float:
    """The factor by which a variance is widened, since each fold trains on the others' tests."""
    return folds / (folds - 1) if folds > 1 else 1.0


def _of_folds(by_fold: Values, by_unit: Values) -> float:
    """The units' variance, plus whatever the folds differ by beyond that, which is a run's luck.

    The folds' spread alone would be an estimate from a handful of numbers, and has no power.
    """
    folds, units = len(by_fold), len(by_unit)
    within = float(by_unit @ by_unit) * units / max(units - 1, 1) * shared_training(folds)
    between = float(by_fold @ by_fold) * folds / (folds - 1)
    return _margin(max(between - within, 0.0), folds - 1, within, units - 1)


def _margin(of_runs: float, run_freedom: int, of_units: float, unit_freedom: int) -> float:
    """For a sum of two variances. Satterthwaite's formula gives the degrees of freedom."""
    if (variance := of_runs + of_units) == 0:
        return 0.0
    freedom = variance**2 / (of_runs**2 / run_freedom + of_units**2 / max(unit_freedom, 1))
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom)) * math.sqrt(variance)
