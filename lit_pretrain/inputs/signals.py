"""Whether numbers are the steps of a signal or a spectrum, and how they are laid out."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.reader import Options
from lit_pretrain.layers.input_format import Signal, is_long
from lit_pretrain.layers.part import Shape, format_shape

# Fewer steps are better off as columns. With --signal, the second number is enough.
FEWEST_STEPS, FEWEST_IF_ASKED = 24, 4
MOST_EXAMPLES, MOST_STEPS = 500, 4096
# Of what a distant step leaves unexplained, a neighbour leaves at most this share, and chance
# would show as much this seldom.
NEIGHBOURS_LEAVE, BY_CHANCE = 0.98, 1e-4
# The spreads of four in five pairs of neighbours differ by less than this factor.
ALIKE_IN_SPREAD = 2.5
NUMBER = re.compile(r"\d+(?:[.,]\d+)?")


def has_order(values: NDArray[Any]) -> bool:
    """Whether neighbours along the last axis have one scale, and go together as others don't.

    Args:
        values: (examples, steps), which may have gaps.
    """
    from scipy import stats  # It is slow to import, and `predict` never comes here.

    whole = values.shape[1]
    own = np.ma.masked_invalid(
        values[:: len(values) // MOST_EXAMPLES + 1, :MOST_STEPS].astype(float)
    )
    own = own[:, 2 * own.count(0) > len(own)]  # Signals of unequal lengths end in gaps.
    spreads = own.std(0).filled(0)
    if min(own.shape) < 3 or (spreads > 0).mean() < 0.5:
        return False
    steps = ((own - own.mean(0)) / np.where(spreads > 0, spreads, 1)).filled(0)

    def likeness(lags: Sequence[int]) -> NDArray[np.float64]:
        """The share of each step's variance that a later one explains."""
        products = [(steps[:, lag:] * steps[:, :-lag]).mean(0) for lag in lags]
        return np.asarray(np.concatenate(products) ** 2)

    count, jumps = len(spreads), np.abs(np.diff(np.log(np.maximum(spreads, 1e-30))))
    near, far = (
        likeness([1]),
        likeness(np.linspace(count / 4, 3 * count / 4, 9, dtype=int).tolist()),
    )
    # In an image that has been flattened, the pixel below is as alike as the one beside.
    sides = (side for n in (1, 3) if n * (side := math.isqrt(whole // n)) ** 2 == whole)
    for side in (side for side in sides if 8 <= side < count):
        if likeness([side]).mean() > max(near.mean() / 2, 2 * likeness([side // 2]).mean()):
            return False
    return bool(
        np.quantile(jumps, 0.8) < np.log(ALIKE_IN_SPREAD)
        and 1 - np.median(near) < NEIGHBOURS_LEAVE * (1 - np.median(far))
        and stats.mannwhitneyu(near, far, alternative="greater").pvalue < BY_CHANCE
    )


def of_array(array: NDArray[Any], path: Path, options: Options) -> Signal | None:
    """A row has to show its order. A long, narrow example is a signal unless it is a picture."""
    example: Shape = array.shape[1:]
    if options.signal is False or (options.signal is None and options.image_size):
        return None
    if len(example) not in (1, 2) or max(example) < FEWEST_IF_ASKED:
        if options.signal:
            raise DataError(
                f"A signal is {FEWEST_IF_ASKED} or more steps, or channels × steps, but {path} "
                f"holds examples of {format_shape(example or (1,))}."
            )
        return None
    if len(example) == 1:
        is_signal = options.signal or (example[0] >= FEWEST_STEPS and has_order(array))
        return Signal(1, example[0]) if is_signal else None
    are_last = options.channels == "last" if options.channels else example[1] < example[0]
    channels, steps = example[::-1] if are_last else example
    if options.signal is None:
        some = array[:MOST_EXAMPLES, :MOST_STEPS, :MOST_STEPS]
        across = (some if are_last else some.swapaxes(1, 2))[:, :: max(steps // 8, 1)]
        is_picture = array.dtype == np.uint8 or (
            channels >= FEWEST_STEPS and has_order(across.reshape(-1, across.shape[2]))
        )
        if is_picture or steps < FEWEST_STEPS or not is_long((1, *example)):
            return None
    return Signal(channels, steps, are_last)


def numbered_runs(names: Sequence[str]) -> list[list[str]]:
    """The longest series such as t0, t1, …, by their numbers, and any with the same numbers."""
    # By which of a name's numbers counts the steps, and by the text on both sides of it.
    series: dict[tuple[int, str, str], dict[float, str]] = defaultdict(dict)
    for name in names:
        for place, match in enumerate(NUMBER.finditer(name)):
            key = place, name[: match.start()], name[match.end() :]
            series[key][float(match[0].replace(",", "."))] = name
    for place, before, after in list(series):  # Beside t0, the dash in t-1 is a minus.
        if before.endswith("-") and (plain := (place, before[:-1], after)) in series:
            series[plain] |= {-n: name for n, name in series.pop((place, before, after)).items()}
    if not series:
        return []
    longest = max(series, key=lambda key: len(series[key]))
    steps = sorted(series[longest])
    alike = (own for key, own in series.items() if key[0] == longest[0] and len(own) == len(steps))
    return [[own[step] for step in steps] for own in alike if sorted(own) == steps]
