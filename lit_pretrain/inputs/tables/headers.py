"""Which row of a file names its columns, and what they are called if none does."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.tables.sheets import key_of
from lit_pretrain.wording import counted, listed

HEAD_ROWS = 30
NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


class Row(NamedTuple):
    """A filled one, and the number of the line on which it ends."""

    cells: list[str]
    end: int


@dataclass(frozen=True)
class Known:
    """What is known of a table before it is read.

    Attributes:
        columns: Names that it has. Without a header they are all of training's, with the label.
        may_start_with_data: Whether a first row of numbers is for the caller to judge.
    """

    label: str
    columns: Sequence[str]
    has_header: bool
    may_start_with_data: bool


@dataclass(frozen=True)
class Header:
    """A row that could be the header, if the file has this delimiter.

    Attributes:
        above: How many filled rows come before it.
        end: How many lines come before the data.
        merit: The greatest is the header.
    """

    delimiter: str
    cells: list[str]
    above: int
    end: int
    merit: tuple[int, ...]

    def notes(self, path: Path) -> list[str]:
        skipped = f"Skipped above the header of {path.name}: {counted(self.above, 'row')}."
        return [skipped] if self.above else []


def numbered(place: int) -> str:
    """The name of a column in a table without a header, from 1."""
    return f"column {place}"


def find_header(heads: Mapping[str, list[Row]], known: Known, path: Path) -> Header | None:
    """The row with most of the expected names, or else the first below any title.

    Args:
        heads: The first rows, as each delimiter would part them.
    """
    # A label's number may as well be a cell of data.
    names = [*known.columns, *([] if known.label.isdigit() else [known.label])]
    expected = set(map(key_of, names)) if known.has_header else set()
    candidates = (one for mark, rows in heads.items() for one in _candidates(rows, mark, expected))

    def merit(header: Header) -> tuple[int, ...]:
        """Rows of data that part evenly at another mark have decimal commas."""
        is_other = not known.has_header and header.delimiter != ","
        return *header.merit[:-1], is_other, header.merit[-1]

    if (header := max(candidates, key=merit, default=None)) is None:
        return None
    if not known.has_header:
        return _made_up(header, heads[header.delimiter], known, path)
    if not (header.merit[0] or known.may_start_with_data) and _is_data(header.cells):
        raise DataError(
            f"{path} has no header: its first row, {listed(header.cells, 6)}, is data. Add "
            "--no-header, and give --label the number of the labels' column, from 1."
        )
    return header


def _is_data(cells: list[str]) -> bool:
    numbers = [float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)]
    # Names that are numbers, such as wavelengths, are in order.
    are_in_order = len(numbers) > 2 and len({a < b for a, b in pairwise(numbers) if a != b}) == 1
    are_names = are_in_order and len(set(numbers)) == len(numbers)
    return 2 * len(numbers) >= len(cells) and not are_names


def _made_up(usual: Header, rows: list[Row], known: Known, path: Path) -> Header:
    """For a table whose first row is data. New data may lack the labels' column."""
    width = len(usual.cells)
    names = [numbered(place) for place in range(1, 1 + (len(known.columns) or width))]
    if width == len(names) - 1:
        names = [name for name in names if name != known.label]
    if width != len(names):
        raise DataError(
            f"{path} has {counted(width, 'column')}, but the training data had "
            f"{len(known.columns):,}. Without a header, only the labels' column may be left out."
        )
    # A spreadsheet pads a title with empty cells, and so does a short signal, which is all numbers.
    is_title = (len(own) != width or (width > 4 and _is_a_title(own)) for own, _ in rows)
    above = next((place for place, skips in enumerate(is_title) if not skips), 0)
    return replace(usual, cells=names, above=above, end=rows[above - 1].end if above else 0)


def _is_a_title(cells: list[str]) -> bool:
    filled = list(filter(str.strip, cells))
    return len(filled) <= 2 and not all(map(NUMBER.fullmatch, filled))


def _candidates(rows: list[Row], delimiter: str, expected: set[str]) -> Iterator[Header]:
    filled = [len(cells) - cells[1:].count("") for cells, _ in rows]  # An index needs no name.
    widths = Counter(len(cells) for cells, _ in reversed(rows))
    for above, (cells, end) in enumerate(rows):
        is_usual = len(cells) == widths.most_common(1)[0][0]
        named = len(expected.intersection(map(key_of, set(cells))))
        is_full = 2 * filled[above] > max(filled)
        merit = named, is_usual, len(cells) > 1, is_full, -above, widths[len(cells)], len(cells)
        yield Header(delimiter, cells, above, end, merit)
