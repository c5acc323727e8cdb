"""The one figure that drives stopping, selection and the verdict. Lower is better."""

import math
from typing import Literal

import torch
from torch import Tensor

Metric = Literal["error", "balanced_error", "squared_error"]

# Classes are uneven once the largest is this many times the smallest.
UNEVEN = 1.5
MEANINGS: dict[Metric, str] = {
    "error": "the share of examples that are put in the wrong class",
    "balanced_error": "balanced, since the classes are uneven: the mean of each class's own error",
    "squared_error": "the squared error as a share of the target's variance, which is 1 − R²",
}


def are_uneven(labels: Tensor) -> bool:
    counts = labels.unique(return_counts=True)[1]
    return len(counts) > 1 and bool(counts.max() > UNEVEN * counts.min())


def are_surely_uneven(counts: Tensor) -> bool:
    """Whether a sample's classes are uneven, by more than one in a hundred even samples are."""
    chance = torch.special.gammaincc(torch.tensor((len(counts) - 1) / 2), _chi_square(counts) / 2)
    return bool(counts.max() > UNEVEN * counts.min() and chance < 0.01)


def likely_shares(counts: Tensor) -> Tensor:
    """A sample's class shares, drawn towards even as far as chance explains their differences."""
    believed = (1 - (len(counts) - 1) / _chi_square(counts)).nan_to_num().clamp(min=0)
    shares: Tensor = believed * counts / counts.sum() + (1 - believed) / len(counts)
    return shares


def _chi_square(counts: Tensor) -> Tensor:
    even = counts.double().mean()
    return (counts - even).square().sum() / even


def guesses(outputs: Tensor, regression: bool) -> Tensor:
    """The class or the value that each row of outputs stands for."""
    return outputs[..., 0] if regression else outputs.argmax(-1)


def class_weights(labels: Tensor, classes: int) -> Tensor:
    """Weights that average one over these labels, and give each class that occurs an equal say."""
    counts = labels.bincount(minlength=classes).double()
    return len(labels) / (counts.count_nonzero() * counts.clamp(min=1))


def example_weights(metric: Metric, labels: Tensor) -> Tensor:
    """Each example's say in the metric. They average one."""
    if metric == "balanced_error":
        return class_weights(labels, 0)[labels]
    return torch.ones(len(labels), dtype=torch.float64)


def losses(metric: Metric, guessed: Tensor, labels: Tensor, among: Tensor | None = None) -> Tensor:
    """A value for each example, whose mean is the metric.

    Args:
        among: The labels whose variance or class shares count, if not these examples' own.
    """
    among = labels if among is None else among
    if metric == "squared_error":
        variance = among.double().var(correction=0)
        return (guessed.double() - labels).square() / torch.where(variance > 0, variance, 1.0)
    wrong = (guessed != labels).double()
    return wrong if metric == "error" else wrong * class_weights(among, 0)[labels]


def score(metric: Metric, guessed: Tensor, labels: Tensor) -> float:
    if not len(labels):
        return math.nan
    return float(losses(metric, guessed, labels).sum()) / len(labels)


def sharpness(scores: Tensor, labels: Tensor, weights: Tensor) -> float:
    """The factor that makes held-out scores the likeliest logits of their labels.

    One label's worth of doubt is spread over all classes, or scores without a mistake would be
    stretched without end (Platt, 1999).
    """
    centred = (scores - scores.mean(1, keepdim=True)).double()
    doubt, weights = 1 / (len(labels) + 1), weights.double()
    on_target = (1 - doubt) * centred.gather(1, labels[:, None])[:, 0]
    middle = -math.log(float(centred.square().mean().sqrt()) or 1.0)
    low, high = middle - 4, middle + 5
    for _ in range(24):  # The likelihood is concave in the factor, so its slope has one zero.
        middle = (low + high) / 2
        expected = ((math.exp(middle) * centred).softmax(1) * centred).sum(1)
        low, high = (middle, high) if weights @ (on_target - expected) > 0 else (low, middle)
    return math.exp(middle)
