"""Numbers as people write them in a table: 1234.5, 1,234.50, 1.234,5, 12 % or (€3)."""

import re
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.labels import NO_VALUE
from lit_pretrain.inputs.tables.sheets import STRING, Sheet, distinct, is_text
from lit_pretrain.layers.input_format import Mark

NO_NUMBER = NO_VALUE | {"None", "none", "NONE", "Na", "Nan", "N/a", "#n/a", "<na>", "-", "--"}
OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}
# Currencies, and the spaces and apostrophes that may set thousands apart.
ORNAMENTS = r"[\p{Sc}%]|^'|^\s+|\s+$"
SPACED_THOUSANDS = "(\\d)[ '\u2019](\\d{3})"
EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
DIGIT = re.compile(r"\d")
# The columns and rows whose numbers show a file's mark.
HEAD_COLUMNS, HEAD_ROWS = 200, 2000
_NO_NUMBER, _NULL = pa.array(sorted(NO_NUMBER)), pa.scalar(None, pa.string())


class Reading(NamedTuple):
    """A column's values, with NaN where there is none, and where that is because of other text."""

    values: NDArray[np.float64]
    strays: NDArray[np.bool_]


class Readings(NamedTuple):
    """A column under each mark that suits it best. With two, `example` could be either."""

    by_mark: dict[Mark | None, Reading]
    example: str = ""


class Numbers:
    """Reads the numbers of one table.

    A column's own cells settle its decimal mark. If all could be either, as 1,234 could, it is
    settled by the first of: the user, the other columns, commas between cells, and training's mark.

    Attributes:
        mark: The one that the table was last seen to use.
        used_trainings: Whether training's mark had to settle a column.
    """

    def __init__(self, sheet: Sheet, path: Path, given: Mark | None) -> None:
        self._sheet, self._path, self._given = sheet, path, given
        self.mark = given
        self.used_trainings = False
        self._remembered: dict[str, tuple[pa.ChunkedArray, Readings]] = {}

    def read(self, name: str, column: pa.ChunkedArray, trainings: Mark | None = None) -> Reading:
        known, readings = self._remembered.pop(name, (None, None))
        if known is not column or readings is None:
            readings = _readings(column)
            if len(column) <= HEAD_ROWS:  # A wide table is read twice, and costs by the column.
                self._remembered[name] = column, readings
        mark = next(iter(readings.by_mark))
        if len(readings.by_mark) > 1:
            mark = self._settle(name, readings.example, trainings)
        if mark and not readings.by_mark[mark].strays.any():
            self.mark = mark
        return readings.by_mark[mark]

    def either(self, column: pa.ChunkedArray) -> Reading:
        """Without asking, for a column that may never be used."""
        by_mark = _readings(column).by_mark
        return by_mark.get(self._given or self._shown) or next(iter(by_mark.values()))

    def _settle(self, name: str, example: str, trainings: Mark | None) -> Mark:
        if mark := self._given or self._shown:
            return mark
        is_bare = self._sheet.delimiter is None and not trainings
        if (self._sheet.delimiter == "," or is_bare) and "," not in example:
            return "."
        if trainings:
            self.used_trainings = True
            return trainings
        raise DataError(
            f"In {self._path}, column {name} has {example}, whose mark could set decimals or "
            'thousands apart. Add --decimal "." if the file writes a half as 0.5, or '
            '--decimal "," if it writes 0,5.'
        )

    @cached_property
    def _shown(self) -> Mark | None:
        """The mark of the columns that are clear about theirs, if they agree."""
        columns = (column for column in self._sheet.columns.values() if is_text(column.type))
        heads = (_readings(column[:HEAD_ROWS]).by_mark for column in islice(columns, HEAD_COLUMNS))
        clear = (next(iter(head.items())) for head in heads if len(head) == 1)
        marks = {mark for mark, reading in clear if mark and not reading.strays.any()}
        return marks.pop() if len(marks) == 1 else None


