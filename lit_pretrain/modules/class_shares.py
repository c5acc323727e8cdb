"""Brings a classifier's probabilities to the real class shares.

Training weights uneven classes alike, or draws as many of each. That serves the metric, but makes
a rare class look as likely as a common one.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, special
from torch import Tensor

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.layers import Network

Values = NDArray[np.float64]

MOST_OF_A_CLASS = 1000


@torch.no_grad()
def class_offsets(
    network: Network, data: object, scores_of: Callable[[Examples], Tensor]
) -> list[float]:
    """What to add to each class's score, or nothing if training kept the classes' shares."""
    if network.regression or not isinstance(data, DataModule):
        return []
    drawn = data.split("train")[: MOST_OF_A_CLASS * data.num_classes]  # Classes take turns in it.
    return offsets_for(data, drawn.labels, lambda: scores_of(drawn))


def offsets_for(data: DataModule, labels: Tensor, scores: Callable[[], Tensor]) -> list[float]:
    """The same from any labelled examples' scores, which are only asked for if they are needed."""
    count, shares = data.num_classes, data.class_shares.double().numpy()
    trained, seen = (
        own.bincount(minlength=count).clamp(min=1).numpy() / len(own)
        for own in (data.split("train").labels, labels)
    )
    is_balanced = data.metric == "balanced_error"
    expected = np.log(shares * count if is_balanced else shares / trained)
    are_uneven = shares.max() > metrics.UNEVEN * shares.min()
    if not is_balanced and not (are_uneven and np.ptp(expected) > np.log(metrics.UNEVEN)):
        return []
    weights = (shares / seen)[labels.numpy()]
    return list(map(float, _fitted(scores().double().numpy(), labels.numpy(), weights, expected)))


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
