"""Numbers as people write them in a table: 1234.5, 1,234.50, 1.234,5, 12 % or (€3)."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.sheets import text

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "–", "—", "."]
OTHER_MARK = {".": ",", ",": "."}
# Currencies, and the spaces and apostrophes that may set thousands apart.
ORNAMENTS = r"[\p{Sc}%]|^'|^\s+|\s+$"
SPACED_THOUSANDS = "(\\d)[ '\u2019](\\d{3})"


class Numbers:
    """Reads the numbers of one file, whose clear columns settle what 1,234 means in the others.

    Args:
        path: The file, for messages.
        head: Its first rows of each column.
        delimiter: Between its cells, or None if it isn't CSV.
        decimal: The decimal mark, if the user has given it.
    """

    def __init__(
        self, path: Path, head: Iterable[pa.Array], delimiter: str | None, decimal: str | None
    ) -> None:
        self.path, self._given = path, decimal
        self._points_are_usual = delimiter in (",", None)
        self._column_marks: dict[str, str] = {}
        fitting = ([m for m in OTHER_MARK if _fits(bare, m).all()] for bare in map(_bare, head))
        shown = {marks[0] for marks in fitting if len(marks) == 1}
        self._file_mark = decimal or (shown.pop() if len(shown) == 1 else None)

    def read(self, name: str, column: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The values, with NaN where there is none, and where that is because of other text."""
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return _finite(column.cast(pa.float64(), safe=False))
        if self._column_marks.get(name, self._file_mark) == ".":
            with suppress(pa.ArrowInvalid):
                words = text(column)
                return _finite(pc.if_else(pc.equal(words, ""), None, words).cast(pa.float64()))
        bare = _bare(column)
        mark = self._mark(name, bare)
        fits = _fits(bare, mark)
        plain = pc.replace_substring(pc.replace_substring(bare, OTHER_MARK[mark], ""), mark, ".")
        values, infinite = _finite(pc.if_else(fits, plain, None).cast(pa.float64()))
        percentages = pc.ends_with(text(column), "%").to_numpy(zero_copy_only=False)
        return np.where(percentages, values / 100, values), ~fits | infinite

    def _mark(self, name: str, bare: pa.Array) -> str:
        if mark := self._given or self._column_marks.get(name):
            return mark
        points, commas = (_fits(bare, mark) for mark in ".,")
        marked = bare.filter(pc.and_(pc.match_substring_regex(bare, "[.,]"), points & commas))
        if points.sum() != commas.sum():
            mark = "." if points.sum() > commas.sum() else ","
        elif not len(marked):
            return "."
        elif self._file_mark is not None:
            mark = self._file_mark
        elif self._points_are_usual and not pc.any(pc.match_substring(marked, ",")).as_py():
            mark = "."
        else:
            raise DataError(
                f"In {self.path}, column {name} has {marked[0]}, whose mark could set decimals or "
                'thousands apart. Add --decimal "." if the file writes a half as 0.5, or '
                '--decimal "," if it writes 0,5.'
            )
        self._column_marks[name] = mark
        return mark


def are_missing(words: pa.Array) -> pa.Array:
    return pc.is_in(pc.utf8_lower(words), pa.array(MISSING))


def _bare(column: pa.Array) -> pa.Array:
    """Digits, marks and a sign, or null for a missing value."""
    words = text(column)
    bare = pc.if_else(are_missing(words), None, words)
    if pc.any(pc.match_substring_regex(bare, "[^0-9.,eE+-]|-$")).as_py():
        bare = pc.utf8_trim_whitespace(
            pc.replace_substring_regex(pc.utf8_normalize(bare, "NFKC"), ORNAMENTS, "")
        )
        bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^[-−]\s*(.*)$|^(.*\d)-$", r"-\1\2\3")
        for _ in range(2):  # Matches can't overlap, so each pass joins every other group.
            bare = pc.replace_substring_regex(bare, SPACED_THOUSANDS, r"\1\2")
    return pc.utf8_ltrim(bare, "+")


def _fits(bare: pa.Array, mark: str) -> NDArray[np.bool_]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{OTHER_MARK[mark]}]\d{{3}})+)"
    pattern = rf"^-?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    fits: NDArray[np.bool_] = (
        pc.match_substring_regex(bare, pattern).fill_null(True).to_numpy(zero_copy_only=False)
    )
    return fits


def _finite(column: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    values = column.to_numpy(zero_copy_only=False)
    too_large = np.abs(values) > np.finfo(np.float32).max
    return np.where(too_large, np.nan, values), too_large
