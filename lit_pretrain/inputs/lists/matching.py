"""Finds the examples that a list means, however it spells their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from lit_pretrain.inputs.images import IMAGE_SUFFIXES, Images
from lit_pretrain.inputs.images.tree import as_text
from lit_pretrain.inputs.labels import plain
from lit_pretrain.inputs.reader import Reader
from lit_pretrain.inputs.tables import Table
from lit_pretrain.inputs.tables.sheets import key_of, text, tidy

# A spreadsheet drops the zeros before a number.
PADDING = re.compile(r"(?<![^/])0+(?=\d+$)")


class Directory:
    """Every example of some readers, by its row among them all.

    Args:
        column: The one that names a table's rows, if it isn't that of `predict`.

    Attributes:
        names: As `predict` would give them, or a table's row numbers if its IDs repeat.
        homes: The name of the path that holds each.
    """

    def __init__(self, readers: Sequence[Reader], column: str | None = None) -> None:
        self._readers = readers
        self._column = column
        self.homes = [as_text(reader.path.name) for reader in readers for _ in range(len(reader))]

    @cached_property
    def names(self) -> list[str]:
        def of(reader: Reader) -> Iterable[str]:
            if self._column is None or not isinstance(reader, Table):
                return reader.keys()
            own = reader.sheet.find(self._column)
            return text(reader.sheet.columns[own]) if own else [""] * len(reader)

        return [name for reader in self._readers for name in of(reader)]

    def find(self, name: str) -> list[int]:
        """By the whole name, or else by the end of a file's path, with or without its suffix."""
        return (self._exact.get(name) or self._ends.get(_loose(name), [])) if name else []

    def find_moved(self, name: str) -> list[int]:
        """By the longest end of a path that any file has."""
        return next(filter(None, map(self._ends.get, _ends_of(_loose(name)))), [])

    @cached_property
    def _exact(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for row, name in enumerate(self.names):
            found[tidy(name)].append(row)
        return found

    @cached_property
    def _ends(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        homes = (reader for reader in self._readers for _ in range(len(reader)))
        for row, (name, reader) in enumerate(zip(self.names, homes, strict=True)):
            if not isinstance(reader, Images):
                found[_loose(name)].append(row)
                continue
            path = f"{as_text(reader.path.name)}/{name}"
            for spelled in (path, path.rpartition(".")[0]):
                for end in _ends_of(_loose(spelled)):
                    found[end].append(row)
        return found


def looks_like_a_file(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _loose(name: str) -> str:
    return PADDING.sub("", plain(key_of(name)).replace("\\", "/").removeprefix("./"))


def _ends_of(path: str) -> Iterator[str]:
    """The longest first."""
    while path:
        yield path
        path = path.partition("/")[2]
