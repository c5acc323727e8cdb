"""A CSV or Parquet file, as batches of named columns. A CSV file's cells are all text."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from lit_pretrain.errors import DataError

HEAD_BYTES, BLOCK_BYTES = 2**20, 2**22
HEAD_LINES = 30
ROWS_AT_ONCE = 2**14
TOTAL = re.compile(r"(?i)\s*(grand )?(totals?|sum|summe|gesamt):?\s*")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Sheet:
    """Finds the header below any title, and skips blank rows and a last row of totals.

    Args:
        path: The file.
        expected: Names that mark a row as the header.

    Attributes:
        names: Of the columns. One without a name is called by its place, as in `(column 1)`.
        delimiter: None for Parquet.
    """

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        self.path = path
        self.delimiter: str | None = None
        self.encoding, self.has_total = "utf_8", False
        with self._named_faults():
            if path.suffix.lower() in (".parquet", ".pq"):
                header = parquet.read_schema(path).names
            else:
                header = self._find_header({key_of(name) for name in expected})
        self.names = [_tidy(name) or f"(column {n})" for n, name in enumerate(header, 1)]
        name, count = Counter(self.names).most_common(1)[0]
        if count > 1:
            raise DataError(f"{path} has {count} columns named {name}. Give each its own name.")

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs in case or spacing."""
        alike = [own for own in self.names if key_of(own) == key_of(name)]
        return name if name in self.names else alike[0] if len(alike) == 1 else None

    def batches(self) -> Iterator[pa.RecordBatch]:
        with self._named_faults():
            if self.delimiter is None:
                for batch in parquet.ParquetFile(self.path).iter_batches(ROWS_AT_ONCE):
                    yield batch.rename_columns(self.names)
            else:
                filled = filter(len, map(_without_blank_rows, self._open_csv()))
                for batch, following in pairwise(chain(filled, [None])):
                    yield batch if following is not None else self._without_total(batch)

    def _without_total(self, last: pa.RecordBatch) -> pa.RecordBatch:
        for column in last.columns if len(last) > 1 else ():
            if (
                TOTAL.fullmatch(column[-1].as_py())
                and column.index(column[-1]).as_py() == len(last) - 1
            ):
                self.has_total = True
                return last.slice(0, len(last) - 1)
        return last

    def _find_header(self, expected: set[str]) -> list[str]:
        with pa.input_stream(self.path) as stream:
            head = stream.read(HEAD_BYTES)
        whole_lines = head if len(head) < HEAD_BYTES else head[: head.rfind(b"\n")]
        decoded = from_bytes(whole_lines, cp_isolation=ENCODINGS, threshold=1.0).best()
        if decoded is None:
            raise DataError(f"{self.path} isn't text that can be read. Save it as UTF-8.")
        self.encoding = decoded.encoding
        lines = io.StringIO(str(decoded).removeprefix("\ufeff"), newline=None).readlines()
        sample = "".join([line for line in lines if line.strip()][:HEAD_LINES])
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=",;\t|") if sample else None
        self.delimiter = (dialect and dialect.delimiter) or ","
        reader = csv.reader(lines[: 10 * HEAD_LINES], delimiter=self.delimiter)
        rows = [(row, reader.line_num) for row in reader if "".join(row).strip()][:HEAD_LINES]
        if not rows:
            raise DataError(f"{self.path} is empty.")
        filled = [sum(bool(cell.strip()) for cell in row) for row, _ in rows]
        width = Counter(len(row) for row, _ in reversed(rows)).most_common(1)[0][0]

        def looks_like_header(index: int) -> tuple[bool, bool, bool]:
            row = rows[index][0]
            is_named = not expected.isdisjoint(map(key_of, row))
            return is_named, len(row) == width, 2 * filled[index] > max(filled)

        header, self._header_lines = rows[max(range(len(rows)), key=looks_like_header)]
        return header

    def _open_csv(self) -> Iterator[pa.RecordBatch]:
        def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
            return "error" if row.text.strip(f' \t"{self.delimiter}') else "skip"

        reader: Iterator[pa.RecordBatch] = arrow_csv.open_csv(
            self.path,
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=self._header_lines,
                column_names=self.names,
                encoding=self.encoding.replace("utf_8", "utf8"),
            ),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
        )
        return reader

    @contextmanager
    def _named_faults(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError, csv.Error, clevercsv.Error) as error:
            raise DataError(f"{self.path} can't be read as a table: {error}") from None


def key_of(name: str) -> str:
    return _tidy(name).casefold()


def text(column: pa.Array) -> pa.Array:
    """Any column as tidy text, which is empty where a value is missing."""
    if (
        pa.types.is_nested(column.type)
        or isinstance(column.type, pa.BaseExtensionType)
        or pa.types.is_binary(column.type)
    ):
        column = pa.array([str(value or "") for value in column.to_pylist()], pa.string())
    words = pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    return (
        words
        if pc.all(pc.string_is_ascii(words)).as_py()
        else pa.array(map(_tidy, words.to_pylist()), pa.string())
    )


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = pa.repeat(True, len(batch))
    for column in batch.columns:
        blank = pc.and_(blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(blank).as_py():
            return batch
    return batch.filter(pc.invert(blank))
