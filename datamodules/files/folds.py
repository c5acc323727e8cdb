"""Deals units to folds. A unit is a group, or a set of copies, and is never divided."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lit_pretrain.noise import derive_seed

VALIDATION_EVERY = 5


def test_folds(
    units: NDArray[np.int64], classes: NDArray[np.int64], folds: int, seed: int
) -> NDArray[np.int64]:
    """The fold in which each example is tested. Classes and sizes are spread evenly."""
    hand = _shuffled(units, classes, "test", seed)
    hand = hand.sort_values(["stratum", "size"], ascending=[True, False], kind="stable")
    dealt: NDArray[np.int64] = pd.Series(np.arange(len(hand)) % folds, hand.index)[units].to_numpy()
    return dealt


def validates(
    units: NDArray[np.int64], classes: NDArray[np.int64], seed: int, fold: int
) -> NDArray[np.bool_]:
    """Whether each example goes to validation: a fifth of each class's units, and at least one."""
    turns = _shuffled(units, classes, "val", seed, fold).groupby("stratum").cumcount()
    chosen: NDArray[np.bool_] = (turns % VALIDATION_EVERY == 0)[units].to_numpy()
    return chosen


def _shuffled(units: NDArray[np.int64], classes: NDArray[np.int64], *seed: object) -> pd.DataFrame:
    """Each unit's size and stratum. A unit of several classes counts for the rarest."""
    rarity = np.bincount(classes).argsort(kind="stable").argsort()
    hand = pd.Series(rarity[classes]).groupby(units).agg(stratum="min", size="size")
    return hand.iloc[np.random.default_rng(derive_seed(*seed)).permutation(len(hand))]
