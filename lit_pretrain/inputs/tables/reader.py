"""Tables, whose columns are matched by name."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import labels, signals
from lit_pretrain.inputs.images import IMAGE_SUFFIXES
from lit_pretrain.inputs.list_columns import INPUT, PICKED, PICKS
from lit_pretrain.inputs.reader import OFF, Options, Reader, Rows, Times, evenly, index_of
from lit_pretrain.inputs.tables import categories, roles, sheets
from lit_pretrain.inputs.tables.dates import dates_in, read_dates
from lit_pretrain.inputs.tables.delimited import read_csv
from lit_pretrain.inputs.tables.headers import Known, numbered
from lit_pretrain.inputs.tables.non_examples import blank_rows, summary_rows
from lit_pretrain.inputs.tables.novelty import check_categories, check_ranges
from lit_pretrain.inputs.tables.numbers import Numbers
from lit_pretrain.inputs.tables.sheets import Sheet, text
from lit_pretrain.inputs.tables.signal_columns import with_signal
from lit_pretrain.inputs.tables.workbook import read_workbook
from lit_pretrain.layers.input_format import Column, InputFormat, Role
from lit_pretrain.wording import counted, listed

TIME_NAME = re.compile(r"(?i)(^|[\s_.-])(t|time|timestamp|datetime|date|day|week|month|year)$")
VALUES_AT_ONCE = 2**22


class Table(Reader):
    """A CSV, Parquet or Excel file, or an Arrow table in memory. It is read whole."""

    def __init__(self, path: Path, options: Options, content: pa.Table | None = None) -> None:
        super().__init__(path, options)
        self.label = "label" if options.label is None else options.label
        self.has_header = options.header or content is not None
        if not self.has_header and self.label.isdigit():
            self.label = numbered(int(self.label))
        known = Known(self.label, options.columns, options.header, options.purpose == "list")
        if content is not None:
            whole = sheets.from_arrow(content, path)
        elif path.suffix.lower() in (".parquet", ".pq"):
            whole = sheets.read_parquet(path)
        elif path.suffix.lower() == ".xlsx":
            whole = read_workbook(path, known, options)
        else:
            whole = read_csv(path, known, options.encoding)
        self.note(*whole.notes)
        if not (self.has_header or options.label) and options.purpose == "data":
            self.note("No column is taken for the label. If one is, give --label its number.")
        self._numbers = Numbers(whole, path, options.decimal)
        self._places, self._summaries = self._examples_of(whole)
        self.sheet = _only(whole, self._places)

    def __len__(self) -> int:
        return len(self._places)

    @property
    def is_suggested(self) -> bool:
        """Whether it is a list that `suggest` wrote, or a study's answers for such labels."""
        picked = self.sheet.find(PICKED) if self.sheet.find(INPUT) else None
        return picked is not None and set(text(self.sheet.columns[picked])) <= {"", *PICKS}

    def index(self) -> pd.DataFrame:
        is_needed = self.options.label or self.options.purpose == "test"
        if (name := self.column(self.label) if is_needed else self.sheet.find(self.label)) is None:
            return index_of(len(self))
        cells, self.has_class_labels = self.sheet.columns[name], name in self.sheet.categorical
        if not sheets.is_plain(cells):
            raise DataError(f"In {self.path}, column {name} must hold one label for each row.")
        if self.sheet.delimiter is None:
            self.label_type = labels.declared_type(_as_declared(cells))
        return index_of(len(self), text(cells), self._numbers.read(name, cells).values)

    def groups(self, name: str) -> NDArray[Any] | None:
        if (own := self.sheet.find(name) or self.sheet.find(f"column {name}")) is None:
            return None
        found = categories.tally(self.sheet.columns[own], self.options.case)
        # To part a group would leak, and to join two doesn't.
        names = [name if self.options.case == "keep" else name.lower() for name in found.counts]
        return np.array([*names, ""], object)[found.codes]

    def times(self, own: InputFormat) -> Iterator[tuple[str, Times]]:
        """The column that `--time` names. Or else each of dates, or of numbers that count time."""
        for name in (
            [self.column(self.options.named_time)] if self.options.named_time else _timed(own)
        ):
            if (cells := self.sheet.columns.get(name)) is None:
                continue
            if dated := next((c for c in own.inputs if c.name == name and c.role == "date"), None):
                yield name, self._days(dated, name)
            elif (times := read_dates(cells, name)) is not None:
                yield name, times
            elif sheets.is_plain(cells) and (self.options.named_time or TIME_NAME.search(name)):
                reading = self._numbers.either(cells)
                if not reading.strays.any():
                    yield name, reading.values

    def names(self, wanted: InputFormat) -> list[str]:
        name = self.column(self.options.id) if self.options.id else self.sheet.find(wanted.id or "")
        return list(text(self.sheet.columns[name]) if name else map(str, self._places + 1))

    def keys(self) -> list[str]:
        # The flags may name columns that only the main table has.
        has, options, twin = self.sheet.find, self.options, copy.copy(self)
        twin.notes, twin.options = (
            [],
            replace(
                options,
                signal=False,
                dates=options.dates or "day-first",
                id=options.id and has(options.id),
                group=has(options.named_group or "") or OFF,
                ignore=list(filter(has, options.ignore)),
                roles={name: role for name, role in options.roles.items() if has(name)},
            ),
        )
        names = twin.names(twin.propose(np.arange(0), np.arange(len(self))))
        are_distinct = len(set(names) - {""}) == len(names)
        return names if are_distinct else list(map(str, self._places + 1))

    def numbers_of(self, cells: pa.ChunkedArray) -> NDArray[np.float64]:
        """With NaN for any cell that is none."""
        is_plain = sheets.is_plain(cells)
        return self._numbers.either(cells).values if is_plain else np.full(len(cells), np.nan)

    def propose(self, labelled: Rows, unlabelled: Rows) -> InputFormat:
        fixed = self._fixed_roles()
        forced = {self.column(name): role for name, role in self.options.roles.items()}
        rows, label = np.union1d(labelled, unlabelled), self.sheet.find(self.label)
        sheet, classes = _only(self.sheet, rows), np.full(len(rows), -1)
        if label:
            words = text(sheet.columns[label])
            classes = np.where(np.isin(rows, labelled) & (words != ""), pd.factorize(words)[0], -1)
        judge = roles.Judge(sheet, self._numbers, self.path, self.options, classes)
        columns = [
            judge.as_given(name, cells, fixed[name])
            if name in fixed
            else judge.column(name, cells, forced.get(name))
            for name, cells in sheet.columns.items()
        ]
        self.note(*judge.notes)

        def place(column: Column) -> tuple[bool, ...]:
            """The ID that `predict` keeps comes first: the one asked for, or the most telling."""
            if column.role != "ID":
                return (True,)
            is_index = bool(roles.INDEX_NAME.search(column.name))
            return False, column.name not in fixed, column.repeats, is_index

        columns.sort(key=place)
        if not (inputs := InputFormat((), "table", columns).inputs):
            raise DataError(self._why_nothing_to_learn(columns))
        mark, some = self._numbers.mark, _only(self.sheet, evenly(rows, signals.MOST_EXAMPLES))
        found, note = with_signal(
            InputFormat((len(inputs),), "table", columns, mark, header=self.has_header),
            lambda name: self.numbers_of(some.columns[name]),
            self.options.signal,
            self.path,
        )
        self.note(note)
        return found

    def read(self, wanted: InputFormat) -> Iterator[Tensor]:
        if wanted.values != "table":
            raise DataError(f"{self.path} is a table, but the model's input isn't.")
        names = [self.column(column.name) for column in wanted.inputs]
        values = np.empty((len(names), len(self)), np.float32)
        for place, (column, name) in enumerate(zip(wanted.inputs, names, strict=True)):
            values[place] = self._encode(column, name, wanted)
        if self._numbers.used_trainings:
            self.note(
                f"Numbers in {self.path.name} could have either decimal mark, and were read with "
                f'training\'s, "{wanted.decimal}". --decimal names the other.'
            )
        check_ranges(self, wanted, values)
        check_categories(self, wanted, values, [self.sheet.columns[name] for name in names])
        for batch in torch.from_numpy(values).T.split(max(1, VALUES_AT_ONCE // len(names))):
            yield batch.contiguous()

    def column(self, name: str) -> str:
        """What the table calls a column that it must have."""
        by_number = numbered(int(name)) if name.isdigit() and not self.has_header else name
        if (found := self.sheet.find(by_number)) is not None:
            return found
        several = name.strip("[]").split(",")
        if name == self.label and all(self.sheet.find(part.strip("\"' ")) for part in several):
            raise DataError(
                f"--label {name} names several columns, but a model learns one label for each "
                "example. Run a study for each, and leave the others out with --ignore."
            )
        names = listed(list(self.sheet.columns))
        raise DataError(f"{self.path} has no column named {name}. It has: {names}.")

    def _examples_of(self, whole: Sheet) -> tuple[Rows, Rows]:
        """The rows that are read, and those of them that are summaries."""
        is_blank = blank_rows(whole) if whole.delimiter else np.zeros(len(whole), bool)
        if not len(rows := np.flatnonzero(~is_blank)):
            raise DataError(f"{self.path} has a header, but no rows.")
        if self.options.purpose == "list":  # Each row names an example, so none is a summary.
            return rows, rows[:0]
        label, ignored = whole.find(self.label), set(map(whole.find, self.options.ignore))
        summaries = rows[summary_rows(_only(whole, rows), self._numbers, label, ignored)]
        which = listed([f"{row + 1:,}" for row in summaries])
        found = f"In {self.path.name}, these rows below the header sum up the others: {which}."
        if self.options.purpose == "answers":  # Each answer stays on its row.
            self.note(f"{found} They were kept, like the rest." if which else None)
            return np.arange(rows[-1] + 1), summaries
        self.note(f"{found} They were skipped." if which else None)
        return np.setdiff1d(rows, summaries), summaries[:0]

    def _fixed_roles(self) -> dict[str, Role]:
        options = self.options
        fixed: dict[str, Role] = {self.column(name): "ignored" for name in options.ignore}
        if options.named_group:
            fixed[self.column(options.named_group)] = "group"
        if options.id:
            fixed[self.column(options.id)] = "ID"
        if label := self.sheet.find(self.label):
            fixed[label] = "label"
        return fixed

    def _why_nothing_to_learn(self, columns: list[Column]) -> str:
        for column in columns:
            if text(self.sheet.columns[column.name][:1])[0].lower().endswith(IMAGE_SUFFIXES):
                return (
                    f"{self.path} lists image files in column {column.name}. Give their folder as "
                    f"--data, and this file as --label."
                )
        left_out = listed([f"{column.name} ({column.role})" for column in columns])
        return (
            f"{self.path} has no column of numbers or categories to learn from: {left_out}. To use "
            'one, add --data.roles "{NAME: number}" or "{NAME: category}".'
        )

    def _encode(self, column: Column, name: str, wanted: InputFormat) -> NDArray[Any]:
        cells = self.sheet.columns[name]
        if column.role == "category":
            return categories.encode(cells, column)
        if column.role == "date":
            return self._days(column, name)
        values, strays = self._numbers.read(name, cells, wanted.decimal)
        if strays.any() and len(rows := np.setdiff1d(np.flatnonzero(strays), self._summaries)):
            raise DataError(
                f"In {self.path}, column {name} holds numbers, but row "
                f"{self._places[rows[0]] + 1:,} below the header has {cells[rows[0]].as_py()!r}. "
                "Mend or empty that cell, or train without the column, with --ignore."
            )
        return values

    def _days(self, column: Column, name: str) -> Times:
        dates = dates_in(self.sheet.columns[name], name, is_known=True)
        assert dates is not None
        if dates.strays:
            cells = counted(dates.strays, "cell")
            self.note(
                f"In {self.path.name}, {name} has {cells} that are no date, and count as gaps."
            )
        order = roles.settled_order(dates, self.options.dates or column.order, name, self.path)
        is_trainings = len(dates.by_order) > 1 and order != dates.usual and not self.options.dates
        if is_trainings and self.options.purpose != "data":
            self.note(
                f"In {self.path.name}, {dates.example} in {name} was read {order}, as in training. "
                "--dates names the other order."
            )
        return dates.by_order[order]


def _only(sheet: Sheet, rows: Rows) -> Sheet:
    """The sheet with some of its rows, which rise."""
    if len(rows) == len(sheet):
        return sheet
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return replace(
            sheet, columns={n: c.slice(rows[0], len(rows)) for n, c in sheet.columns.items()}
        )
    chosen = pa.array(rows)
    return replace(
        sheet, columns={name: cells.take(chosen) for name, cells in sheet.columns.items()}
    )


def _timed(own: InputFormat) -> list[str]:
    """Leaving a column out of the model doesn't take its rows out of time."""
    return [
        column.name
        for column in own.columns
        if column.role in ("date", "time", "ignored")
        or (column.role in ("number", "ID") and TIME_NAME.search(column.name))
    ]


def _as_declared(cells: pa.ChunkedArray) -> NDArray[Any]:
    """Arrow keeps a type beside its gaps, where NumPy can't."""
    is_float = pa.types.is_floating(cells.type)
    return np.asarray((cells if is_float else cells.drop_null()[:1]).to_numpy())
