"""One table of names and labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.arrays import Arrays
from lit_pretrain.inputs.images import Images
from lit_pretrain.inputs.list_columns import CHECK, FROM, GUARD, INPUT, LABEL, PICKED, PICKS
from lit_pretrain.inputs.lists.matching import Directory, looks_like_a_file
from lit_pretrain.inputs.reader import Options, Reader
from lit_pretrain.inputs.tables import TABLE_SUFFIXES, Table, roles
from lit_pretrain.inputs.tables.sheets import text
from lit_pretrain.wording import listed

LABEL_NAME = re.compile(r"(?i)labels?|class([ _]?(name|id))?|category|target|y")
ROWS_TRIED = 1000


def is_list(label: str | None) -> bool:
    """Whether what `--label` was given is such a file."""
    return label is not None and label.lower().endswith(TABLE_SUFFIXES)


@dataclass(frozen=True)
class Entries:
    """A list, once it is known which of its columns names the examples.

    Attributes:
        rows: Each one's `name`, `label`, `value`, `picked`, `home` and `check`.
        directory: In which those names are looked up.
    """

    table: Table
    key: str
    rows: pd.DataFrame
    directory: Directory
    adds: bool

    @property
    def subjects(self) -> list[str]:
        """The columns that name who or what was measured, such as a patient."""
        columns = self.table.sheet.columns
        others = (name for name in columns if name not in (self.key, self.table.label))
        return [name for name in others if roles.names_subjects(name, columns[name])]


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
            case=options.case, sheet=options.sheet, columns=[INPUT, PICKED], purpose="list",
        )  # fmt: skip
        self._table = Table(path, own)
        self.adds = all(map(self._table.sheet.find, (INPUT, PICKED)))

    def has_label(self, name: str) -> bool:
        return name in cells_of(self._table, LABEL)

    def entries(self, readers: Sequence[Reader]) -> Entries:
        table, key, directory = self._table, self._named_key(), Directory(readers)
        if not isinstance(readers[0], Images):
            key = key or self._shared_key(readers[0])
            directory = Directory(readers, None if key == table.sheet.find(INPUT) else key)
        elif key is None:
            key = _best_matching(table, directory)
            if any(map(looks_like_a_file, table.sheet.columns)) or directory.find(key):
                table = Table(self.path, replace(table.options, header=False, columns=[]))
                key = _best_matching(table, directory)
        table.label = self._label_column(table, key, readers[0])
        index, is_ours = table.index(), key == table.sheet.find(INPUT)
        rows = index.assign(
            name=cells_of(table, key),
            label=index["label"].str.replace(GUARD, "", regex=True),
            picked=self._picks() if self.adds else "",
            home=cells_of(table, FROM) if is_ours else "",
            check=cells_of(table, CHECK) if is_ours else "",
        )
        return Entries(table, key, rows, directory, self.adds)

    def _named_key(self) -> str | None:
        return self._table.sheet.find(INPUT) or self._table.sheet.find(self._asked.id or "")

    def _shared_key(self, main: Reader) -> str:
        """Only `input` may hold row numbers, since any other might count from 0 or from 1."""
        shared = [
            name
            for name in self._table.sheet.columns
            if isinstance(main, Table) and main.sheet.find(name) not in (None, main.label, LABEL)
        ]
        if len(shared) != 1:
            raise DataError(
                f"Which column of {self.path} names the examples isn't clear. Name an ID that the "
                "data has too with --id. Or call the column input, and give it predict's names."
            )
        return shared[0]

    def _picks(self) -> list[str]:
        picks = [cell.lower() for cell in cells_of(self._table, PICKED)]
        if unknown := set(picks) - {"", *PICKS}:
            raise DataError(
                f"In {self.path}, column picked has {min(unknown)}, where suggest wrote one of "
                f"{', '.join(sorted(PICKS))}. Labels go in the column label."
            )
        return picks

    def _label_column(self, table: Table, key: str, main: Reader) -> str:
        sheet, asked = table.sheet, self._asked.label
        is_ours = self.adds or all(map(sheet.find, (INPUT, "prediction")))
        # `--label` may name the data's own column or key, and no column of this list.
        is_mains = (
            main.sheet.find(main.label) if isinstance(main, Table) else isinstance(main, Arrays)
        )
        if asked and not is_ours and (sheet.find(asked) or not is_mains):
            return table.column(asked)
        if found := sheet.find(LABEL):
            return found
        group = sheet.find(self._asked.named_group or "")
        others = [n for n in sheet.columns if n not in (key, group, PICKED, FROM, CHECK)]
        others = [n for n in others if not roles.INDEX_NAME.search(n)]
        named = others if len(others) == 1 else list(filter(LABEL_NAME.fullmatch, others))
        if len(named) != 1:
            raise DataError(
                f"{self.path} names the examples in column {key}, but which column holds their "
                f"labels isn't clear: {listed(others) or 'it has no other'}. Name one with a "
                "second --label. A model learns one label for each example."
            )
        return named[0]


def cells_of(table: Table, name: str) -> list[str]:
    """Empty if it has no such column."""
    found = table.sheet.find(name)
    cells = text(table.sheet.columns[found]) if found else [""] * len(table)
    return [GUARD.sub("", cell) for cell in cells]


def _best_matching(table: Table, directory: Directory) -> str:
    def matched(name: str) -> tuple[int, bool]:
        """Of two that match alike, the list's own row numbers are the less likely."""
        cells = set(text(table.sheet.columns[name][:ROWS_TRIED])) - {""}
        found = (directory.find_moved(cell) for cell in cells)
        return sum(map(bool, found)), not roles.INDEX_NAME.search(name)

    return max(table.sheet.columns, key=matched)
