"""What a network's raw input stands for, so that new files are prepared as training's were."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from torch import Tensor

# `time` is a date that is left out, as all were before format 4.
Role = Literal[
    "number", "category", "date", "label", "group", "ID", "time", "text", "constant", "ignored"
]
LabelType = Literal["text", "integer", "float", "boolean"]
Mark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]

LONGEST_PICTURE = 2


def is_long(shape: tuple[int, ...]) -> bool:
    """Whether one channel of this size may be the readings of several sensors, and no picture."""
    return len(shape) == 3 and shape[0] == 1 and max(shape[1:]) > LONGEST_PICTURE * min(shape[1:])


@dataclass(frozen=True)
class Span:
    """The values that training met.

    Attributes:
        narrowest: The least range within one example, leaving out the flattest twentieth.
    """

    low: float
    high: float
    narrowest: float = 0.0


@dataclass(frozen=True)
class Column:
    """A table's column.

    Attributes:
        categories: A category's code is its place here. Any other value, or none, is −1.
        has_gaps: Whether a number is sometimes missing, which then becomes a feature of its own.
        repeats: Whether it is an ID that several rows share.
        keeps_case: Whether `Aa` and `aa` are two categories. If not, all are in lower case.
        cycles: Of a date, whose value is in days since 1970: the periods that become features.
        order: Of a date's day and month, if training's table showed it.
    """

    name: str
    role: Role
    categories: list[str] = field(default_factory=list)
    has_gaps: bool = False
    repeats: bool = False
    keeps_case: bool = False
    span: Span | None = field(default=None, compare=False)
    cycles: list[float] = field(default_factory=list)
    order: DateOrder | None = field(default=None, compare=False)

    def describe(self) -> dict[str, Any]:
        own = vars(self) | {"span": self.span and dict(vars(self.span))}
        is_date = self.role == "date"
        return {k: v for k, v in own.items() if is_date or k not in ("cycles", "order")}


@dataclass(frozen=True)
class Signal:
    """How an example's values, in their order, make up channels of so many steps.

    Attributes:
        channels_last: Whether the channels take turns. If not, one follows another.
    """

    channels: int
    steps: int
    channels_last: bool = False

    def of(self, inputs: Tensor) -> Tensor:
        """(batch, ...) → (batch, channels, steps)."""
        if self.channels_last:
            return inputs.reshape(-1, self.steps, self.channels).mT
        return inputs.reshape(-1, self.channels, self.steps)


@dataclass(frozen=True)
class ArrayLayout:
    """How the array that a model was trained on held each example.

    Attributes:
        channels_last: Whether the last of three axes became the first.
        white: What its pixels were divided by.
        has_floats: Whether its type was a floating one.
    """

    shape: tuple[int, ...]
    channels_last: bool = False
    white: int = 1
    has_floats: bool = True


@dataclass(frozen=True)
class InputFormat:
    """The shape of one example, and the meaning of its values.

    Attributes:
        values: `bytes` and `deep` are pixels in [0, 1], from 8 bits or from more. `table` has a
            value for each of `inputs`, with NaN for a missing number. `raw` is taken as it comes.
        columns: All of a table's, with the ID that `predict` keeps as the first of its kind.
        decimal: The mark of training's table, if it showed one.
        span: Of the values, unless they are a table's or those of ordinary 8-bit pictures.
        label_type: What the classes' names stand for.
        header: Whether a table's first row names its columns.
        signal: If the values are the steps of a signal or a spectrum.
    """

    shape: tuple[int, ...]
    values: Literal["bytes", "deep", "table", "raw"]
    columns: list[Column] = field(default_factory=list)
    decimal: Mark | None = None
    array: ArrayLayout | None = None
    span: Span | None = None
    label_type: LabelType = "text"
    header: bool = True
    signal: Signal | None = None

    @property
    def are_pixels(self) -> bool:
        return self.values in ("bytes", "deep")

    @property
    def are_photos(self) -> bool:
        """Grey or colour images of 8 bits."""
        return self.values == "bytes" and len(self.shape) == 3 and self.shape[0] in (1, 3)

    @property
    def is_long_array(self) -> bool:
        return self.array is not None and is_long(self.shape)

    @property
    def may_be_turned(self) -> bool:
        """A long array of plain numbers may hold several sensors, which a turn would blend."""
        is_picture = self.are_pixels or not self.is_long_array
        return len(self.shape) == 3 and is_picture and self.signal is None

    @cached_property
    def inputs(self) -> list[Column]:
        return [column for column in self.columns if column.role in ("number", "category", "date")]

    @property
    def id(self) -> str | None:
        return next((column.name for column in self.columns if column.role == "ID"), None)

    def __deepcopy__(self, _: object) -> "InputFormat":
        return self  # It never changes, and a wide table's takes long to copy.

    def describe(self) -> dict[str, Any]:
        return {
            "shape": list(self.shape),
            "values": self.values,
            "columns": [column.describe() for column in self.columns],
            "decimal": self.decimal,
            "array": self.array and vars(self.array) | {"shape": list(self.array.shape)},
            "span": self.span and dict(vars(self.span)),
            "label_type": self.label_type,
            **({} if self.header else {"header": False}),
            **({"signal": dict(vars(self.signal))} if self.signal else {}),
        }

    @classmethod
    def rebuild(cls, description: dict[str, Any]) -> "InputFormat":
        """What it doesn't hold keeps its default."""
        array = description.get("array")
        return cls(
            tuple(description["shape"]),
            description["values"],
            [Column(**column | {"span": _span_in(column)}) for column in description["columns"]],
            description.get("decimal"),
            ArrayLayout(**array | {"shape": tuple(array["shape"])}) if array else None,
            _span_in(description),
            description.get("label_type", "text"),
            description.get("header", True),
            Signal(**description["signal"]) if "signal" in description else None,
        )


def _span_in(description: dict[str, Any]) -> Span | None:
    return Span(**description["span"]) if description.get("span") else None
