"""All that a user's files hold, read once and before any fold is drawn."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm.auto import tqdm

from lit_pretrain.datamodules.cache import cached, remembered, stamp
from lit_pretrain.datamodules.examples import Examples, Joined
from lit_pretrain.datamodules.files import copies
from lit_pretrain.datamodules.files.target import read_target
from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Images, Options, Reader, Table, open_reader
from lit_pretrain.inputs.sheets import key_of
from lit_pretrain.layers.input_format import InputFormat

SECONDS_BEFORE_A_BAR = 3


class Survey:
    """The examples of all paths, one path after another.

    Args:
        paths: By purpose: `data`, and any of `test`, `unlabeled` and `source`.
        options: How to read them.
        wanted: The format of a model that has already been trained, if there is one.

    Attributes:
        index: A row for each example, whose `part` may also be `source`.
        labelled: In the order of the index.
    """

    def __init__(
        self, paths: Mapping[str, Path], options: Options, wanted: InputFormat | None
    ) -> None:
        self.main, self.options = open_reader(paths["data"], options), options
        self.readers = {
            purpose: self.main if purpose == "data" else open_reader(path, self._other_options())
            for purpose, path in paths.items()
        }
        indexes = {purpose: self._index_of(purpose) for purpose in paths}
        self.counts = {purpose: len(index) for purpose, index in indexes.items()}
        self.index = pd.concat(indexes.values(), ignore_index=True)
        self._stamps = {p: list(map(stamp, reader.files)) for p, reader in self.readers.items()}
        rows = np.flatnonzero(self.index["label"] != "")
        name = self.main.label if isinstance(self.main, Table) else "label"
        self.target = read_target(
            self.index.iloc[rows], name, options.task, not isinstance(self.main, Table)
        )
        self.format = wanted or self._proposed(indexes["data"])
        self._check_inputs()
        self.storage = Joined([self._stored(purpose) for purpose in paths])
        self.labelled = Examples(self.storage, self.target.labels, torch.from_numpy(rows))
        self._check_groups(rows)

    def _stored(self, purpose: str) -> Tensor:
        """One path's examples, which are prepared once and then mapped from disk."""
        wanted = self.format
        key = self._stamps[purpose], wanted, self.options.decimal
        dtype = torch.uint8 if wanted.values == "bytes" else torch.float32
        count = self.counts[purpose]
        return cached(
            key, (count, *wanted.shape), _with_bar(self.readers[purpose], wanted, count), dtype
        )

    def labelled_in(self, wanted: InputFormat) -> Iterator[Tensor]:
        """The labelled examples alone, read again in another format."""
        rows = self.labelled.rows.numpy()
        for purpose, reader in self.readers.items():
            if len(own := rows[(rows >= 0) & (rows < self.counts[purpose])]):
                yield from filter(len, reader.read_only(own, wanted))
            rows = rows - self.counts[purpose]

    @property
    def originals(self) -> copies.Ids:
        """For every example, the place among the labelled of the one that it copies, or −1."""
        return np.asarray(self._copies[0])

    @property
    def tight_classes(self) -> list[str]:
        """Those whose examples are all so alike that they might be near-copies."""
        flags = pd.Series(self._copies[1][self.labelled.rows.numpy()])
        shares = flags.groupby(self.labelled.labels.numpy()).mean()
        return (
            []
            if self.target.regression
            else [self.target.classes[n] for n in shares.index[shares > 0.5]]
        )

    @cached_property
    def _copies(self) -> copies.Ids:
        def search() -> Iterator[Tensor]:
            yield torch.tensor(copies.search(Examples(self.storage), self.labelled, self.format))

        key = self._stamps, self.format, self.options, self.labelled.fingerprint
        return cached(key, (2, len(self.index)), search(), torch.int64).numpy()

    @cached_property
    def relatives(self) -> copies.Ids:
        """For every example, the place among the labelled of the first of its group, or −1."""
        groups = self.index["group"]
        places = pd.Series(np.arange(len(self.labelled)), groups.iloc[self.labelled.rows.numpy()])
        first = places[places.index != ""].groupby(level=0).min()
        found: copies.Ids = first.reindex(groups, fill_value=-1).to_numpy()
        return found

    @cached_property
    def units(self) -> copies.Ids:
        """For each labelled example, a number that it shares with its group and its copies."""
        rows, own = self.labelled.rows.numpy(), np.arange(len(self.labelled))
        ends = (ties[rows] for ties in (self.originals, self.relatives))
        return copies.joined(len(own), *((own, np.where(end < 0, own, end)) for end in ends))

    def tied_to(self, held: copies.Ids) -> np.ndarray:
        """Whether each example shares a group with, or is a copy of, one in these units."""
        is_held = np.append(np.isin(self.units, held), False)  # The last is for a place of −1.
        return np.asarray(is_held[self.originals] | is_held[self.relatives])

    @cached_property
    def names(self) -> list[str]:
        """Of the examples of `data` and `test`, which come first."""
        labelled = (
            self.readers[purpose] for purpose in ("data", "test") if purpose in self.readers
        )
        return [name for reader in labelled for name in reader.names(self.format)]

    def _index_of(self, purpose: str) -> pd.DataFrame:
        reader = self.readers[purpose]
        if isinstance(reader, Table):
            if purpose == "test" or (purpose == "data" and self.options.label):
                reader.column(reader.label)
            if self.options.group and purpose != "source":
                reader.column(self.options.group)
        if purpose in ("unlabeled", "source"):
            part = "source" if purpose == "source" else ""
            return reader.plain_index().assign(part=part)
        index = reader.index()
        if purpose == "test" and (index["label"] == "").all():
            raise DataError(f"{reader.path} has no labels, so nothing can be tested on it.")
        return index.assign(part="test") if purpose == "test" else index

    def _proposed(self, index: pd.DataFrame) -> InputFormat:
        usable, has_label = index["part"] != "test", index["label"] != ""
        rows = np.flatnonzero(usable & has_label), np.flatnonzero(usable & ~has_label)
        key = self._stamps["data"], asdict(self.options)
        return InputFormat.rebuild(remembered(key, lambda: self.main.propose(*rows).describe()))

    def _check_inputs(self) -> None:
        """An earlier model may have taken for input what this data keeps out of it."""
        options = self.options
        kept_out = {
            key_of(name) for name in (options.label or "label", options.id or "", *options.ignore)
        }
        for column in self.format.inputs:
            if key_of(column.name) in kept_out:
                raise DataError(
                    f"The model takes the column {column.name} as input, but here it is the label "
                    "or is left out. Train that model again with the same --label and --ignore."
                )

    def _check_groups(self, labelled: np.ndarray) -> None:
        lacking = labelled[self.index["group"].iloc[labelled] == ""] if self.options.group else []
        if len(lacking):
            how = "doesn't match" if isinstance(self.main, Images) else "has no value for"
            raise DataError(
                f"--group {self.options.group} {how} the labelled example "
                f"{self.names[lacking[0]]}, so it can't be kept with its group."
            )

    def _other_options(self) -> Options:
        """Another table has the main one's columns. A .npy of labels is the main array's."""
        if isinstance(self.main, Table):
            return replace(self.options, columns=self.main.sheet.names)
        names = self.options.label, self.options.group
        label, group = (None if (name or "").endswith(".npy") else name for name in names)
        return replace(self.options, label=label, group=group)


def _with_bar(reader: Reader, wanted: InputFormat, count: int) -> Iterator[Tensor]:
    title, seconds = f"Reading {reader.path.name}", 0.3 if sys.stderr.isatty() else 10
    with tqdm(desc=title, total=count, delay=SECONDS_BEFORE_A_BAR, mininterval=seconds) as bar:
        for batch in reader.read(wanted):
            yield batch
            bar.update(len(batch))
