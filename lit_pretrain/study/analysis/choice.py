"""Chooses among methods by their answers for held-out examples, and allows for having chosen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain import metrics
from lit_pretrain.study.analysis.statistics import Values

RESAMPLES = 300


@dataclass(frozen=True)
class HeldOut:
    """The examples of all folds, one fold after another.

    Attributes:
        units: Examples that aren't independent share a number.
    """

    metric: metrics.Metric
    labels: Tensor
    units: NDArray[np.int64]

    def costs(self, scores: Tensor) -> Values:
        """Each example's Brier score, which tells methods apart more steadily than the error does.

        The scores are first calibrated, or a method would lose for being shy and not for erring.
        """
        if self.metric == "squared_error":
            return metrics.losses(self.metric, scores[:, 0], self.labels).numpy()
        weights = metrics.example_weights(self.metric, self.labels)
        probabilities = (metrics.sharpness(scores, self.labels, weights) * scores).softmax(1)
        misses = probabilities - F.one_hot(self.labels, scores.shape[1])
        return (weights * misses.square().sum(1)).numpy()


def shares_without_each(costs: Values, units: NDArray[np.int64]) -> Values:
    """How often each method is chosen by resamples that lack an example's unit.

    The winner's own error flatters it, since it won partly by luck on these examples. Weighting the
    methods' losses by these shares doesn't (Tsamardinos, Greasidou and Borboudakis, 2018).

    Args:
        costs: (methods, examples), and so is the result.
    """
    places = np.unique(units, return_inverse=True)[1]
    by_unit = np.stack([np.bincount(places, own) for own in costs])
    count, random = by_unit.shape[1], np.random.default_rng(0)
    wins = np.zeros_like(by_unit)
    for _ in range(RESAMPLES):
        drawn = np.bincount(random.integers(count, size=count), minlength=count)
        wins[(by_unit @ drawn).argmin()] += drawn == 0
    wins[by_unit.sum(1).argmin()] += wins.sum(0) == 0  # A lone unit is in every resample.
    shares: Values = (wins / wins.sum(0))[:, places]
    return shares
