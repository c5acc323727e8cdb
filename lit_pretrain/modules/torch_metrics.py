"""A whole split's scores by torchmetrics: those that every classifier gets, and a user's own."""

import textwrap
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.classification import BinaryStatScores, MulticlassStatScores
from torchmetrics.functional import classification

from lit_pretrain.errors import ConfigError, require
from lit_pretrain.noise import Noise

RESERVED = ("error", "loss")


def check_names(metrics: Mapping[str, Metric]) -> None:
    for name in metrics:
        require(
            name not in RESERVED, f"A metric can't be named {name}: val_{name} is logged already."
        )


def try_out(metrics: Mapping[str, Metric], outputs: int, regression: bool) -> None:
    """On made-up answers, so that one which doesn't suit is refused before training."""
    if metrics:
        scores = Noise(0).uniform(torch.empty(10 * outputs, outputs))
        labels = scores[:, 0].flip(0) if regression else torch.arange(len(scores)) % outputs
        with warnings.catch_warnings(action="ignore"):
            computed(metrics, scores, scores, labels)


def usual(scores: Tensor, logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Macro F1, macro AUROC and the expected calibration error, over the classes that occur.

    Args:
        scores: (examples, classes), whose greatest is the answer.
        logits: The same at the real class shares.
    """
    classes, probabilities = scores.shape[1], logits.double().softmax(1)
    if classes < 2 or not probabilities.isfinite().all():
        return {}
    with warnings.catch_warnings(action="ignore"):  # Of a class that the split lacks.
        found = {
            "f1": classification.multiclass_f1_score(scores.argmax(1), labels, classes),
            "calibration_error": classification.multiclass_calibration_error(
                probabilities, labels, classes
            ),
        }
        if len(present := labels.unique()) > 1:
            each = classification.multiclass_auroc(probabilities, labels, classes, average=None)
            found["auroc"] = each[present].mean()
    return {name: float(value) for name, value in found.items()}


def computed(
    metrics: Mapping[str, Metric], scores: Tensor, logits: Tensor, labels: Tensor
) -> dict[str, float]:
    """Each metric in one update, so that no number of processes or of batches changes it.

    A result of several numbers gets a name for each, such as `recall_0`.
    """
    found: dict[str, float] = {}
    for name, pattern in metrics.items():
        metric = pattern.clone().cpu()
        for part in metric.modules():  # Every rank has all the examples.
            if isinstance(part, Metric):
                part.distributed_available_fn = lambda: False
        try:
            metric.update(_predictions(metric, scores, logits, labels), labels)
            found.update(_flat(name, metric.compute()))
        except (TypeError, ValueError, RuntimeError) as error:
            cause = textwrap.shorten(str(error), 200)
            raise ConfigError(f"The metric {name} doesn't suit this model: {cause}") from None
    return found


def _predictions(metric: Metric, scores: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    """A quantity's values. Or probabilities: a binary metric gets the second class's alone."""
    if labels.is_floating_point():
        return scores[:, 0]
    kinds = [
        kind for part in metric.modules() for kind in type(part).__mro__
    ]  # It may wrap others.
    if any(
        kind.__module__.startswith(("torchmetrics.clustering", "torchmetrics.nominal"))
        for kind in kinds
    ):
        return scores.argmax(1)
    # One that counts answers gets those that `predict` gives.
    counts = BinaryStatScores in kinds or MulticlassStatScores in kinds
    counts |= any(kind.__name__.endswith(("ConfusionMatrix", "ExactMatch")) for kind in kinds)
    probabilities = (scores if counts else logits).double().softmax(1)
    if not any(kind.__name__.startswith("Binary") for kind in kinds):
        return probabilities
    if scores.shape[1] != 2:
        raise ValueError(f"it is binary, and there are {scores.shape[1]} classes")
    return probabilities[:, 1]


def _flat(name: str, result: Any) -> Iterator[tuple[str, float]]:
    if isinstance(result, Mapping):
        parts = list(result.items())
    elif isinstance(result, list | tuple) or torch.as_tensor(result).numel() != 1:
        parts = list(enumerate(result))
    else:
        yield name, float(result)
        return
    for key, part in parts:
        yield from _flat(f"{name}_{key}", part)
