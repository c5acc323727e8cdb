"""What a network's raw input stands for, so that new files are prepared as training's were."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Role = Literal["number", "category", "label", "group", "ID", "text", "constant", "ignored"]


@dataclass(frozen=True)
class Column:
    """A table's column.

    Attributes:
        categories: A category's code is its place here. Any other value, or none, is −1.
        has_gaps: Whether a number is sometimes missing, which then becomes a feature of its own.
        repeats: Whether an ID is shared by several rows.
    """

    name: str
    role: Role
    categories: list[str] = field(default_factory=list)
    has_gaps: bool = False
    repeats: bool = False


@dataclass(frozen=True)
class InputFormat:
    """The shape of one example, and the meaning of its values.

    Attributes:
        values: `bytes` and `deep` are pixels in [0, 1], from 8 bits or from more. `table` has a
            value for each of `inputs`, with NaN for a missing number. `raw` is taken as it comes.
        columns: All of a table's, with the ID that `predict` keeps as the first of its kind.
    """

    shape: tuple[int, ...]
    values: Literal["bytes", "deep", "table", "raw"]
    columns: list[Column] = field(default_factory=list)

    @property
    def are_pixels(self) -> bool:
        return self.values in ("bytes", "deep")

    @property
    def inputs(self) -> list[Column]:
        return [column for column in self.columns if column.role in ("number", "category")]

    @property
    def id(self) -> str | None:
        return next((column.name for column in self.columns if column.role == "ID"), None)

    def describe(self) -> dict[str, Any]:
        return asdict(self) | {"shape": list(self.shape)}

    @classmethod
    def rebuild(cls, description: dict[str, Any]) -> "InputFormat":
        columns = [Column(**column) for column in description["columns"]]
        return cls(tuple(description["shape"]), description["values"], columns)
