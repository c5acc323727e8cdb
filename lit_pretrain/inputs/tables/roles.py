"""What each column of a table is: what its source declares, or else its name and its values."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import signals
from lit_pretrain.inputs.ranges import is_blurred
from lit_pretrain.inputs.reader import Options
from lit_pretrain.inputs.tables.categories import Tally, tally
from lit_pretrain.inputs.tables.dates import Dates, cycles_of, dates_in
from lit_pretrain.inputs.tables.numbers import Numbers, Reading
from lit_pretrain.inputs.tables.sheets import Sheet, is_plain, is_text
from lit_pretrain.layers.input_format import Column, DateOrder, InputFormat, Role, Span
from lit_pretrain.wording import listed

ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid|guid|serial)$|^(id|serial)[\s_])|[a-z](Id|ID)$")
INDEX_NAME = re.compile(r"(?i)^(index|unnamed: \d+|__index_level_\d+__|\(column 1\))$")
PERSON_NAME = re.compile(
    r"(?i)^((patient|subject|participant|user|customer)([\s_.-]?(no|nr|nbr|num|number|code|id))?"
    r"|u?subjid|mrn)$"
)
FRACTION = re.compile(r"-?\d*[.,]\d+")
YES_OR_NO = frozenset({"yes", "no", "y", "n", "true", "false"})
MOST_CATEGORIES, MOST_DECLARED_CATEGORIES = 100, 1000
# Up to this many different values can be categories, however seldom each occurs.
FEW_VALUES = 20
FEWEST_DATES = 10
# With this share of numbers, the other cells are taken for mistakes, and are named.
MOSTLY = 0.7
WORDS_IN_A_SENTENCE = 4
GUESSED_ROLES = {"ID": "IDs", "time": "dates", "text": "free text", "constant": "constant"}
NOTES = {
    "merged": "Spellings that differ only in case are one category in {}. --case keep parts them.",
    "apart": "Spellings that differ only in case stay apart in {}. --case ignore merges them.",
    "marks": "Marks were taken for a missing category in {}.",
    "rare": "The rarest categories count as unknown in {}.",
    "text": "Text was read as numbers in {}.",
    "order": "Day and month were taken so that the rows are in order, in {}. --dates decides.",
    "offset": "Only about 7 digits are kept, which blurs {}. Subtract a constant to keep more.",
}


class Judge:
    """Gives the columns of one table their roles.

    Args:
        classes: For each row that is judged, a number for its class, or −1 if it has none.
    """

    def __init__(
        self,
        sheet: Sheet,
        numbers: Numbers,
        path: Path,
        options: Options,
        classes: NDArray[np.intp],
    ) -> None:
        self._sheet, self._numbers, self._path = sheet, numbers, path
        self._options, self._classes = options, classes
        self._noted: dict[str, list[str]] = defaultdict(list)

    @property
    def notes(self) -> Iterator[str]:
        return (NOTES[kind].format(listed(names)) for kind, names in self._noted.items() if names)

    @cached_property
    def _in_a_series(self) -> set[str]:
        """Such as a spectrum's counts, which are no IDs. Without a header, the first few may be."""
        runs = signals.numbered_runs(list(self._sheet.columns))
        first = 0 if self._options.header else 3
        return {name for run in runs if len(run) >= signals.FEWEST_STEPS for name in run[first:]}

    def as_given(self, name: str, cells: pa.ChunkedArray, role: Role) -> Column:
        """A column whose role the user has given. One that names who was measured still groups."""
        is_id = role == "ID" or (
            role == "ignored" and is_plain(cells) and _has_id_name(name, cells)
        )
        return Column(name, role, repeats=is_id and _repeats(name, tally(cells, "ignore")))

    def column(self, name: str, cells: pa.ChunkedArray, forced: str | None) -> Column:
        is_declared = name in self._sheet.categorical
        if forced == "number":
            return _number(name, self._numbers.read(name, cells))
        if forced == "category":
            return self._category(name, self._tally(name, cells), MOST_DECLARED_CATEGORIES)
        if not is_plain(cells):
            return Column(name, "text")
        dates = None if is_declared else dates_in(cells, name)
        if dates and pd.Series(next(iter(dates.by_order.values()))).nunique() >= FEWEST_DATES:
            return self._date(name, dates)
        if name in self._sheet.index or _has_id_name(name, cells):
            column = self.as_given(name, cells, "ID")
            if column.repeats and is_declared and name not in self._sheet.index:
                self._ask_group_or(name, "category", "is a category, and is named like an ID")
            return column
        if is_declared:
            return self._category(name, self._tally(name, cells), MOST_DECLARED_CATEGORIES)
        return self._by_values(name, cells)

    def _date(self, name: str, dates: Dates) -> Column:
        if dates.may_start_with_the_year:
            raise DataError(
                f"In {self._path}, column {name} has dates such as {dates.example}, which may "
                "start or end with the year. Write the years in full, or --ignore the column."
            )
        order = self._options.dates or dates.usual
        if order is None and len(dates.by_order) > 1 and len(dates.in_order) == 1:
            [order] = dates.in_order
            self._noted["order"].append(f"{name} ({dates.example} is {order})")
        days = dates.by_order[order := settled_order(dates, order, name, self._path)]
        has_gaps = bool(np.isnan(days).any())
        return Column(name, "date", has_gaps=has_gaps, cycles=cycles_of(days), order=order)

    def _by_values(self, name: str, cells: pa.ChunkedArray) -> Column:
        reading = self._numbers.read(name, cells)
        is_declared_text = self._sheet.delimiter is None and is_text(cells.type)
        if not reading.strays.any() and not is_declared_text and np.isfinite(reading.values).any():
            return self._number_or_id(name, reading)
        values = self._tally(name, cells)
        kinds, filled = len(values.counts), sum(values.counts.values())
        seldom_repeat = kinds > max(FEW_VALUES, filled / 2)
        could_be_codes = kinds <= min(FEW_VALUES, filled / 2)
        if is_declared_text and not seldom_repeat:
            could_be_codes = all(word.isdigit() for word in values.counts) or could_be_codes
        if not could_be_codes and filled and reading.strays.sum() <= (1 - MOSTLY) * filled:
            self._noted["text"] += [name] * is_declared_text
            return self._number_or_id(name, reading)
        words = 1 + sum(word.count(" ") * n for word, n in values.counts.items()) / max(filled, 1)
        if seldom_repeat and words == 1:
            return Column(name, "ID", repeats=kinds < filled)
        if seldom_repeat or (words >= WORDS_IN_A_SENTENCE and kinds > MOST_CATEGORIES):
            return Column(name, "text")
        if self._options.group is None and self._each_has_one_class(values.codes):
            self._ask_group_or(name, "category", "has many values, whose rows each share a label")
        return self._category(name, values, MOST_CATEGORIES)

    def _tally(self, name: str, cells: pa.ChunkedArray) -> Tally:
        found = tally(cells, self._options.case)
        is_believed = name in self._sheet.categorical and self._options.case == "auto"
        return tally(cells, "keep") if is_believed and (found.twins or found.marks) else found

    def _category(self, name: str, values: Tally, most: int) -> Column:
        kinds = len(values.counts)
        if values.twins and self._options.case == "auto":
            kind = "apart" if values.keeps_case else "merged"
            self._noted[kind].append(f"{name} ({' and '.join(values.twins)})")
        if values.marks:
            self._noted["marks"].append(f"{name} ({' and '.join(sorted(values.marks))})")
        if kinds > most:
            self._noted["rare"].append(f"{name} ({kinds - most:,} of {kinds:,})")
        if kinds == 0 or (kinds == 1 and (values.codes >= 0).all()):
            return Column(name, "constant")
        categories = sorted(list(values.counts)[:most])
        return Column(name, "category", categories, keeps_case=values.keeps_case)

    def _number_or_id(self, name: str, reading: Reading) -> Column:
        column, values = _number(name, reading), reading.values
        if column.has_gaps or column.span is None:
            return column
        if column.span.low == column.span.high:
            return Column(name, "constant")
        self._noted["offset"] += [name] * is_blurred(values)
        if len(values) <= FEW_VALUES or (values % 1).any() or name in self._in_a_series:
            return column
        if len(np.unique(values)) < len(values):
            if self._options.group is None and self._numbers_the_subjects(values):
                finding = "has many whole numbers, whose rows each share a label"
                self._ask_group_or(name, "number", finding)
            return column
        counts_off = column.span.high - column.span.low + 1 == len(values)
        if not (counts_off and column.span.low in (0, 1)) and self._sorts_the_classes(values):
            raise DataError(
                f"In {self._path}, column {name} has a whole number of its own for each row, and "
                f'they sort the classes. If it is an ID, add --ignore "{name}". If it is a '
                f'measurement, add --data.roles "{{{name}: number}}".'
            )
        return Column(name, "ID") if counts_off else column

    def _sorts_the_classes(self, values: NDArray[np.float64]) -> bool:
        ordered = self._classes[values.argsort()]
        ordered = ordered[ordered >= 0]
        kinds = len(np.unique(ordered))
        is_telling = len(ordered) > FEW_VALUES and 1 < kinds <= len(ordered) / 3
        return bool(is_telling and np.count_nonzero(np.diff(ordered)) < kinds)

    def _each_has_one_class(self, codes: NDArray[np.intp]) -> bool:
        known = (self._classes >= 0) & (codes >= 0)
        if codes.max() < FEW_VALUES or not known.any():
            return False
        kinds = len(np.unique(codes[known]))
        pairs = len(np.unique(codes[known] * (self._classes.max() + 1) + self._classes[known]))
        return bool(FEW_VALUES < kinds == pairs <= known.sum() / 2)

    def _numbers_the_subjects(self, values: NDArray[np.float64]) -> bool:
        """Each value has one class. Unlike in a measurement, the next often has another."""
        distinct, codes = np.unique(values, return_inverse=True)
        if not self._each_has_one_class(codes):
            return False
        ordered = self._classes[values.argsort()]
        ordered = ordered[ordered >= 0]
        changes = np.count_nonzero(np.diff(ordered))
        return bool(3 * len(np.unique(ordered)) <= len(distinct) < 4 * changes)

    def _ask_group_or(self, name: str, role: Role, finding: str) -> None:
        raise DataError(
            f"In {self._path}, column {name} {finding}. If new rows will have new values there, as "
            f'new patients do, add --group "{name}". If they will have these, add --data.roles '
            f'"{{{name}: {role}}}".'
        )


