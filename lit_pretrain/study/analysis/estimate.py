"""The error to expect of one model, with an interval."""

import math
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats

from lit_pretrain import metrics
from lit_pretrain.study.analysis.answers import tested
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.statistics import CONFIDENCE, Values, shared_training

QUANTILE = (1 + CONFIDENCE) / 2
FEWEST_TESTS, FEWEST_FOR_A_QUANTITY = 3, 10


@dataclass(frozen=True)
class Estimate:
    error: float
    low: float
    high: float


def of_best(findings: Findings) -> Estimate | None:
    if (standing := findings.standing) is None or findings.design.transitions:
        return None
    results, metric = standing.finished, findings.design.data.metric
    labels = torch.cat([findings.data_of(result).split("test").labels for result in results])
    losses, units = (np.concatenate([getattr(r, n) for r in results]) for n in ("losses", "units"))
    if not (are_fair := fair_tests(findings)).all():
        losses = (losses / _scales(metric, labels))[are_fair]
        labels, units = labels[torch.tensor(are_fair)], units[are_fair]
        losses *= _scales(metric, labels)
    inflation, most = shared_training(len(results)), findings.design.data.most_independent_tests
    found = estimate(metric, losses, labels, units, inflation, most)
    if not (findings.cross_validated and findings.against_baseline and found.error):
        return found
    gain = gain_of_refitting(
        found,
        train_error=fmean(result.train_error for result in results),
        guessing=findings.against_baseline.errors[1],
        folds=findings.design.folds_at("pool"),
    )
    losses = losses * (1 - gain / found.error)
    return estimate(metric, losses, labels, units, inflation, most)


def fair_tests(findings: Findings) -> NDArray[np.bool_]:
    """Which of the tests that stand for `best/` its error is taken from.

    They are the typical ones, unless those are too few to say anything. A balanced error also needs
    the picked ones of any class that has no other.
    """
    answers, metric = tested(findings), findings.design.data.metric
    are_fair, labels = answers.are_typical, answers.labels
    if are_fair.sum() < (FEWEST_FOR_A_QUANTITY if metric == "squared_error" else FEWEST_TESTS):
        return np.ones(len(labels), bool)
    if metric == "balanced_error":
        are_fair = are_fair | ~torch.isin(labels, labels[are_fair])
    return are_fair.numpy()


def _scales(metric: metrics.Metric, labels: torch.Tensor) -> Values:
    """What a miss of one counts for among these examples."""
    return metrics.losses(metric, labels.double() + 1, labels).numpy()


def gain_of_refitting(held_out: Estimate, train_error: float, guessing: float, folds: int) -> float:
    """How much less a model errs for having the labels that each fold lacked.

    It is Burman's (1989) correction: one fold's share of the gap to the training error. That takes
    every mistake to be curable, so it fades as the error nears a guess's, as in Efron and
    Tibshirani's (1997) .632+ rule. Noisy labels could still fool it, so it stays within a quarter
    of the interval's margin.
    """
    if not train_error < held_out.error < guessing:
        return 0.0
    curable = (guessing - held_out.error) / (guessing - train_error)
    gain = curable * (held_out.error - train_error) / folds
    return min(gain, (held_out.high - held_out.low) / 8)


def estimate(
    metric: metrics.Metric,
    losses: Values,
    labels: torch.Tensor,
    units: NDArray[np.int64],
    inflation: float = 1.0,
    most_independent: float = math.inf,
) -> Estimate:
    """Wilson's interval, at the number of independent examples that would be as informative.

    That number allows for groups and for the weights of rare classes (Korn and Graubard, 1998). A
    squared error is skewed and has no upper bound, so it gets Student's interval on a log scale.

    Args:
        losses: Their mean is the metric.
        inflation: Of the variance.
        most_independent: A bound on that number. A slow series can agree with its labels by chance
            from end to end, which its losses don't show.
    """
    places = np.unique(units, return_inverse=True)[1]
    weights, error, count = _weights(metric, labels), float(losses.mean()), int(places.max()) + 1
    moves = np.bincount(places, losses - error * weights) / len(losses)
    variance = inflation * float(moves @ moves) * count / max(count - 1, 1)
    quantile = float(stats.t.ppf(QUANTILE, max(count - 1, 1)))
    if metric == "squared_error":
        # The mean of n squares of normal errors has a relative variance of 2 / n.
        relative = max(variance / error**2, 2 / most_independent) if error else 0.0
        factor = math.exp(quantile * math.sqrt(relative))
        return Estimate(error, error / factor, error * factor)
    if 0 < error < 1 and variance:
        size = min(error * (1 - error) / variance, _effective_size(weights) / inflation)
    else:  # Nothing shows how alike a unit's examples are, so each unit counts once.
        size = _effective_size(np.bincount(places, weights)) / inflation
    return _wilson(min(error, 1.0), quantile**2 / min(size, most_independent))


def _weights(metric: metrics.Metric, labels: torch.Tensor) -> Values:
    """Each example's part in what the losses were divided by. They average one."""
    if metric == "squared_error":
        return metrics.losses(metric, labels.double().mean(), labels).numpy()
    return metrics.example_weights(metric, labels).numpy()


def _effective_size(weights: NDArray[np.generic]) -> float:
    own = weights.astype(float)
    return float(own.sum() ** 2 / (own @ own))


def _wilson(share: float, slack: float) -> Estimate:
    """`slack` is the squared quantile over the number of examples."""
    centre = (share + slack / 2) / (1 + slack)
    margin = math.sqrt(slack * share * (1 - share) + slack**2 / 4) / (1 + slack)
    return Estimate(share, max(min(centre - margin, share), 0.0), min(centre + margin, 1.0))