def _readings(column: pa.ChunkedArray) -> Readings:
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return Readings({None: _finite(column.cast(pa.float64(), safe=False))})
    return (kind == STRING and _plain_readings(column)) or _any_readings(column)


def _plain_readings(column: pa.ChunkedArray) -> Readings | None:
    """The fast way, for cells with nothing but digits and one clear mark."""
    sample = column.slice(0, 8).to_pylist()
    head = " ".join(cell for cell in sample if cell and cell not in NO_NUMBER)
    if not re.fullmatch(r"[-+.,\deE ]*", head):
        return None
    mark: Mark = "," if "," in head else "."
    cells = pc.if_else(pc.is_in(column, _NO_NUMBER), _NULL, column)
    with suppress(pa.ArrowInvalid):
        plain = cells
        if mark == ",":  # Among decimal commas, a point must make the cast fail.
            plain = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
        reading = _finite(plain.cast(pa.float64()))
        if any(mark in cell and not re.match(EITHER_MARK, cell) for cell in head.split()):
            return Readings({mark: reading})
        marked = cells.filter(pc.match_substring(cells, mark))
        if not len(marked):
            return Readings({None: reading})
        if not pc.all(pc.match_substring_regex(marked, EITHER_MARK)).as_py():
            return Readings({mark: reading})
        thousands = _finite(pc.replace_substring(cells, mark, "").cast(pa.float64()))
        return Readings({mark: reading, OTHER_MARK[mark]: thousands}, marked[0].as_py())
    return None


def _any_readings(column: pa.ChunkedArray) -> Readings:
    words, places = distinct(column)
    is_missing = np.array([word in NO_NUMBER for word in words])
    if not any(map(DIGIT.search, words)):
        return Readings({None: Reading(np.full(len(places), np.nan), ~is_missing[places])})
    bare = _bare(pa.array(words, pa.string(), mask=is_missing))
    scale = np.array([100 if word.endswith("%") else 1 for word in words])
    by_mark: dict[Mark | None, Reading] = {}
    for mark, other in OTHER_MARK.items():
        fits = _fits(bare, mark)
        plain = pc.replace_substring(pc.replace_substring(bare, other, ""), mark, ".")
        values, infinite = _finite(pc.if_else(fits, plain, _NULL).cast(pa.float64()))
        by_mark[mark] = Reading((values / scale)[places], (~fits | infinite)[places])
    points, commas = by_mark.values()
    if points.strays.sum() != commas.strays.sum():
        best = min(by_mark, key=lambda mark: by_mark[mark].strays.sum())
        return Readings({best: by_mark[best]})
    differs = np.nan_to_num(points.values - commas.values) != 0
    return (
        Readings(by_mark, words[places[differs.argmax()]])
        if differs.any()
        else Readings({None: points})
    )


def _bare(words: pa.Array) -> pa.Array:
    """Digits, marks and a sign."""
    if pc.any(pc.match_substring_regex(words, "[^0-9.,eE+-]|-$")).as_py():
        words = pc.replace_substring_regex(pc.utf8_normalize(words, "NFKC"), ORNAMENTS, "")
        words = pc.utf8_trim_whitespace(words)
        words = pc.replace_substring_regex(words, r"^\((.*)\)$|^[-−]\s*(.*)$|^(.*\d)-$", r"-\1\2\3")
        for _ in range(2):  # Matches can't overlap, so each pass joins every other group.
            words = pc.replace_substring_regex(words, SPACED_THOUSANDS, r"\1\2")
    return pc.utf8_ltrim(words, "+")


def _fits(bare: pa.Array, mark: Mark) -> NDArray[np.bool_]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{OTHER_MARK[mark]}]\d{{3}})+)"
    pattern = rf"^-?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    fits: NDArray[np.bool_] = (
        pc.match_substring_regex(bare, pattern).fill_null(True).to_numpy(zero_copy_only=False)
    )
    return fits


def _finite(column: pa.Array) -> Reading:
    values = column.to_numpy(zero_copy_only=False)
    too_large = np.abs(values) > np.finfo(np.float32).max
    return Reading(np.where(too_large, np.nan, values), too_large)
