"""What every kind of input supplies."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from lit_pretrain.layers.input_format import DateOrder, InputFormat, LabelType, Mark

Rows = NDArray[np.intp]
Times = NDArray[np.float64]
"""Numbers that rise with time, with NaN where an example has none."""
LabelKind = Literal["auto", "classes", "regression"]
Case = Literal["auto", "keep", "ignore"]
Purpose = Literal["data", "test", "unlabeled", "source", "answers", "list"]
Folders = Literal["auto", "classes", "splits", "none"]

# The value that switches off --group, --time or --copies.
OFF = "none"
# The value of --time for examples that are stored in order of time.
STORED_ORDER = "order"
# The longer side of the working size: for images that are small to begin with, and for photos.
SMALL_SIDE, PHOTO_SIDE, PHOTOS_FROM = 48, 128, 192


@dataclass(frozen=True)
class Options:
    """How to read a path. `Files` describes all but the last two.

    Attributes:
        columns: Names that a table is known to have, and that mark its header.
        purpose: What the examples are for. For `answers`, none is left out.
    """

    label: str | None = None
    id: str | None = None
    group: str | None = None
    time: str | None = None
    copies: Literal["auto", "none"] = "auto"
    ignore: list[str] = field(default_factory=list)
    roles: dict[str, Literal["number", "category"]] = field(default_factory=dict)
    case: Case = "auto"
    missing_labels: list[str] | None = None
    task: LabelKind = "auto"
    decimal: Mark | None = None
    encoding: str | None = None
    image_size: int | tuple[int, int] | None = None
    largest_side: int | None = None
    channels: Literal["first", "last"] | None = None
    exclude: list[str] = field(default_factory=list)
    folders: Folders = "auto"
    label_pattern: str | None = None
    header: bool = True
    sheet: str | None = None
    dates: DateOrder | None = None
    signal: bool | None = None
    columns: list[str] = field(default_factory=list)
    purpose: Purpose = "data"

    @property
    def named_group(self) -> str | None:
        return None if self.group == OFF else self.group

    @property
    def named_time(self) -> str | None:
        return None if self.time in (OFF, STORED_ORDER) else self.time


class Reader(ABC):
    """One path of a user's, whose examples always come in the same order.

    Only `propose` looks at the data to decide how to read it. `read` follows the format that it
    is given, so that no example's values depend on the others.

    Attributes:
        notes: What the user should know of how it was read.
        label_type: That of the labels, if the input declares one. `index` sets it.
        has_class_labels: Whether the input declares its labels to be classes, likewise.
    """

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.notes: list[str] = []
        self.label_type: LabelType | None = None
        self.has_class_labels = False

    @property
    def files(self) -> list[Path]:
        """All that its examples are read from."""
        return [self.path]

    @abstractmethod
    def __len__(self) -> int:
        """The number of examples."""

    @abstractmethod
    def index(self) -> pd.DataFrame:
        """A row for each example, made by `index_of`."""

    def plain_index(self) -> pd.DataFrame:
        """The same for examples whose labels aren't wanted."""
        return index_of(len(self))

    def times(self, own: InputFormat) -> Iterator[tuple[str, Times]]:
        """What could put the examples in order of time, by name. `own` is what `propose` gave."""
        yield from ()

    @abstractmethod
    def groups(self, name: str) -> NDArray[Any] | None:
        """Each example's group as text, if the input has that column, key or pattern."""

    @abstractmethod
    def names(self, wanted: InputFormat) -> list[str]:
        """What the user calls each example: its file, its ID or its row."""

    def keys(self) -> list[str]:
        """The same before any format is settled, and with no name twice. Lists of labels use it."""
        return [str(row) for row in range(len(self))]

    def checks(self, rows: Rows) -> list[str]:
        """A short hash of each of some examples, by which a list knows it again."""
        return [f"#{hashlib.sha256(self.content_of(row)).hexdigest()[:8]}" for row in rows]

    def content_of(self, row: int) -> bytes:
        """A table has none, since a list shows its very cells."""
        return b""

    @abstractmethod
    def propose(self, labelled: Rows, unlabelled: Rows) -> InputFormat:
        """A format that suits these examples."""

    @abstractmethod
    def read(self, wanted: InputFormat) -> Iterator[Tensor]:
        """Batches of bytes, if those are the format's values, and otherwise of single floats."""

    def read_rows(self, wanted: InputFormat, rows: Rows) -> Tensor:
        """Some examples, in the order given."""
        rising, start, parts = np.sort(rows), 0, []
        for batch in self.read(wanted):
            low, high = rising.searchsorted([start, start + len(batch)])
            parts.append(batch[rising[low:high] - start])
            start += len(batch)
        return torch.cat(parts)[rising.searchsorted(rows)]

    def note(self, *sentences: str | None) -> None:
        self.notes += [text for text in sentences if text and text not in self.notes]

    def working_size(self, height: int, width: int) -> tuple[int, int]:
        """Of images of this typical size, with their proportions."""
        size, longer = self.options.image_size, max(height, width)
        if size is not None and not isinstance(size, int):
            return size[0], size[1]
        side = size or min(longer, self.options.largest_side or usual_side(longer))
        return with_longer_side(height, width, side)


def usual_side(longer: int) -> int:
    """The most that a network of ours, trained from scratch, is given of such images."""
    return SMALL_SIDE if longer < PHOTOS_FROM else PHOTO_SIDE


def with_longer_side(height: int, width: int, side: int) -> tuple[int, int]:
    scale = side / max(height, width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def index_of(count: int, label: Any = "", value: Any = np.nan, part: Any = "") -> pd.DataFrame:
    """Each argument is one for all examples, or one for each. Empty text means that there is none.

    Args:
        count: The number of examples.
        label: As text, just as the input has it. `labels.py` says which mean unlabelled.
        value: The label as a number, if it is one.
        part: `val` or `test`, if the user has set the example aside.
    """
    return pd.DataFrame({"label": label, "value": value, "part": part}, index=pd.RangeIndex(count))


def evenly(rows: Rows, most: int) -> Rows:
    """At most so many of them, from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(np.intp)]
