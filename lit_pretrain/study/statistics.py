"""A paired interval that allows for both the folds and the finite test set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import stats

CONFIDENCE = 0.95

Run = tuple[NDArray[np.int64], NDArray[np.float64]]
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


def interval(runs: Sequence[Run]) -> Interval:
    """For the mean over runs of each run's mean.

    Runs and test examples are crossed random effects, so the variance is clustered both ways
    (Cameron, Gelbach and Miller, 2011): the spread of the runs' means, plus the covariance that
    runs have through sharing examples. Satterthwaite's formula gives the degrees of freedom.
    """
    count = len(runs)
    means = np.array([values.mean() for _, values in runs])
    if count < 2:
        return Interval(float(means.mean()), math.inf)
    between = float(means.var(ddof=1)) / count
    shares = np.concatenate([(values - values.mean()) / len(values) for _, values in runs])
    _, examples = np.unique(np.concatenate([rows for rows, _ in runs]), return_inverse=True)
    by_example = np.bincount(examples, weights=shares)
    shared = max(float(by_example @ by_example - shares @ shares), 0.0) / (count * (count - 1))
    variance = between + shared
    # What no test example shows may still be true of 3 in every n (the rule of three).
    unseen = 3 / len(by_example)
    if variance == 0:
        return Interval(float(means.mean()), unseen)
    freedom = variance**2 / (between**2 / (count - 1) + shared**2 / max(len(by_example) - 1, 1))
    quantile = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom))
    return Interval(float(means.mean()), max(quantile * math.sqrt(variance), unseen))
