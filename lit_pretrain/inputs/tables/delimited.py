"""A CSV file: its encoding, its delimiter, its header, and its cells as text."""

import codecs
import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import chardet
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.inputs import limits
from lit_pretrain.inputs.tables.headers import HEAD_ROWS, NUMBER, Header, Known, Row, find_header
from lit_pretrain.inputs.tables.sheets import Sheet, column_names, named_faults
from lit_pretrain.wording import counted

UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
WINDOWS = "cp1252"
# To chardet, many control characters mean that a file is no text.
WITHOUT_CONTROLS = bytes.maketrans(bytes(range(1, 32)), b" " * 31)
DELIMITERS = ",;\t|"
HEAD_BYTES, BLOCK_BYTES = 2**22, 2**26


def read_csv(path: Path, known: Known, encoding: str | None) -> Sheet:
    with named_faults(path):
        content, used = _as_utf8(path, encoding)
        lines = io.StringIO(content[:HEAD_BYTES].decode(errors="ignore"), newline="").readlines()
        header = find_header({mark: _rows(lines, mark) for mark in DELIMITERS}, known, path)
        if header is None:
            fault = "has a line too long to read" if "".join(lines).strip() else "is empty"
            raise DataError(f"{path} {fault}.")
        limits.check_table(path, max(map(content.count, (b"\n", b"\r"))), len(header.cells))
        names = column_names(header.cells, path)
        table = _cells(content, len("".join(lines[: header.end]).encode()), names, header, path)
    sheet = Sheet(dict(zip(names, table.columns, strict=True)), header.delimiter)
    _refuse_swallowed_rows(sheet, content, path)
    if used == WINDOWS and not encoding:
        sheet.notes.append(
            f"{path.name} isn't UTF-8, and was read as Windows-1252. If its text looks wrong, "
            "name its --encoding."
        )
    sheet.notes += header.notes(path)
    return sheet


def _as_utf8(path: Path, encoding: str | None) -> tuple[bytes, str]:
    content = _unpacked(path)
    try:
        found = chardet.detect(
            content.translate(WITHOUT_CONTROLS),
            max_bytes=len(content) + 1,
            include_encodings=[*UNICODE, encoding or WINDOWS],
            no_match_encoding=None,
            compat_names=False,
        )["encoding"]
    except ValueError:
        raise ConfigError(
            f"--encoding {encoding} is unknown. Give a name such as cp1251."
        ) from None
    if found is None:
        raise DataError(
            f"{path} isn't text in UTF-8, UTF-16 or {encoding or 'Windows-1252'}. Name its "
            "--encoding, such as cp1251 or shift_jis, or save it as UTF-8."
        )
    if found not in ("ascii", "utf-8"):
        content = content.decode(found).encode()
    return content.removeprefix(codecs.BOM_UTF8), found


def _unpacked(path: Path) -> bytes:
    blocks = []
    with pa.input_stream(path) as stream:
        while block := stream.read(BLOCK_BYTES):
            blocks.append(block)
            limits.check_unpacked(path, sum(map(len, blocks)))
    return b"".join(blocks)


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    reader, rows = csv.reader(lines, delimiter=delimiter), []
    with suppress(csv.Error):  # With the wrong delimiter, a wide row is one endless cell.
        for cells in islice((cells for cells in reader if "".join(cells).strip()), HEAD_ROWS):
            rows.append(Row(cells, reader.line_num))
    return rows


def _cells(content: bytes, start: int, names: list[str], header: Header, path: Path) -> pa.Table:
    uneven: list[arrow_csv.InvalidRow] = []

    def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
        uneven.extend([row] if row.text.strip(f' \t"{header.delimiter}') else [])
        return "error" if uneven else "skip"

    if not re.compile(rb"\S").search(content, start):
        raise DataError(f"{path} has a header, but no rows.")
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            arrow_csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1,
                invalid_row_handler=skip_if_blank,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        if not uneven:
            raise
    row = uneven[0]
    raise DataError(
        f"In {path}, line {_line_of(row.text, content, start):,} has "
        f"{counted(row.actual_columns, 'cell')}, but the header has {row.expected_columns:,}. "
        "Mend its delimiters or its quotes, or delete it."
    )


def _refuse_swallowed_rows(sheet: Sheet, content: bytes, path: Path) -> None:
    """A quote at the start of a cell runs on to the next quote, whatever rows lie between."""
    columns = list(sheet.columns.values()) if b'"' in content else []
    for place, column in enumerate(columns):
        for row in pc.indices_nonzero(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
            cells = [other[row].as_py() or "" for other in columns]
            if _holds_rows(cells, place, str(sheet.delimiter)):
                line = _line_of('"' + re.split('[\r\n"]', cells[place])[0], content, 0)
                raise DataError(
                    f"In {path}, line {line:,} opens a quote that takes in the rows below it. "
                    "Remove that quote, or close it on the same line."
                )


def _holds_rows(cells: Sequence[str], place: int, delimiter: str) -> bool:
    """Whether the cell's first two lines would be whole rows, with numbers in the same columns."""
    pieces = [line.split(delimiter) for line in cells[place].splitlines() if line.strip()]
    if len(pieces) < 2 or len(cells) < 2:
        return False
    first = [*cells[:place], *pieces[0]]
    second = pieces[1] if len(pieces) > 2 else [*pieces[1], *cells[place + 1 :]]
    if not len(first) == len(second) == len(cells):
        return False
    numbers = [n for n, cell in enumerate(cells) if n != place and NUMBER.fullmatch(cell)]
    return all(NUMBER.fullmatch(row[n] or "0") for row in (first, second) for n in numbers)


def _line_of(words: str, content: bytes, start: int) -> int:
    """Counted from 1. A line that is just these words comes before one that holds them."""
    sought = re.escape(words.encode()[:1000])
    patterns = rb"(?<=[\r\n])" + sought + rb"(?![^\r\n])", sought, b""
    found = next(filter(None, (re.compile(p).search(content, start) for p in patterns)))
    return len(re.findall(rb"\r\n?|\n", content[: found.start()])) + 1
