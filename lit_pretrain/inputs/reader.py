"""What every kind of file supplies."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from lit_pretrain.layers.input_format import InputFormat

Rows = NDArray[np.intp]
Task = Literal["auto", "classes", "regression"]

# The longer side of the working size: for images that are small to begin with, and for photos.
SMALL_SIDE, PHOTO_SIDE, PHOTOS_FROM = 48, 128, 192


@dataclass(frozen=True)
class Options:
    """How to read a file.

    `Files` describes each but `columns`, which a table is known to have.
    """

    label: str | None = None
    id: str | None = None
    group: str | None = None
    ignore: list[str] = field(default_factory=list)
    roles: dict[str, Literal["number", "category"]] = field(default_factory=dict)
    decimal: Literal[".", ","] | None = None
    image_size: int | tuple[int, int] | None = None
    task: Task = "auto"
    columns: list[str] = field(default_factory=list)


class Reader(ABC):
    """One path of a user's, whose examples always come in the same order.

    Attributes:
        notes: What the user should know of how it was read.
    """

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.notes: list[str] = []

    @property
    def files(self) -> list[Path]:
        """All that its examples are read from."""
        return [self.path]

    @abstractmethod
    def index(self) -> pd.DataFrame:
        """A row for each example, made by `index_of`."""

    @abstractmethod
    def plain_index(self) -> pd.DataFrame:
        """The same with only the groups, for examples whose labels aren't wanted."""

    @abstractmethod
    def names(self, wanted: InputFormat) -> list[str]:
        """What the user calls each example: its file, its ID or its row."""

    @abstractmethod
    def propose(self, labelled: Rows, unlabelled: Rows) -> InputFormat:
        """A format that suits these examples."""

    @abstractmethod
    def read(self, wanted: InputFormat) -> Iterator[Tensor]:
        """Batches of bytes, if those are the format's values, and otherwise of single floats."""

    def read_only(self, rows: Rows, wanted: InputFormat) -> Iterator[Tensor]:
        """The same for some of the examples, in rising order."""
        start = 0
        for batch in self.read(wanted):
            yield batch[rows[(start <= rows) & (rows < start + len(batch))] - start]
            start += len(batch)

    def working_size(self, height: int, width: int) -> tuple[int, int]:
        """Of images of this typical size, with their proportions."""
        size, longer = self.options.image_size, max(height, width)
        if size is not None and not isinstance(size, int):
            return size[0], size[1]
        scale = (size or min(longer, SMALL_SIDE if longer < PHOTOS_FROM else PHOTO_SIDE)) / longer
        return max(1, round(height * scale)), max(1, round(width * scale))


def index_of(
    count: int, label: Any = "", value: Any = np.nan, group: Any = "", part: Any = ""
) -> pd.DataFrame:
    """Each argument is one for all examples, or one for each. Empty text means that there is none.

    Args:
        count: The number of examples.
        label: As text.
        value: The label as a number, if it is one.
        group: As text.
        part: `val` or `test`, if the user has set the example aside.
    """
    columns = {"label": label, "value": value, "group": group, "part": part}
    return pd.DataFrame(columns, index=pd.RangeIndex(count))


def evenly(rows: Rows, most: int) -> Rows:
    """At most so many of them, from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(np.intp)]
