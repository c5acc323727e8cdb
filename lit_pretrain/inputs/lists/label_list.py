"""One table of names and labels."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.list_columns import FROM, GUARD, INPUT, LABEL, PICKED
from lit_pretrain.inputs.lists.matching import Directory, looks_like_a_file
from lit_pretrain.inputs.reader import Options
from lit_pretrain.inputs.tables import TABLE_SUFFIXES, Table, roles
from lit_pretrain.inputs.tables.sheets import text
from lit_pretrain.wording import listed

LABEL_NAME = re.compile(r"(?i)labels?|class([ _]?(name|id))?|category|target|y")
ROWS_TRIED = 1000


def is_list(label: str | None) -> bool:
    """Whether what `--label` was given is such a file."""
    return label is not None and label.lower().endswith(TABLE_SUFFIXES)


class LabelList:
    """Finds its column of names by what they match, and its labels by their column's name.

    Attributes:
        adds: Whether `suggest` wrote it, so that it adds to the labels that folders give.
    """

    def __init__(self, path: Path, options: Options) -> None:
        if not path.is_file():
            raise DataError(f"The list of labels {path} doesn't exist.")
        self.path, self._asked = path, options
        own = Options(
            label=options.label, encoding=options.encoding, decimal=options.decimal,
            case=options.case, columns=[INPUT, PICKED], purpose="list",
        )  # fmt: skip
        self.table = Table(path, own)
        if any(map(looks_like_a_file, self.table.sheet.columns)):
            self._read_without_header()
        self.adds = self.table.is_suggested

    def rows(self, directory: Directory) -> pd.DataFrame:
        """Each row's `name`, `label`, `value`, `picked` and `home`."""
        key = self._key_column(directory)
        if self.table.has_header and not self.adds and directory.find(key):
            self._read_without_header()
            key = self._key_column(directory)
        self.key, self.table.label = key, self._label_column(key)
        index = self.table.index()
        return index.assign(
            name=self._cells(key),
            label=index["label"].str.replace(GUARD, "", regex=True),
            picked=self._cells(PICKED) if self.adds else "",
            home=self._cells(FROM) if key == INPUT else "",
        )

    @property
    def subjects(self) -> list[str]:
        """The columns that name who or what was measured, such as a patient."""
        columns = self.table.sheet.columns
        others = (name for name in columns if name not in (self.key, self.table.label))
        return [name for name in others if roles.names_subjects(name, columns[name])]

    def _read_without_header(self) -> None:
        self.table = Table(self.path, replace(self.table.options, header=False, columns=[]))

    def _cells(self, name: str) -> list[str]:
        found = self.table.sheet.find(name)
        cells = text(self.table.sheet.columns[found]) if found else [""] * len(self.table)
        return [GUARD.sub("", cell) for cell in cells]

    def _key_column(self, directory: Directory) -> str:
        sheet = self.table.sheet
        if named := sheet.find(INPUT) or sheet.find(self._asked.id or ""):
            return named

        def matched(name: str) -> tuple[int, bool]:
            """Of two that match alike, the list's own row numbers are the less likely."""
            cells = set(text(sheet.columns[name][:ROWS_TRIED])) - {""}
            found = (directory.find_moved(cell) for cell in cells)
            return sum(map(bool, found)), not roles.INDEX_NAME.search(name)

        return max(sheet.columns, key=matched)

    def _label_column(self, key: str) -> str:
        sheet, asked = self.table.sheet, self._asked.label
        if asked and not (self.adds or key == INPUT):
            return self.table.column(self.table.label)
        if found := sheet.find(LABEL) or sheet.find(asked or ""):
            return found
        group = sheet.find(self._asked.named_group or "")
        others = [n for n in sheet.columns if n not in (key, group, PICKED, FROM)]
        others = [n for n in others if not roles.INDEX_NAME.search(n)]
        named = others if len(others) == 1 else list(filter(LABEL_NAME.fullmatch, others))
        if len(named) != 1:
            raise DataError(
                f"{self.path} names the examples in column {key}, but which column holds their "
                f"labels isn't clear: {listed(others) or 'it has no other'}. Name one with a "
                "second --label. A model learns one label for each example."
            )
        return named[0]

    def refuse_other_rows(self, places: np.ndarray, pool: Table, rows: np.ndarray) -> None:
        """Row numbers go wrong once a table is sorted, which the cells that were copied show."""
        shared = (name for name in self.table.sheet.columns if name in pool.sheet.columns)
        agree, compared = np.zeros((2, len(places)))
        for name in (name for name in shared if name not in (INPUT, LABEL, pool.label)):
            ours, theirs = self.table.numbers_in(name)[places], pool.numbers_in(name)[rows]
            compared += ~np.isnan(ours + theirs)
            agree += np.isclose(ours, theirs, rtol=0.01)
        if len(others := np.flatnonzero(2 * agree < compared)):
            raise DataError(
                f"In {self.path}, the values of input {self._cells(self.key)[places[others[0]]]} "
                f"aren't those of that row of {pool.path}. If that table has been sorted or cut "
                "since, undo that, or copy the labels into it."
            )
