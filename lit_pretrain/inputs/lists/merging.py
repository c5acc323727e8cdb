"""Puts the labels of some lists in the index of the examples."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import labels
from lit_pretrain.inputs.lists import checks
from lit_pretrain.inputs.lists.label_list import Entries, LabelList
from lit_pretrain.inputs.reader import Options, Reader
from lit_pretrain.wording import counted, listed

MOST_NAMED = 5


def options_beside(lists: Sequence[LabelList], options: Options) -> Options:
    """For the data itself. Beside a user's own list, folders name no classes."""
    is_open = options.folders == "auto" and not all(own.adds for own in lists)
    return replace(options, folders="splits") if is_open else options


class Listing:
    """Some lists, matched to the examples of some readers. A later list corrects an earlier one.

    Args:
        index: A row for each of those examples.

    Attributes:
        index: The same with the lists' labels, and with `picked`.
        entries: Each list, as it was understood.
    """

    def __init__(
        self, lists: Sequence[LabelList], readers: Sequence[Reader], index: pd.DataFrame
    ) -> None:
        self._readers, self.index = readers, index.assign(picked=index.get("picked", ""))
        self.entries = [own.entries(readers) for own in lists]
        self.notes: list[str] = []
        self._rows_of = [self._add(own) for own in self.entries]

    @property
    def subjects(self) -> list[str]:
        return [name for own in self.entries if not own.adds for name in own.subjects]

    def groups(self, name: str) -> NDArray[Any] | None:
        """Each example's, if a list of the user's own has that column."""
        found = None
        for own, rows in zip(self.entries, self._rows_of, strict=True):
            if not own.adds and name != own.key and (groups := own.table.groups(name)) is not None:
                found = np.full(len(self.index), "", object) if found is None else found
                found[rows] = groups[rows.index]
        return found

    def are_open(self) -> NDArray[np.bool_]:
        """Whether each example has no label so far."""
        index, options = self.index, self._readers[0].options
        words = labels.settle(index["label"], index["value"], options.missing_labels)[0]
        return np.asarray(words == "")

    def _add(self, own: Entries) -> pd.Series:
        """Returns the example's row for each of the list's that has one."""
        path, entries = own.table.path, own.rows.assign(label=own.rows["label"].map(labels.plain))
        if len(nameless := entries[(entries["name"] == "") & (entries["label"] != "")]):
            raise DataError(
                f"In {path}, row {nameless.index[0] + 1:,} below the header has a label, but "
                f"nothing in column {own.key}."
            )
        entries = entries.assign(row=self._matched(own))[entries["name"] != ""]
        if len(missing := entries["name"][entries["row"] < 0]):
            self._name_missing(own, list(missing), are_all=len(missing) == len(entries))
        entries = entries[entries["row"] >= 0]
        given = _one_label_each(path, entries[entries["label"] != ""])
        earlier = self.index["label"][given["row"]].map(labels.plain).to_numpy()
        if changed := int((~self.are_open()[given["row"]] & (earlier != given["label"])).sum()):
            self.notes.append(f"{path.name} corrects {counted(changed, 'earlier label')}.")
        for column in ("label", "value"):
            self.index.loc[given["row"], column] = given[column].to_numpy()
        picked = entries[entries["picked"] != ""]
        self.index.loc[picked["row"], "picked"] = picked["picked"].to_numpy()
        self.notes += own.table.notes
        return entries["row"]

    def _matched(self, own: Entries) -> list[int]:
        """−1 for an entry that names no example."""
        directory, names, path = own.directory, own.rows["name"], own.table.path
        named = [directory.find(name) for name in names]
        # Among paths that are right, a wrong one means another file, as test/1.jpg does. Only its
        # check can show that a file has moved.
        may_have_moved = (own.rows["check"] != "") | (not any(named))
        moved = zip(named, names, may_have_moved, strict=True)
        found = [rows or (directory.find_moved(n) if may else []) for rows, n, may in moved]
        found = self._checked(own, found) if own.adds else found
        for place, (name, home) in enumerate(zip(names, own.rows["home"], strict=True)):
            at_home = [row for row in found[place] if directory.homes[row] == home]
            rows = found[place] = at_home or found[place]
            if named[place] and not rows:
                raise DataError(
                    f"In {path}, input {name} is no longer the example that was suggested. If the "
                    "data has been sorted or cut since, undo that, or copy the labels into it. If "
                    "it has only been edited, keep just the columns input, label and picked."
                )
            if len(rows) > 1:
                both = " and ".join(f"{directory.homes[r]}/{directory.names[r]}" for r in rows[:2])
                raise DataError(
                    f"In {path}, {name} could mean {counted(len(rows), 'example')}, such as "
                    f"{both}. Give each a name of its own, such as more of a file's path."
                )
        return [rows[0] if rows else -1 for rows in found]

    def _checked(self, own: Entries, found: list[list[int]]) -> list[list[int]]:
        pairs = np.array(
            [(place, row) for place, rows in enumerate(found) for row in rows], np.intp
        )
        kept: list[list[int]] = [[] for _ in found]
        start = 0
        for reader in self._readers if len(pairs) else ():
            inside = pairs[(pairs[:, 1] >= start) & (pairs[:, 1] < start + len(reader))]
            if len(inside):
                for place, row in inside[
                    checks.agree(own, inside[:, 0], reader, inside[:, 1] - start)
                ]:
                    kept[place].append(int(row))
            start += len(reader)
        return kept

    def _name_missing(self, own: Entries, names: list[str], are_all: bool) -> None:
        if are_all:
            raise DataError(
                f"No row of {own.table.path} names an example. Its column {own.key} has "
                f"{names[0]}, where the examples have names such as {own.directory.names[0]}."
            )
        self.notes.append(
            f"{own.table.path.name} has {counted(len(names), 'row')} whose example wasn't found, "
            f"and which were skipped: {listed(names, MOST_NAMED)}."
        )


def _one_label_each(path: Path, given: pd.DataFrame) -> pd.DataFrame:
    given = given.drop_duplicates(["row", "label"])
    if len(twice := given[given["row"].duplicated(keep=False)]):
        first, second = twice[twice["row"] == twice["row"].iloc[0]]["label"][:2]
        raise DataError(
            f"{path} lists {twice['name'].iloc[0]} twice, as {first} and as {second}. Keep one of "
            "those rows. A model learns one label for each example, and no masks or boxes."
        )
    return given
