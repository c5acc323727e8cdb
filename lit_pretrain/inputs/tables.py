"""Tables, whose columns are matched by name."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import roles
from lit_pretrain.inputs.numbers import Numbers, are_missing
from lit_pretrain.inputs.reader import Reader, Rows, evenly, index_of
from lit_pretrain.inputs.sheets import Sheet, text
from lit_pretrain.layers.input_format import Column, InputFormat, Role

MOST_SAMPLED = 50_000
HEAD_ROWS = 2000
MOST_NAMED = 12


class Table(Reader):
    @property
    def label(self) -> str:
        return self.options.label or "label"

    def index(self) -> pd.DataFrame:
        return self._index(self.sheet.find(self.label))

    def plain_index(self) -> pd.DataFrame:
        return self._index(None)

    def _index(self, label: str | None) -> pd.DataFrame:
        group = self.sheet.find(self.options.group) if self.options.group else None
        count, (labels, groups) = self._whole_columns(label, group)
        index = index_of(count)
        if self.sheet.has_total:
            self.notes.append(f"The last row of {self.path.name} was skipped as a total.")
        if groups is not None:
            index["group"] = roles.categories_of(groups).fill_null("").to_pandas()
        if label is not None and labels is not None:
            words = text(labels)
            # These two may well name a class: a defect of None, a test result of -.
            absent = pc.and_(
                are_missing(words), pc.invert(pc.match_substring_regex(words, "(?i)^(none|-)$"))
            )
            if marks := [mark for mark in words.filter(absent).unique().to_pylist() if mark]:
                self.notes.append(f"Labels of {', '.join(marks)} were taken to mean unlabelled.")
            index["label"] = pc.if_else(absent, "", words).to_pandas()
            index["value"] = self._numbers.read(label, labels)[0]
        return index

    def names(self, wanted: InputFormat) -> list[str]:
        name = self.column(self.options.id) if self.options.id else self.sheet.find(wanted.id or "")
        count, [ids] = self._whole_columns(name)
        return [str(row) for row in range(1, count + 1)] if ids is None else text(ids).to_pylist()

    def propose(self, labelled: Rows, unlabelled: Rows) -> InputFormat:
        fixed = self._fixed_roles()
        forced = {self.column(name): role for name, role in self.options.roles.items()}
        rows = np.union1d(evenly(labelled, MOST_SAMPLED), evenly(unlabelled, MOST_SAMPLED))
        sample, label = self._take(rows), self.sheet.find(self.label)
        labels = text(sample[label]).to_pandas()[np.isin(rows, labelled)] if label else pd.Series()
        columns = [
            Column(name, fixed[name])
            if name in fixed
            else roles.judge(name, sample[name], labels, self._numbers, forced.get(name))
            for name in self.sheet.names
        ]

        def place(column: Column) -> tuple[bool, ...]:
            """The ID that `predict` keeps comes first: the one asked for, or the most telling."""
            if column.role != "ID":
                return (True,)
            is_index = bool(roles.INDEX_NAME.search(column.name))
            return False, column.name not in fixed, column.repeats, is_index

        columns.sort(key=place)
        if not (inputs := InputFormat((), "table", columns).inputs):
            raise DataError(f"{self.path} has no column of numbers or categories to learn from.")
        return InputFormat((len(inputs),), "table", columns)

    def read(self, wanted: InputFormat) -> Iterator[Tensor]:
        if wanted.values != "table":
            raise DataError(f"{self.path} is a table, but the model's input isn't.")
        names, start = [self.column(column.name) for column in wanted.inputs], 0
        for batch in self.sheet.batches():
            pairs = zip(wanted.inputs, names, strict=True)
            values = [self._encode(column, name, batch[name], start) for column, name in pairs]
            start += len(batch)
            yield torch.from_numpy(np.stack(values, 1, dtype=np.float32))

    @cached_property
    def sheet(self) -> Sheet:
        sheet = Sheet(self.path, [self.label, *self.options.columns])
        if sheet.encoding == "cp1252":
            self.notes.append(
                f"{self.path.name} was read as Windows-1252. If names look wrong, save it as UTF-8."
            )
        return sheet

    def column(self, name: str) -> str:
        """What the file calls a column that it must have."""
        if (found := self.sheet.find(name)) is None:
            names = self.sheet.names
            shown = (
                names if len(names) <= MOST_NAMED else [*names[: MOST_NAMED - 3], "…", *names[-2:]]
            )
            raise DataError(f"{self.path} has no column named {name}. It has: {', '.join(shown)}.")
        return found

    @cached_property
    def _numbers(self) -> Numbers:
        head = next(self.sheet.batches()).slice(0, HEAD_ROWS)
        return Numbers(self.path, head.columns, self.sheet.delimiter, self.options.decimal)

    def _fixed_roles(self) -> dict[str, Role]:
        options = self.options
        fixed: dict[str, Role] = {self.column(name): "ignored" for name in options.ignore}
        if options.group:
            fixed[self.column(options.group)] = "group"
        if options.id:
            fixed[self.column(options.id)] = "ID"
        if label := self.sheet.find(self.label):
            fixed[label] = "label"
        return fixed

    def _whole_columns(self, *names: str | None) -> tuple[int, list[pa.Array | None]]:
        """The number of rows, and each column that has a name."""
        count, parts = 0, {name: [] for name in names if name}  # type: ignore[var-annotated]
        for batch in self.sheet.batches():
            count += len(batch)
            for name, kept in parts.items():
                kept.append(batch[name])
        if not count:
            raise DataError(f"{self.path} has a header, but no rows.")
        return count, [pa.concat_arrays(parts[name]) if name else None for name in names]

    def _take(self, rows: Rows) -> pa.RecordBatch:
        taken, start = [], 0
        for batch in self.sheet.batches():
            taken.append(batch.take(rows[(start <= rows) & (rows < start + len(batch))] - start))
            start += len(batch)
        return pa.concat_batches(taken)

    def _encode(self, column: Column, name: str, cells: pa.Array, start: int) -> np.ndarray:
        if column.role == "category":
            codes = pc.index_in(
                roles.categories_of(cells), pa.array(column.categories, pa.string())
            )
            return np.asarray(codes.fill_null(-1))
        values, strays = self._numbers.read(name, cells)
        if strays.any():
            row = int(strays.argmax())
            raise DataError(
                f"In {self.path}, column {name} holds numbers, but row {start + row + 1:,} below "
                f"the header has {cells[row].as_py()!r}. Mend or empty that cell, or leave the "
                f"column out with --ignore."
            )
        return values
