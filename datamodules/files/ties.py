"""What keeps examples from being independent: a group, a copy, or nearness in time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from lit_pretrain.datamodules.cache import cached
from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.datamodules.files import copies, drift, folds
from lit_pretrain.datamodules.files.copies import Ids
from lit_pretrain.datamodules.files.reach import reach
from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Options
from lit_pretrain.inputs.reader import OFF, STORED_ORDER, Times
from lit_pretrain.inputs.tables.dates import are_in_order
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.wording import counted

# Fewer, such as three years, are more like a category, and can't be cut into folds.
FEWEST_TIMES = 10


@dataclass(frozen=True)
class Timeline:
    """When each labelled example was taken.

    Attributes:
        source: What shows it, in words.
        shares: The share of the pool that lies before each one's unit, from 0 to below 1.
        reach: The share of all moments over which labels stay alike.
    """

    source: str
    shares: NDArray[np.float64]
    reach: float

    def are_near(self, stretch: Ids) -> NDArray[np.bool_]:
        """Whether each example could give away a label of the stretch that has these places."""
        first, last = self.shares[stretch].min(), self.shares[stretch].max()
        distances = np.maximum(first - self.shares, self.shares - last)
        return np.asarray((distances > 0) & (distances <= self.reach + 1e-9))


class Ties:
    """A unit is a group or a set of copies, with all that is linked to it, and is never divided.

    Args:
        labelled: Their storage holds the other examples too.
        index: A row for each of all those.
        groups: For each way of grouping, every example's group, or empty text.
        times: What could give every example's place in time.
        key: Changes when the files do.
    """

    def __init__(
        self,
        labelled: Examples,
        index: pd.DataFrame,
        wanted: InputFormat,
        options: Options,
        groups: Mapping[str, NDArray[Any]],
        times: Mapping[str, Times],
        key: object,
    ) -> None:
        self._labelled, self._rows = labelled, labelled.rows.numpy()
        # The given validation and test examples aren't, and so have no place in time.
        self._is_pool: NDArray[np.bool_] = index["part"].to_numpy()[self._rows] == ""
        self._format, self._options, self._times, self._key = wanted, options, times, key
        self.grouped_by = list(groups)
        self._relatives = [self._first_of_group(own) for own in groups.values()]
        is_grouped = np.any([own != "" for own in groups.values()], axis=0)
        self.ungrouped = int((~is_grouped).sum()) if groups else 0

    @property
    def originals(self) -> Ids:
        """For every example, the place among the labelled of the one that it copies, or −1."""
        return np.asarray(self._copies[0])

    @property
    def are_tight(self) -> Ids:
        """For each labelled example, 1 if its whole class might be near-copies."""
        return np.asarray(self._copies[1][self._rows])

    @property
    def common_rows(self) -> int:
        """How many labelled rows could equal others by chance, and so aren't taken for copies."""
        return int(self._copies[2].sum())

    @cached_property
    def units(self) -> Ids:
        """For each labelled example, the place of the first in its unit."""
        own = np.arange(len(self._rows))
        ends = (ties[self._rows] for ties in (self.originals, *self._relatives))
        return copies.joined(len(own), *((own, np.where(end < 0, own, end)) for end in ends))

    def places_of(self, examples: Examples) -> Ids:
        """Among the labelled."""
        return np.searchsorted(self._rows, examples.rows.numpy())

    def units_of(self, examples: Examples, fold_count: int, shortest_block: float = 0) -> Ids:
        """In a series they are blocks of time, by default the short ones that validation gets."""
        units = self.units
        if self.timeline:
            blocks = folds.time_blocks(self.timeline.shares, fold_count, shortest_block)[1]
            units = np.where(self._is_pool, -1 - blocks, units)
        return units[self.places_of(examples)]

    def are_near(self, examples: Examples, stretch: Examples) -> NDArray[np.bool_]:
        """Whether each is so close in time to the stretch that it could give a label away."""
        if self.timeline is None:
            return np.zeros(len(examples), bool)
        is_near = self.timeline.are_near(self.places_of(stretch)) & self._is_pool
        return is_near[self.places_of(examples)]

    def tied_to(self, held: Examples) -> NDArray[np.bool_]:
        """Whether each of all examples shares a group with, or is a copy of, one in their units."""
        in_their_units = np.isin(self.units, self.units[self.places_of(held)])
        is_held = np.append(in_their_units, False)  # The last is for a place of −1.
        is_tied = np.any([is_held[ties] for ties in (self.originals, *self._relatives)], axis=0)
        is_tied[self._rows] = is_held[:-1]
        return np.asarray(is_tied)

    @cached_property
    def timeline(self) -> Timeline | None:
        """By `--time`, by dates that are in order, or by any order in which the examples drift."""
        options, is_pool = self._options, self._is_pool
        if options.time == OFF or not is_pool.any():
            return None
        rows = self._rows[is_pool]
        for name, every in self._times.items() if options.time != STORED_ORDER else ():
            times = pd.Series(every[rows]).ffill().bfill().to_numpy()
            is_plain = are_in_order(times) and len(np.unique(times)) >= FEWEST_TIMES
            if options.time or (is_plain and not self.grouped_by) or self._drifts(times):
                return self._timeline(name, times)
        times, labels = rows.astype(float), self._labelled.labels.numpy()[is_pool]
        if not (options.time or self._drifts(times)):
            return None
        if drift.is_sorted_by_class(labels):  # Each class is then a recording of its own.
            times = pd.Series(times).groupby(labels).rank(pct=True).to_numpy()
        return self._timeline("the examples' order", times)

    @property
    def notes(self) -> Iterator[str]:
        if self.grouped_by and not self._options.group:
            yield (
                f"Rows that share their {' or their '.join(self.grouped_by)} stay in one split, "
                f"which leaves {counted(len(np.unique(self.units)), 'group')}. --group none turns "
                "that off."
            )
        if self.timeline:
            yield (
                f"The data is split in blocks of time, by {self.timeline.source}, since neighbours "
                "in time would give each other's labels away. --time none turns that off."
            )
        if self._options.copies == OFF:
            yield "Copies weren't searched for, as --copies none asks."

    @property
    def ways_out(self) -> list[str]:
        """The flags that would loosen the ties that there are."""
        has_copies = (self.originals[self._rows] != np.arange(len(self._rows))).any()
        flags = {
            "--group none": self.grouped_by,
            "--time none": self.timeline,
            "--copies none": has_copies,
        }
        return [flag for flag, applies in flags.items() if applies]

    def _drifts(self, times: Times) -> bool:
        """The members of a unit are alike anyway, so the first of each run stands for it."""
        places = np.flatnonzero(self._is_pool)[times.argsort(kind="stable")]
        units = self.units[places]
        firsts = places[np.diff(units, prepend=-1) != 0]
        if not drift.drifts(self._labelled[torch.from_numpy(firsts)], self._format):
            return False
        if self.grouped_by and len(firsts) > 2 * len(np.unique(units)):
            raise DataError(
                "Neighbours in time are alike, but belong to different groups by "
                f"{' and '.join(self.grouped_by)}, so no split keeps both apart. To split in "
                "blocks of time, add --group none. To split by group, add --time none."
            )
        return True

    def _timeline(self, source: str, times: Times) -> Timeline:
        is_pool = self._is_pool
        starts = pd.Series(np.nan_to_num(times)).groupby(self.units[is_pool]).transform("min")
        shares = np.zeros(len(is_pool))
        shares[is_pool] = (starts.rank(method="min") - 1) / len(starts)
        labels = self._labelled.labels.numpy()[is_pool]
        return Timeline(source, shares, reach(labels, times))

    @cached_property
    def _copies(self) -> Ids:
        everything = Examples(self._labelled.storage)
        if self._options.copies == OFF:
            found = np.zeros((3, len(everything)), np.int64)
            found[0] = -1
            found[0, self._rows] = np.arange(len(self._rows))
            return found

        def search() -> Iterator[Tensor]:
            yield torch.tensor(copies.search(everything, self._labelled, self._format))

        key = self._key, self._format, self._options, self._labelled.fingerprint
        return cached(key, (3, len(everything)), search(), torch.int64).numpy()

    def _first_of_group(self, groups: NDArray[Any]) -> Ids:
        """For every example, the place among the labelled of the first of its group, or −1."""
        places = pd.Series(np.arange(len(self._rows)), groups[self._rows])
        first = places[places.index != ""].groupby(level=0).min()
        found: Ids = first.reindex(groups, fill_value=-1).to_numpy()
        return found