def settled_order(dates: Dates, known: DateOrder | None, name: str, path: Path) -> DateOrder | None:
    """The cells' own order of day and month, or else the one that is known."""
    if len(dates.by_order) == 1:
        return next(iter(dates.by_order))
    if (known := known or dates.usual) is None:
        raise DataError(
            f"In {path}, column {name} has dates such as {dates.example}, whose day and month "
            "could be either way round. Add --dates day-first or --dates month-first. In a "
            "DataFrame, pd.to_datetime settles it too."
        )
    return known


def left_out(wanted: InputFormat, named_id: str | None = None) -> str | None:
    """A note of the columns that are left out though the user hasn't asked for it."""
    found = []
    for role, kind in GUESSED_ROLES.items():
        if names := [c.name for c in wanted.columns if c.role == role and c.name != named_id]:
            found.append(f"{listed(names)} ({kind})")
    note = (
        f"Columns that were left out: {'; '.join(found)}. To use one, add --data.roles "
        '"{NAME: number}" or "{NAME: category}".'
    )
    return note if found else None


def names_subjects(name: str, cells: pa.ChunkedArray) -> bool:
    """Whether it is an ID that several rows share."""
    is_id = is_plain(cells) and _has_id_name(name, cells)
    return is_id and _repeats(name, tally(cells, "ignore"))


def _number(name: str, reading: Reading) -> Column:
    known = reading.values[~np.isnan(reading.values)]
    span = Span(float(known.min()), float(known.max())) if len(known) else None
    return Column(name, "number", has_gaps=len(known) < len(reading.values), span=span)


def _has_id_name(name: str, cells: pa.ChunkedArray) -> bool:
    """Unless the values deny it: a subject may be maths, a serial yes or no, and an index 0.73."""
    is_person = PERSON_NAME.search(name)
    if not (is_person or ID_NAME.search(name) or INDEX_NAME.search(name)):
        return False
    values = tally(cells, "ignore").counts
    if is_person:
        are_codes = set(values) - {"0", "1"} and all(re.search(r"\d", value) for value in values)
        return len(values) > FEW_VALUES or bool(are_codes)
    is_measured = INDEX_NAME.search(name) and any(map(FRACTION.fullmatch, values))
    return not (is_measured or (values and YES_OR_NO.issuperset(values)))


def _repeats(name: str, values: Tally) -> bool:
    """Rows' numbers start again where two tables were joined, and that makes no groups."""
    counts_rows = INDEX_NAME.search(name) and all(map(str.isdigit, values.counts))
    return not counts_rows and 1 < len(values.counts) < sum(values.counts.values())
