"""Named columns of cells, and what their source declares about them."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import parquet

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import limits

BYTES_A_CELL = 4
STRING = pa.string()
TEXT_TYPES = frozenset({STRING, pa.large_string(), pa.string_view()})


@dataclass
class Sheet:
    """A table before any column has been interpreted.

    Attributes:
        columns: By name. One without a name is called by its place, as in `(column 1)`.
        delimiter: That of a CSV file, whose cells are all text. Other sources declare their types.
        categorical: The columns that are declared to be categories.
        index: Those that are a DataFrame's index.
    """

    columns: dict[str, pa.ChunkedArray]
    delimiter: str | None = None
    categorical: frozenset[str] = frozenset()
    index: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs in case or spacing."""
        if name in self.columns:
            return name
        alike = self._by_key.get(key_of(name), [])
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.columns:
            found[key_of(name)].append(name)
        return found


def read_parquet(path: Path) -> Sheet:
    with named_faults(path), parquet.ParquetFile(path) as file:
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        limits.check_table(path, rows, columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        stored = sum(group.total_byte_size for group in groups)
        limits.check_unpacked(path, max(stored, BYTES_A_CELL * rows * columns))
        return from_arrow(file.read(use_threads=False), path)


def from_arrow(table: pa.Table, path: Path) -> Sheet:
    names = dict(zip(table.column_names, column_names(table.column_names, path), strict=True))
    record = table.schema.pandas_metadata or {}
    declared = {
        c["field_name"] for c in record.get("columns", ()) if c["pandas_type"] == "categorical"
    }
    index = [name for name in record.get("index_columns", ()) if isinstance(name, str)]
    columns = {}
    for own, column in zip(names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            declared.add(own)
            column = column.cast(column.type.value_type)
        if pa.types.is_duration(column.type):
            column = pc.divide(column, pa.scalar(1, pa.duration("s")))
        column = column.cast(STRING) if is_text(column.type) else column
        columns[names[own]] = column
    categorical, levels = (
        frozenset(names[n] for n in some if n in names) for some in (declared, index)
    )
    return Sheet(columns, None, categorical, levels)


def column_names(header: Sequence[str], path: Path) -> list[str]:
    names = [tidy(name) or f"(column {place})" for place, name in enumerate(header, 1)]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise DataError(
                f"{path} has {count} columns named {name}. Give each its own name. Only one can "
                "be the label."
            )
    return names


@contextmanager
def named_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{path} can't be read as a table: {error}") from None


def is_plain(column: pa.ChunkedArray) -> bool:
    """Whether its cells are numbers, words or times, and not bytes or structures."""
    kind, types = column.type, pa.types
    return bool(
        is_text(kind) or types.is_primitive(kind) or types.is_decimal(kind) or types.is_null(kind)
    )


def is_text(kind: pa.DataType) -> bool:
    return kind in TEXT_TYPES


def distinct(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.intp]]:
    """Its different cells as tidy text, with empty text first, and the place of each cell there."""
    if not is_plain(column):
        cells = (cell.hex() if isinstance(cell, bytes) else cell for cell in column.to_pylist())
        column = pa.chunked_array([[None if c is None else str(c) for c in cells]], pa.string())
    elif pa.types.is_boolean(column.type):
        column = pa.chunked_array([pa.array(["False", "True"]).take(column.cast(pa.int8()))])
    elif pa.types.is_timestamp(column.type):  # As a CSV file has them, whatever their unit.
        column = pc.replace_substring_regex(column.cast(STRING), r"( 00:00:00)?(\.0+)?$", "")
    column = column if column.type == STRING else column.cast(STRING)
    encoded = (
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    ).dictionary_encode()
    codes = encoded.indices.fill_null(-1) if column.null_count else encoded.indices
    places = codes.to_numpy().astype(np.intp) + 1
    return ["", *map(tidy, encoded.dictionary.to_pylist())], places


def text(column: pa.ChunkedArray) -> NDArray[Any]:
    """Each cell as tidy text, which is empty where it is missing."""
    words, places = distinct(column)
    return np.array(words, object)[places]


def key_of(name: str) -> str:
    return tidy(name).casefold()


def tidy(word: str) -> str:
    return " ".join(unicodedata.normalize("NFC", word).split())
