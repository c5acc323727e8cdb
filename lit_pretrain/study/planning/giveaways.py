"""Columns that predict the label so well on their own that they may have been derived from it."""

import numpy as np
from numpy.typing import NDArray

from lit_pretrain import metrics
from lit_pretrain.datamodules import Files

# A column gives the label away if the rows next to each in its order err less than this.
GIVEAWAY = 0.03
MOST_ROWS, MOST_VALUES = 2000, 2**24
FEWEST_ROWS = 10


def giveaways(data: Files) -> list[str]:
    columns, pool = data.input_format.inputs, data.dataset.pool
    if not columns or len(pool) < FEWEST_ROWS:
        return []
    tried = pool.spread(min(MOST_ROWS * len(columns), MOST_VALUES))
    # Equal values keep the rows' order, which may be that of the classes.
    order = np.random.default_rng(0).permutation(len(tried))
    inputs, labels = tried.inputs().numpy()[order], tried.labels.numpy()[order]
    guesses = _neighbours_labels(
        np.nan_to_num(inputs.T, nan=float(np.finfo(np.float32).min)), labels
    )
    if data.dataset.regression:
        errors = np.square(guesses - labels).mean(1) / max(labels.var(), 1e-30)
    else:
        errors = (guesses != labels) @ metrics.class_weights(tried.labels, 0).numpy()[labels]
        errors /= len(labels)
    return [columns[place].name for place in np.flatnonzero(errors < GIVEAWAY)]


def _neighbours_labels(values: NDArray[np.float32], labels: NDArray[np.generic]) -> np.ndarray:
    """(columns, rows): the label of the other row that is nearest in that column."""
    order = values.argsort(1, kind="stable")
    steps = np.diff(np.take_along_axis(values, order, 1).astype(float), axis=1)
    below, above = (
        np.pad(steps, ((0, 0), ends), constant_values=np.inf) for ends in ((1, 0), (0, 1))
    )
    nearest = np.arange(values.shape[1]) + np.where(below <= above, -1, 1)
    guesses = np.empty(values.shape, labels.dtype)
    np.put_along_axis(guesses, order, labels[np.take_along_axis(order, nearest, 1)], 1)
    return guesses
