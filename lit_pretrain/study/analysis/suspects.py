"""Which labels may be wrong."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lit_pretrain.study.analysis.answers import Answers, held_out, tested
from lit_pretrain.study.analysis.calibration import Calibration, of_the_folds
from lit_pretrain.study.analysis.findings import Findings

# The shares of wrong labels, and the factors on the calibrated logits, that are tried.
WRONG_SHARES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.14, 0.2, 0.3)
FACTORS = tuple(1.15**step for step in range(12))
# A share this much greater must make the labels e times as likely. A model's own mistakes would
# otherwise pass for wrong labels, since both look alike.
USUAL_WRONG_SHARE = 0.08
MOST_FITTED = 5000
# Of a 90% interval. For normal misses it is four deviations.
MARGINS_OF_AN_OUTLIER = 2.5


@dataclass(frozen=True)
class Review:
    """The winner's answer for each example that some fold held out, with no example twice.

    Attributes:
        doubts: Above 1 for a label that is suspect. For a class, the odds that it is wrong.
    """

    answers: Answers
    calibration: Calibration
    doubts: Tensor

    @property
    def suspects(self) -> Tensor:
        """Their places, with the likeliest first."""
        return self.doubts.argsort(descending=True, stable=True)[: int((self.doubts > 1).sum())]


def review(findings: Findings) -> Review:
    answers, calibration = held_out(findings), of_the_folds(findings)
    if findings.selection.joins_folds and not findings.cross_validated:
        answers += tested(findings)
    answers = answers[torch.tensor(np.unique(answers.examples.rows, return_index=True)[1])]
    if not answers:
        return Review(answers, calibration, torch.empty(0))
    if findings.design.data.dataset.regression:
        values = answers.scores[:, 0]
        margins = MARGINS_OF_AN_OUTLIER * calibration.margin_at(values)
        return Review(
            answers, calibration, ((values - answers.labels).abs() / margins).nan_to_num()
        )
    # Without the offsets, or a rare class's labels would be suspect for being rare.
    logits = calibration.sharpness * answers.scores
    return Review(answers, calibration, odds_of_being_wrong(logits, answers.labels))


def odds_of_being_wrong(logits: Tensor, labels: Tensor) -> Tensor:
    """If some share of the labels were swapped for any other class.

    That share is fitted, with the sharpness that the logits would have had without those labels.
    """
    others = logits.shape[1] - 1

    def chances(factor: float, share: Tensor, rows: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Of each label, through being right and through being wrong."""
        own = (factor * logits[rows].double()).softmax(1).gather(1, labels[rows, None])
        return (1 - share) * own, share * (1 - own) / others

    shares, some = torch.tensor(WRONG_SHARES), slice(None, None, len(labels) // MOST_FITTED + 1)
    fits = torch.stack([torch.add(*chances(f, shares, some)).log().sum(0) for f in FACTORS])
    row, column = divmod(int((fits - shares / USUAL_WRONG_SHARE).argmax()), len(shares))
    right, wrong = chances(FACTORS[row], shares[column])
    return (wrong / right)[:, 0] * (logits.argmax(1) != labels)
