"""Whether examples that follow each other are alike, as the moments of one recording are."""

import numpy as np
import torch
from numpy.typing import NDArray

from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.inputs.reader import evenly
from lit_pretrain.inputs.tables.dates import are_in_order
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.pictures import thumbnails

Values = NDArray[np.float64]

FEWEST_EXAMPLES, MOST_FEATURES, THUMBNAIL = 30, 64, 4
# Neighbours' labels must correlate this much, and this share of the features that much.
LABELS_ALIKE, FEATURES_ALIKE, SHARE_OF_FEATURES = 0.25, 0.5, 0.25


def drifts(ordered: Examples, wanted: InputFormat) -> bool:
    """Whether both labels and features come in runs, so that a neighbour gives a label away.

    Sorting makes runs too, so what the class and any sorted column explain doesn't count.
    """
    labels = ordered.labels.numpy()
    if len(ordered) < FEWEST_EXAMPLES or _labels_alike(labels) < LABELS_ALIKE:
        return False
    features = _features(ordered, wanted)
    if labels.dtype.kind == "f":
        features = (
            np.column_stack([features, labels]) if are_in_order(labels.astype(float)) else features
        )
    else:
        for label in np.unique(labels):
            features[labels == label] -= features[labels == label].mean(0)
    is_sorted = np.array([_is_sorted(column, labels) for column in features.T], bool)
    keys = np.column_stack([np.ones(len(labels)), features[:, is_sorted]])
    rest = features[:, ~is_sorted]
    rest = rest - keys @ np.linalg.lstsq(keys, rest, rcond=None)[0]
    return bool(rest.size and (_alike(rest) > FEATURES_ALIKE).mean() >= SHARE_OF_FEATURES)


def is_sorted_by_class(labels: NDArray[np.int64]) -> bool:
    changes = int(np.count_nonzero(np.diff(labels)))
    return labels.dtype.kind != "f" and changes < len(np.unique(labels))


def _is_sorted(column: Values, labels: NDArray[np.int64]) -> bool:
    """As a whole, or within each class."""
    if labels.dtype.kind == "f":
        return are_in_order(column)
    return all(are_in_order(column[labels == label]) for label in np.unique(labels))


def _labels_alike(labels: NDArray[np.int64]) -> float:
    if labels.dtype.kind == "f":
        return float(_alike(labels.astype(float)[:, None])[0])
    by_chance = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    return float(1 - (labels[1:] != labels[:-1]).mean() / max(by_chance, 1e-12))


def _alike(values: Values) -> Values:
    """Each column's correlation with itself one row on."""
    steps, variance = np.square(np.diff(values, axis=0)).mean(0), values.var(0)
    return np.asarray(np.where(variance > 1e-12, 1 - steps / np.maximum(2 * variance, 1e-12), 0))


def _features(examples: Examples, wanted: InputFormat) -> Values:
    """Some of the numbers, standardised, with 0 for a gap."""
    small = (thumbnails(inputs, THUMBNAIL).flatten(1) for inputs, _ in examples.batches())
    first = next(small)
    usable = [place for place, column in enumerate(wanted.inputs) if column.role == "number"]
    chosen = evenly(
        np.array(usable, int) if wanted.inputs else np.arange(first.shape[1]), MOST_FEATURES
    )
    values = torch.cat([first[:, chosen], *(batch[:, chosen] for batch in small)]).double()
    values = (values - values.nanmean(0)).nan_to_num()
    deviations = values.square().mean(0).sqrt()
    return (values / deviations)[:, deviations > 0].numpy()
