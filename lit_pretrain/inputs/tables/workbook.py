"""One sheet of an Excel workbook, as the text that its CSV file would hold."""

import datetime as dt
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import limits
from lit_pretrain.inputs.reader import Options
from lit_pretrain.inputs.tables.headers import HEAD_ROWS, Known, Row, find_header
from lit_pretrain.inputs.tables.numbers import EITHER_MARK, Numbers
from lit_pretrain.inputs.tables.sheets import Sheet, column_names, key_of
from lit_pretrain.wording import listed

# It marks a sheet whose cells are all text. Unlike a comma, it says nothing of the decimal mark.
NO_DELIMITER = "\t"
MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
UNSAVED_FORMULA = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v></v>)?</c>')
Cells = tuple[Any, ...]


def read_workbook(path: Path, known: Known, options: Options) -> Sheet:
    rows = _rows_of_the_sheet(path, known, options)
    head = [
        Row(list(map(_as_text, row)), end)
        for end, row in enumerate(rows, 1)
        if any(map(_is_filled, row))
    ]
    header = find_header({NO_DELIMITER: head[:HEAD_ROWS]}, known, path)
    if header is None or not rows[header.end :]:
        raise DataError(f"{path} has a header, but no rows.")
    names, columns = column_names(header.cells, path), zip(*rows[header.end :], strict=True)
    texts = {
        name: _column(name, cells, path, options)
        for name, cells in zip(names, columns, strict=True)
    }
    return Sheet(texts, NO_DELIMITER, notes=header.notes(path))


def _rows_of_the_sheet(path: Path, known: Known, options: Options) -> list[Cells]:
    """All of one length, without any column that is empty."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        # It warns of styles and the like, which aren't used.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheet = _chosen(book.worksheets, path, known, options)
            rows = list(_rows(sheet, path))
            with sheet._get_source() as source:  # Read row by row, it gives these in no other way.
                _restore(rows, source.read(), path)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # Damaged bytes can raise nearly anything in the parser.
        raise DataError(
            f"{path} can't be read as a workbook: {error}. If it has a password, or is of an older "
            "kind, save it again as .xlsx or CSV."
        ) from None
    limits.check_workbook(path, len(rows) * max(map(len, rows)))
    columns = [cells for cells in zip_longest(*rows) if any(map(_is_filled, cells))]
    return list(zip(*columns, strict=True))


def _chosen(sheets: list[Any], path: Path, known: Known, options: Options) -> Any:
    """The one that is named, or the only one with cells, or the only one with the known columns."""
    named = [own for own in sheets if key_of(own.title) == key_of(options.sheet or "")]
    if options.sheet and not named and options.purpose in ("data", "answers"):
        titles = listed([own.title for own in sheets])
        raise DataError(f"{path} has no sheet named {options.sheet}. It has: {titles}.")
    heads = {
        own: {key_of(_as_text(cell)) for row in head for cell in row}
        for own in named or (own for own in sheets if own.sheet_state == "visible")
        if (head := list(islice(filter(None, _rows(own, path)), HEAD_ROWS)))
    }
    if not heads:
        raise DataError(f"{path} is empty.")
    expected = set(map(key_of, known.columns or [known.label]))
    fitting = [own for own, words in heads.items() if 2 * len(expected & words) > len(expected)]
    if len(heads) > 1 and len(fitting) != 1:
        raise DataError(
            f"{path} has the sheets {listed([own.title for own in heads])}. Name one with --sheet."
        )
    return (fitting or list(heads))[0]


def _rows(sheet: Any, path: Path) -> Iterator[Cells]:
    """Each up to its last filled cell."""
    sheet.reset_dimensions()  # Many programs write a wrong size.
    count = 0
    for row in sheet.iter_rows(values_only=True):
        limits.check_workbook(path, count := count + max(len(row), 1))
        filled = (place for place in range(len(row), 0, -1) if _is_filled(row[place - 1]))
        yield tuple(row[: next(filled, 0)])


def _restore(rows: list[Cells], xml: bytes, path: Path) -> None:
    """A cell that is merged over several rows, such as a patient's, belongs to each of them."""
    from openpyxl.utils import range_boundaries

    if unsaved := UNSAVED_FORMULA.search(xml):
        raise DataError(
            f"In {path}, the formula in {unsaved[1].decode()} has no saved value. Open the file in "
            "a spreadsheet, and save it."
        )
    for merged in MERGED.findall(xml):
        column, top, _, bottom = range_boundaries(merged.decode())
        if top <= len(rows) and column <= len(first := rows[top - 1]):
            for place in range(top, min(bottom, len(rows))):
                if own := rows[place]:
                    before = (*own, *[None] * column)[: column - 1]
                    rows[place] = (*before, first[column - 1], *own[column:])


def _column(name: str, cells: Cells, path: Path, options: Options) -> pa.ChunkedArray:
    """Numbers that are stored as text beside real ones may have another decimal mark than those."""
    words, typed = list(map(_as_text, cells)), [isinstance(cell, str) for cell in cells]
    if any(typed) and any(isinstance(cell, float) for cell in cells):
        own = pa.chunked_array(
            [[w if is_text else None for w, is_text in zip(words, typed, strict=True)]], pa.string()
        )
        values = (
            Numbers(Sheet({name: own}, NO_DELIMITER), path, options.decimal).read(name, own).values
        )
        for place in np.flatnonzero(np.isfinite(values)):
            words[place] = _as_text(float(values[place]))
    return pa.chunked_array([[word or None for word in words]], pa.string())


def _as_text(cell: Any) -> str:
    if isinstance(cell, dt.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, dt.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        word = repr(cell).removesuffix(".0")
        return f"{word}0" if re.match(EITHER_MARK, word) else word  # 1.2340 can't be thousands.
    return "" if cell is None else str(cell)


def _is_filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())
