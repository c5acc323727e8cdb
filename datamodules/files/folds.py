"""Deals units to folds. A unit is a group, a set of copies or a block of time, and stays whole."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lit_pretrain.noise import derive_seed

Ids = NDArray[np.int64]

VALIDATION_EVERY = 5


def test_folds(units: Ids, classes: Ids, folds: int, seed: int) -> Ids:
    """The fold in which each example is tested. Classes and sizes are spread evenly.

    A unit that holds all of a class is needed for training, and gets −1.
    """
    table = _shuffled(units, classes, "test", seed)
    table = table[~table.index.isin(units[are_sole(units, classes)])]
    table = table.sort_values(["stratum", "size"], ascending=[True, False], kind="stable")
    turns = pd.Series(np.arange(len(table)) % folds, table.index)
    dealt: Ids = turns.reindex(units, fill_value=-1).to_numpy()
    return dealt


def are_sole(units: Ids, classes: Ids) -> NDArray[np.bool_]:
    """Whether each example's unit is the only one that has some class."""
    is_alone = pd.Series(units).groupby(classes).transform("nunique").to_numpy() == 1
    return np.isin(units, units[is_alone])


def time_blocks(shares: NDArray[np.float64], folds: int, shortest: float = 0) -> tuple[Ids, Ids]:
    """Each example's fold, which is one stretch of time, and its block within all the folds.

    Args:
        shares: For each example, the share of all that come before it.
        shortest: The least share that a block has, unless it is a whole fold.
    """
    per_fold = max(VALIDATION_EVERY, math.ceil(math.sqrt(len(shares)) / folds))
    if shortest:
        per_fold = min(per_fold, max(int(1 / (shortest * folds) + 1e-9), 1))
    blocks = (shares * folds * per_fold + 1e-9).astype(np.int64)
    return blocks // per_fold, blocks


def validates(units: Ids, classes: Ids, seed: int, fold: int, spare: int = 0) -> NDArray[np.bool_]:
    """Whether each example goes to validation: a fifth of each class's units, but never all.

    Args:
        spare: How many units of each class are left for training first.
    """
    turns = _shuffled(units, classes, "val", seed, fold).groupby("stratum").cumcount()
    chosen: NDArray[np.bool_] = (turns % VALIDATION_EVERY == spare)[units].to_numpy()
    return chosen & ~are_sole(units, classes)


def _shuffled(units: Ids, classes: Ids, *seed: object) -> pd.DataFrame:
    """Each unit's size and stratum. A unit of several classes counts for the rarest."""
    rarity = np.bincount(classes).argsort(kind="stable").argsort()
    table = pd.Series(rarity[classes]).groupby(units).agg(stratum="min", size="size")
    return table.iloc[np.random.default_rng(derive_seed(*seed)).permutation(len(table))]
