"""Makes the best model's probabilities and intervals mean what they say, by held-out answers."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from lit_pretrain import metrics
from lit_pretrain.layers import Network
from lit_pretrain.modules.class_shares import offsets_for
from lit_pretrain.study.analysis.answers import Answers, held_out
from lit_pretrain.study.analysis.findings import Findings

COVERAGE = 0.9
# A margin follows the value only on such evidence, and is never under this share of the mean.
SIGNIFICANCE, NARROWEST = 0.01, 0.25
# With so many labels a class, half of what more labels would add to a model's sureness is gone.
AMPLE_LABELS, MOST_GROWTH = 100, 1.5


@dataclass(frozen=True)
class Calibration:
    """The attributes of `Network` that have these names."""

    sharpness: float = 1.0
    class_offsets: list[float] = field(default_factory=list)
    margins: list[list[float]] = field(default_factory=list)

    def logits(self, scores: Tensor) -> Tensor:
        return self.sharpness * scores + torch.tensor(self.class_offsets or 0.0)

    def confidence(self, scores: Tensor) -> Tensor:
        """The probability of each answer."""
        return self.logits(scores).softmax(1).gather(1, scores.argmax(1, keepdim=True))[:, 0]

    def margin_at(self, values: Tensor) -> Tensor:
        ends, widths = np.array(self.margins).T
        return torch.tensor(np.interp(values.numpy(), ends, widths))

    def install(self, network: Network) -> None:
        network.sharpness, network.margins = self.sharpness, self.margins
        network.class_offsets = self.class_offsets


def calibration_of(findings: Findings) -> Calibration:
    """Of the model in `best/`."""
    return _fitted(findings, _gain_of_refitting(findings))


def of_the_folds(findings: Findings) -> Calibration:
    """Of the models that gave the held-out answers."""
    return _fitted(findings, 1.0)


def of_the_tests(findings: Findings) -> Calibration:
    """Of whichever gave the answers that the error is estimated from."""
    return of_the_folds(findings) if findings.cross_validated else calibration_of(findings)


def _fitted(findings: Findings, gain: float) -> Calibration:
    answers, best = held_out(findings), findings.refit or findings.best_result()
    assert best
    data, typical = findings.data_of(best), answers.typical
    if not answers:
        return Calibration(class_offsets=best.class_offsets)
    if data.dataset.regression:
        return Calibration(margins=_margins(typical))
    weights = metrics.example_weights(data.metric, answers.labels)
    sharpness = gain * metrics.sharpness(answers.scores, answers.labels, weights)
    offsets = offsets_for(data, typical.labels, lambda: sharpness * typical.scores)
    return Calibration(sharpness, offsets)


def _gain_of_refitting(findings: Findings) -> float:
    """`best/` has more labels than a fold, so it may be surer. Noise falls as their root."""
    if findings.refit is None or findings.best_arm is None:
        return 1.0
    data = findings.data_of(findings.refit)
    growth = min(data.label_count / findings.best_arm.labels, MOST_GROWTH)
    fading = AMPLE_LABELS / (AMPLE_LABELS + data.label_count / data.num_classes)
    return float(growth ** (fading / 2))


def _margins(answers: Answers) -> list[list[float]]:
    """A conformal interval (Lei et al., 2018), which widens along the values if the misses do."""
    values = answers.scores[:, 0].double().numpy()
    misses, ends = np.abs(values - answers.labels.numpy()), np.array([values.min(), values.max()])
    widths = np.ones(2)
    if np.ptp(values) and np.ptp(misses) and stats.spearmanr(values, misses)[1] < SIGNIFICANCE:
        line = stats.linregress(values, misses)
        widths = np.maximum(line.intercept + line.slope * ends, NARROWEST * misses.mean())
    relative = np.sort(misses / np.interp(values, ends, widths))
    rank = min(math.ceil(COVERAGE * (len(values) + 1)), len(values))
    return np.stack([ends, relative[rank - 1] * widths], 1).tolist()  # type: ignore[no-any-return]
