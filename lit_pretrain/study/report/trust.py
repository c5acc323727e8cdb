"""How far the best model's answers can be trusted, and what more labels would bring."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lit_pretrain.layers.cautious import UNSURE_BELOW
from lit_pretrain.study.analysis.answers import Answers, tested
from lit_pretrain.study.analysis.calibration import COVERAGE, of_the_tests
from lit_pretrain.study.analysis.estimate import Estimate, estimate
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.report import trust_charts
from lit_pretrain.study.report.tables import Entry, Table

THRESHOLDS = (0.0, 0.5, UNSURE_BELOW, 0.9, 0.99)
# The answers are ranked by their probability, and cut into so many groups of at least this size.
MOST_GROUPS, SMALLEST_GROUP = 8, 20


@dataclass(frozen=True)
class Trust:
    """Of a classifier.

    Attributes:
        are_picked: Whether `suggest` picked some of the examples.
        confidence: The mean probability of its answers, beside the `accuracy` that they had.
        panels: PNGs by title.
    """

    count: int
    are_picked: bool
    confidence: float
    accuracy: float
    panels: dict[str, bytes]
    thresholds: Table


@dataclass(frozen=True)
class Spread:
    """Of a quantity's prediction interval: the margins at its two ends, and what it covered."""

    count: int
    meant: float
    covered: float
    narrowest: float
    widest: float
    picture: bytes


def trust(findings: Findings) -> Trust | None:
    if findings.standing is None or findings.design.data.dataset.regression:
        return None
    answers = tested(findings).typical
    confidence, order = of_the_tests(findings).confidence(answers.scores).sort(descending=True)
    answers = answers[order]
    groups = torch.arange(len(answers)).tensor_split(
        max(min(MOST_GROUPS, len(answers) // SMALLEST_GROUP), 1)
    )
    reliability = [(float(confidence[own].mean()), _wrong(answers[own])) for own in groups]
    are_wrong = (answers.scores.argmax(1) != answers.labels).numpy()
    errors = are_wrong.cumsum() / np.arange(1, len(answers) + 1)
    panels = {
        "Do its probabilities come true?": trust_charts.reliability(reliability),
        "The error when it answers only where it is surest": trust_charts.answering(
            errors, int((confidence >= UNSURE_BELOW).sum())
        ),
    }
    rows = {_title(least): _row(answers, confidence >= least) for least in THRESHOLDS}
    table = Table("Answers that are kept", rows)
    return Trust(
        len(answers),
        not answers.are_typical.all(),
        float(confidence.mean()),
        1 - float(errors[-1]),
        panels,
        table,
    )


def spread(findings: Findings) -> Spread | None:
    if findings.standing is None or not findings.design.data.dataset.regression:
        return None
    calibration = of_the_tests(findings)
    if not calibration.margins:
        return None
    answers = tested(findings).typical
    values, labels = answers.scores[:, 0], answers.labels
    covered = ((values - labels).abs() <= calibration.margin_at(values)).double().mean()
    margins = sorted(margin for _, margin in calibration.margins)
    picture = trust_charts.intervals(values.numpy(), labels.numpy(), calibration.margins)
    return Spread(len(answers), COVERAGE, float(covered), margins[0], margins[1], picture)


def _wrong(answers: Answers) -> Estimate:
    """The plain share, since a probability is about one example, whatever its class."""
    losses = (answers.scores.argmax(1) != answers.labels).double().numpy()
    return estimate("error", losses, answers.labels, answers.units.numpy())


def _title(least: float) -> str:
    default = ": those not marked unsure" * (least == UNSURE_BELOW)
    return f"At least {least:.0%} sure{default}" if least else "All"


def _row(answers: Answers, are_kept: Tensor) -> dict[str, Entry]:
    share = Entry(f"{are_kept.double().mean():.0%}", (f"{are_kept.sum():,} of {len(answers):,}",))
    if not are_kept.any():
        return {"Share of all": share, "Wrong among them": Entry("–")}
    wrong = _wrong(answers[are_kept])
    bounds = f"{wrong.low:.1%} to {wrong.high:.1%}"
    return {"Share of all": share, "Wrong among them": Entry(f"{wrong.error:.1%}", (bounds,))}
