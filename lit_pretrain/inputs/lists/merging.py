"""Puts the labels of some lists in the index of the examples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import labels
from lit_pretrain.inputs.arrays import Arrays
from lit_pretrain.inputs.lists.label_list import LabelList
from lit_pretrain.inputs.lists.matching import Directory
from lit_pretrain.inputs.reader import Options, Reader
from lit_pretrain.inputs.tables import Table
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
    """

    def __init__(
        self, lists: Sequence[LabelList], readers: Sequence[Reader], index: pd.DataFrame
    ) -> None:
        self._readers, self.index = readers, index.assign(picked="")
        self._matches: list[tuple[LabelList, pd.Series]] = []
        self.notes: list[str] = []
        self._directory = Directory(readers if lists else [])
        for own in lists:
            self._add(own)

    @property
    def subjects(self) -> list[str]:
        return [name for own, _ in self._matches if not own.adds for name in own.subjects]

    def groups(self, name: str) -> NDArray[Any] | None:
        """Each example's, if a list of the user's own has that column."""
        found = None
        for own, rows in self._matches:
            if not own.adds and (groups := own.table.groups(name)) is not None:
                found = np.full(len(self.index), "", object) if found is None else found
                found[rows] = groups[rows.index]
        return found

    def _add(self, own: LabelList) -> None:
        entries = own.rows(self._directory)
        entries["label"] = entries["label"].map(labels.plain)
        if len(nameless := entries[(entries["name"] == "") & (entries["label"] != "")]):
            raise DataError(
                f"In {own.path}, row {nameless.index[0] + 1:,} below the header has a label, but "
                f"nothing in column {own.key}."
            )
        entries = entries[entries["name"] != ""]
        entries = entries.assign(row=self._rows(own, entries))
        if len(missing := entries["name"][entries["row"] < 0]):
            self._name_missing(own, list(missing), are_all=len(missing) == len(entries))
        entries = entries[entries["row"] >= 0]
        self._check_cells(own, entries)
        given = self._one_label_each(own, entries[entries["label"] != ""])
        earlier = self.index["label"][given["row"]].map(labels.plain).to_numpy()
        if changed := int((~self._are_open()[given["row"]] & (earlier != given["label"])).sum()):
            self.notes.append(f"{own.path.name} corrects {counted(changed, 'earlier label')}.")
        for column in ("label", "value"):
            self.index.loc[given["row"], column] = given[column].to_numpy()
        picked = entries[entries["picked"] != ""]
        self.index.loc[picked["row"], "picked"] = picked["picked"].to_numpy()
        self._matches.append((own, entries["row"]))
        self.notes += own.table.notes

    def _are_open(self) -> NDArray[np.bool_]:
        index, options = self.index, self._readers[0].options
        words = labels.settle(index["label"], index["value"], options.missing_labels)[0]
        return np.asarray(words == "")

    def _rows(self, own: LabelList, entries: pd.DataFrame) -> list[int]:
        """−1 for an entry that names no example."""
        directory, names = self._directory, entries["name"]
        # Nothing but its file's name shows that an array's rows are still those of the list.
        gone = set(entries["home"]) - {"", *directory.homes}
        if gone and isinstance(self._readers[0], Arrays):
            raise DataError(
                f"{own.path} lists rows of {min(gone)}, which is neither --data nor --unlabeled. "
                "If that file was only renamed, rename it in the column from too."
            )
        found = [directory.find(name) for name in names]
        # Among paths that are right, one that is wrong means another file, as test/1.jpg does.
        if own.adds or not any(found):
            found = [rows or directory.find_moved(n) for rows, n in zip(found, names, strict=True)]
        is_open = self._are_open()
        for place, (name, home) in enumerate(zip(names, entries["home"], strict=True)):
            rows = [row for row in found[place] if directory.homes[row] == home] or found[place]
            rows = [row for row in rows if own.adds and is_open[row]] or rows
            if len(rows) > 1:
                both = " and ".join(f"{directory.homes[r]}/{directory.names[r]}" for r in rows[:2])
                raise DataError(
                    f"In {own.path}, {name} could mean {counted(len(rows), 'example')}, such as "
                    f"{both}. Give more of its path, or skip the others with --exclude."
                )
            found[place] = rows
        return [rows[0] if rows else -1 for rows in found]

    def _name_missing(self, own: LabelList, names: list[str], are_all: bool) -> None:
        if are_all:
            raise DataError(
                f"No row of {own.path} names an example. Its column {own.key} has {names[0]}, "
                f"where the examples have names such as {self._directory.names[0]}."
            )
        self.notes.append(
            f"{own.path.name} has {counted(len(names), 'row')} whose example wasn't found, and "
            f"which were skipped: {listed(names, MOST_NAMED)}."
        )

    def _check_cells(self, own: LabelList, entries: pd.DataFrame) -> None:
        start = 0
        for reader in self._readers if own.adds else ():
            rows = entries["row"][entries["row"].between(start, start + len(reader) - 1)]
            if isinstance(reader, Table) and len(rows):
                own.refuse_other_rows(rows.index.to_numpy(), reader, rows.to_numpy() - start)
            start += len(reader)

    def _one_label_each(self, own: LabelList, given: pd.DataFrame) -> pd.DataFrame:
        given = given.drop_duplicates(["row", "label"])
        if len(twice := given[given["row"].duplicated(keep=False)]):
            first, second = twice[twice["row"] == twice["row"].iloc[0]]["label"][:2]
            raise DataError(
                f"{own.path} lists {twice['name'].iloc[0]} twice, as {first} and as {second}. Keep "
                "one of those rows. A model learns one label for each example, and no masks or "
                "boxes."
            )
        return given
