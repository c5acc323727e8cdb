"""Brings a classifier's probabilities to the real class shares.

Training weights uneven classes alike, or draws as many of each. That serves the metric, but makes
a rare class look as likely as a common one.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, special

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.layers import Network

Values = NDArray[np.float64]

MOST_OF_A_CLASS = 1000


@torch.no_grad()
def class_offsets(
    network: Network, data: object, scores_of: Callable[[Examples], torch.Tensor]
) -> list[float]:
    """What to add to each class's score, or nothing if training kept the classes' shares."""
    if network.regression or not isinstance(data, DataModule):
        return []
    count, train = len(network.classes), data.split("train")
    drawn = train[: MOST_OF_A_CLASS * count]  # The classes take turns in it.
    real = torch.cat([data.parts.pool.labels, data.parts.val.labels])
    shares, trained, seen = (
        labels.bincount(minlength=count).clamp(min=1).numpy() / len(labels)
        for labels in (real, train.labels, drawn.labels)
    )
    is_balanced = data.metric == "balanced_error"
    expected = np.log(shares * count if is_balanced else shares / trained)
    if not is_balanced and not (
        metrics.are_uneven(real) and np.ptp(expected) > np.log(metrics.UNEVEN)
    ):
        return []
    scores, labels = scores_of(drawn), drawn.labels.numpy()
    offsets = _fitted(scores.double().numpy(), labels, (shares / seen)[labels], expected)
    return list(map(float, offsets))


def _fitted(scores: Values, labels: NDArray[np.int64], weights: Values, expected: Values) -> Values:
    """The likeliest offsets, near those that Bayes' rule gives for a model that was fully trained.

    A short training, or a user's own loss, leaves the scores at other shares than were meant.
    """
    targets = np.eye(scores.shape[1])[labels]

    def cost(offsets: Values) -> tuple[float, Values]:
        logs, away = special.log_softmax(scores + offsets, axis=1), offsets - expected
        surprise = -weights @ (logs * targets).sum(1)
        return surprise + away @ away / 2, weights @ (np.exp(logs) - targets) + away

    return np.asarray(optimize.minimize(cost, expected, jac=True, method="L-BFGS-B").x)
