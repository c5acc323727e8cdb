"""All that a user's files hold, read once and before any fold is drawn."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm.auto import tqdm

from lit_pretrain.datamodules.cache import cached, remembered, stamp
from lit_pretrain.datamodules.examples import Examples, Joined, digest
from lit_pretrain.datamodules.files.labelling import Labelling
from lit_pretrain.datamodules.files.target import read_target
from lit_pretrain.datamodules.files.ties import Ties
from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Images, Options, Reader, Table, open_reader
from lit_pretrain.inputs.arrays import is_file
from lit_pretrain.inputs.lists import LabelList, Listing, options_beside
from lit_pretrain.inputs.reader import OFF, Purpose, Times
from lit_pretrain.inputs.tables.roles import INDEX_NAME, left_out
from lit_pretrain.inputs.tables.sheets import key_of
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.wording import listed

Readers = dict[Purpose, Reader]

SECONDS_BEFORE_A_BAR = 3


class Survey:
    """The examples of all paths, one path after another.

    Args:
        paths: By purpose: `data`, and any of `test`, `unlabeled` and `source`.
        options: How to read them.
        wanted: The format of a model that has already been trained, if there is one.
        lists: Tables that give examples their labels.

    Attributes:
        index: A row for each example, whose `part` may also be `source`, with the `purpose` of its
            path, and how `suggest` has `picked` it.
        labelled: In the order of the index.
        names: What the user calls each labelled example, by its row.
        notes: What the user should know of how the files were read.
    """

    def __init__(
        self,
        paths: Mapping[Purpose, Path],
        options: Options,
        wanted: InputFormat | None,
        lists: Sequence[Path] = (),
    ) -> None:
        self.paths, self.options = paths, options
        self.notes: list[str] = []
        opened = [LabelList(path, options) for path in lists]
        # They aren't kept, since a table's holds all its cells.
        readers = self._open(options_beside(opened, options))
        main = readers["data"]
        self._stamps = {purpose: list(map(stamp, own.files)) for purpose, own in readers.items()}
        labelling = Labelling(list(readers.values()), opened)
        self.index, rows = labelling.index, labelling.rows
        self.target = read_target(self.index.iloc[rows], labelling.source, options)
        own = self._proposed(main)
        self.format = replace(_adopted(wanted, own), label_type=self.target.label_type)
        self._check_inputs()
        self.storage = Joined([self._stored(reader) for reader in readers.values()])
        self.labelled = Examples(self.storage, self.target.labels, torch.from_numpy(rows))
        reaching = (own for purpose, own in readers.items() if purpose != "source")
        named = [own for own in reaching if lists or own.options.purpose != "unlabeled"]
        names = [name for reader in named for name in reader.names(self.format)]
        self.names: dict[int, str] = {row: names[row] for row in rows.tolist()}
        self.ties = Ties(
            self.labelled,
            self.index,
            self.format,
            options,
            groups=self._groups(readers, own, labelling.listing),
            times=self._times(readers, own),
            key=self._stamps,
        )
        more = left_out(self.format, options.id), self._unused(own), self._shared_ids(readers, own)
        self.notes += [*labelling.notes, *filter(None, more)]

    def _open(self, options: Options) -> Readers:
        """Another table has the main one's columns. A .npy beside an array is the main array's."""
        main = open_reader(self.paths["data"], options)
        options = self.options  # A test folder's own subfolders still name its classes.
        if isinstance(main, Table) and main.is_suggested:
            raise DataError(
                f"{main.path} is a list from suggest. Give it as --label, and give --data the "
                "examples that it was chosen from."
            )
        if isinstance(main, Table):
            options = replace(options, columns=list(main.sheet.columns))
        elif is_file(options.label or ""):
            options = replace(options, label=None)
        return {
            purpose: main
            if purpose == "data"
            else open_reader(path, replace(options, purpose=purpose))
            for purpose, path in self.paths.items()
        }

    def _proposed(self, main: Reader) -> InputFormat:
        index = self.index[: len(main)]
        usable, has_label = index["part"] != "test", index["label"] != ""
        rows = np.flatnonzero(usable & has_label), np.flatnonzero(usable & ~has_label)
        earlier = len(main.notes)  # Those may be about the other paths too.
        description, notes = remembered(
            (self._stamps["data"], main.options, digest(torch.from_numpy(rows[0]))),
            lambda: (main.propose(*rows).describe(), main.notes[earlier:]),
        )
        main.note(*notes)
        return InputFormat.rebuild(description)

    def _stored(self, reader: Reader) -> Tensor:
        """One path's examples, which are prepared once and then mapped from disk."""
        wanted = self.format
        key = self._stamps[reader.options.purpose], wanted, reader.options
        dtype = torch.uint8 if wanted.values == "bytes" else torch.float32
        parts, earlier = _with_bar(reader, wanted), list(reader.notes)
        stored = cached(key, (len(reader), *wanted.shape), parts, dtype)

        def notes_of_reading() -> list[str]:
            deque(parts, 0)  # None is left, unless the cache has lost only the notes.
            return reader.notes[len(earlier) :]

        self.notes += [*earlier, *remembered(key, notes_of_reading)]
        return stored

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

    def _unused(self, own: InputFormat) -> str | None:
        """A note of the columns that would be input, if an earlier model hadn't settled it."""
        taken = {key_of(column.name) for column in self.format.inputs}
        names = [column.name for column in own.inputs if key_of(column.name) not in taken]
        note = (
            f"The model was first trained without the columns {listed(names)}, so they are left "
            "out. To learn from them, pretrain with them, or reinitialise the first layer."
        )
        return note if names else None

    def _shared_ids(self, readers: Readers, own: InputFormat) -> str | None:
        """Two files may number their rows alike, so this alone makes no group."""
        is_grouping_settled = self.options.group or self.ties.grouped_by
        if "test" not in readers or is_grouping_settled or not own.id or INDEX_NAME.search(own.id):
            return None
        ours, theirs = (set(self._groups_in(r, own.id)) for r in (readers["data"], readers["test"]))
        count = len(ours & theirs - {""})
        note = (
            f"{count:,} of the test data's values of {own.id} are in the training data too. If "
            f'they name the same subjects, the result is too good: add --group "{own.id}".'
        )
        return note if count else None

    def _groups(
        self, readers: Readers, own: InputFormat, listing: Listing
    ) -> dict[str, NDArray[Any]]:
        """Every example's group, by what `--group` names, or else by each ID that repeats."""
        named = self.options.named_group
        repeating = [*(column.name for column in own.columns if column.repeats), *listing.subjects]
        found = {}
        for name in [named] if named else repeating if self.options.group != OFF else []:
            if (groups := listing.groups(name)) is None:
                groups = np.concatenate([self._groups_in(r, name) for r in readers.values()])
            found[name] = groups
        lacking = [row for row in self.names if not found[named][row]] if named else []
        if lacking:
            is_pattern = isinstance(readers["data"], Images) and listing.groups(str(named)) is None
            how = "doesn't match" if is_pattern else "has no value for"
            raise DataError(
                f"--group {named} {how} the labelled example {self.names[lacking[0]]}, so it "
                "can't be kept with its group."
            )
        return found

    def _groups_in(self, reader: Reader, name: str) -> NDArray[Any]:
        purpose = reader.options.purpose
        if isinstance(reader, Table) and self.options.named_group and purpose != "source":
            reader.column(name)
        groups = None if is_file(name) and purpose != "data" else reader.groups(name)
        return np.full(len(reader), "", object) if groups is None else groups.astype(object)

    def _times(self, readers: Readers, own: InputFormat) -> dict[str, Times]:
        """Every example's. Only those of labelled examples outside the test data matter."""
        main, purposes = readers["data"], self.index["purpose"].to_numpy()
        given = {} if self.options.time == OFF else dict(main.times(own))
        found = {name: np.full(len(purposes), np.nan) for name in given}
        for name, times in given.items():
            found[name][: len(main)] = times
        if found and "unlabeled" in purposes[self.labelled.rows.numpy()]:
            for name, times in readers["unlabeled"].times(own):
                found.get(name, np.empty(len(purposes)))[purposes == "unlabeled"] = times
        if (asked := self.options.named_time) and not found:
            raise DataError(
                f"--time {asked} names no dates or numbers in {main.path}. If the examples are "
                "stored in order of time, give --time order."
            )
        return found


def _adopted(wanted: InputFormat | None, own: InputFormat) -> InputFormat:
    """An earlier model's format. Pictures may reach it from another kind of file than its own."""
    if wanted is None or not (wanted.are_pixels and own.are_pixels):
        return wanted or own
    return replace(wanted, array=own.array, span=own.span)


def _with_bar(reader: Reader, wanted: InputFormat) -> Iterator[Tensor]:
    title, seconds = f"Reading {reader.path.name}", 0.3 if sys.stderr.isatty() else 10
    count = 0
    with tqdm(
        desc=title, total=len(reader), delay=SECONDS_BEFORE_A_BAR, mininterval=seconds
    ) as bar:
        for batch in reader.read(wanted):
            yield batch
            count += len(batch)
            bar.update(len(batch))
    if count != len(reader):
        raise DataError(f"{reader.path} holds a single example. Its first axis must count them.")
