"""The winner's error against the number of labels, and what twice the labels should give."""

import math
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import stats

from lit_pretrain import metrics
from lit_pretrain.study.analysis import estimate
from lit_pretrain.study.analysis.answers import Answers
from lit_pretrain.study.analysis.choice import HeldOut
from lit_pretrain.study.analysis.estimate import QUANTILE, Estimate
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.results import Result
from lit_pretrain.study.analysis.statistics import CONFIDENCE

# Errors fall about as a power of the number of labels. Before a study's own curve is seen, this
# is the exponent's mean and deviation.
USUAL_EXPONENT, USUAL_DEVIATION = 0.35, 0.2
# How far the exponent of the next doubling may lie from that of the last.
DRIFT = 0.1
# The variance of a curve's fall, on a log scale, from the luck of training alone.
TRAINING_LUCK = 0.05**2
# The next model has luck of its own. Its variance is taken as that of an estimate from its labels,
# which is half of today's.
WIDENING = math.sqrt(1 + 1 / 2)


@dataclass(frozen=True)
class Forecast:
    """Of the method in `best/`.

    Attributes:
        curve: Its folds' error, by the number of labels that each was trained on.
        labels: The number that `best/` was trained on, whose error is `now`.
        falls: The share of the error that doubling them should remove, at least and at most.
    """

    curve: dict[int, Estimate]
    labels: int
    now: Estimate
    doubled: Estimate
    falls: tuple[float, float]

    def in_words(self) -> str:
        doubled, (least, most) = self.doubled, self.falls
        if not self.now.error:
            return (
                f"Every held-out answer was right. Twice the labels, {2 * self.labels:,}, should "
                f"remove {least:.0%} to {most:.0%} of any true error, and narrow its interval."
            )
        return (
            f"With twice the labels, {2 * self.labels:,}, expect about {doubled.error:.1%} "
            f"({CONFIDENCE:.0%} interval: {doubled.low:.1%} to {doubled.high:.1%}). They should "
            f"remove {least:.0%} to {most:.0%} of today's error."
        )


def forecast(findings: Findings) -> Forecast | None:
    arm, now = findings.best_arm, estimate.of_best(findings)
    if not (findings.curve and findings.refit and arm and now):
        return None
    split, metric = findings.selection.split, findings.design.data.metric
    by_size = {_size(own): Answers.of(findings, own, split) for own in findings.curve}
    by_size[_size(arm.finished)] = Answers.of(findings, arm.finished, split)
    exponent, deviation = _exponent(by_size, metric)
    factor, spread = 0.5**exponent, math.log(2) * deviation * float(stats.norm.ppf(QUANTILE))
    below = math.hypot(WIDENING * (now.error - now.low), now.low * (1 - math.exp(-spread)))
    above = math.hypot(WIDENING * (now.high - now.error), now.high * (math.exp(spread) - 1))
    return Forecast(
        {size: _error(own.typical, metric) for size, own in sorted(by_size.items())},
        findings.data_of(findings.refit).label_count,
        now,
        Estimate(
            factor * now.error,
            max(factor * (now.error - below), 0.0),
            min(factor * (now.error + above), now.high),
        ),
        (max(1 - factor * math.exp(spread), 0.0), 1 - factor * math.exp(-spread)),
    )


def _size(results: list[Result]) -> int:
    return round(fmean(result.stage.examples for result in results))


def _error(answers: Answers, metric: metrics.Metric) -> Estimate:
    guesses = metrics.guesses(answers.scores, metric == "squared_error")
    losses = metrics.losses(metric, guesses, answers.labels).numpy()
    return estimate.estimate(metric, losses, answers.labels, answers.units.numpy())


def _exponent(by_size: dict[int, Answers], metric: metrics.Metric) -> tuple[float, float]:
    """Its mean and deviation, from Brier's score, which falls as the error does but steadily."""
    precision, weighted = USUAL_DEVIATION**-2, USUAL_EXPONENT * USUAL_DEVIATION**-2
    few, many = by_size[min(by_size)], by_size[max(by_size)]
    held = HeldOut(metric, many.labels, many.units.numpy())
    before, after = held.costs(few.scores), held.costs(many.scores)
    places = np.unique(held.units, return_inverse=True)[1]
    if len(by_size) > 1 and before.any() and after.any() and places.any():
        moves = np.bincount(places, before / before.sum() - after / after.sum())
        span = math.log(max(by_size) / min(by_size))
        own = span**2 / (float(moves @ moves) + TRAINING_LUCK)
        precision += own
        weighted += own * math.log(before.sum() / after.sum()) / span
    return max(weighted / precision, 0.0), math.sqrt(1 / precision + DRIFT**2)
