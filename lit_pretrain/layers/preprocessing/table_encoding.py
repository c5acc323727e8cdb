import math
from collections.abc import Iterable

import torch
from torch import Tensor

from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.part import Shape
from lit_pretrain.layers.preprocessing.steps import Preprocessing

# One mistyped value must not outweigh its row's other columns.
MOST_DEVIATIONS = 8.0
FAR = torch.finfo(torch.float32).max


class TableEncoding(Preprocessing):
    """Standardises a table's numbers, marks those that are missing, and one-hot encodes categories.

    A missing number becomes its column's mean. A category that fitting never saw becomes zeros.
    A date is a number too, which stays within the dates that fitting saw, and also gives a sine and
    a cosine for each of its cycles. A network that trains on a table gets this step by itself.

    Args:
        categories: How many each column has. A number has 0.
        gaps: Whether each column gets a mark for missing numbers.
        cycles: For each date, its column's place followed by its periods in days.
        channels: If the columns are a signal, the number of its channels. A channel's steps then
            share their mean and deviation, and none is cut off.
    """

    numbers: Tensor
    marked: Tensor
    slot_column: Tensor
    slot_code: Tensor
    seen: Tensor
    mean: Tensor
    deviation: Tensor
    earliest: Tensor
    latest: Tensor

    def __init__(
        self,
        categories: list[int],
        gaps: list[bool],
        cycles: list[list[float]] | None = None,
        channels: int | None = None,
    ) -> None:
        super().__init__()
        self.categories, self.gaps, self.channels = categories, gaps, channels
        self.dates = [int(place) for place, *_ in cycles or ()]
        self.cycles = [
            (int(place), period) for place, *periods in cycles or () for period in periods
        ]

    @classmethod
    def of(cls, table: InputFormat) -> "TableEncoding":
        columns = table.inputs
        return cls(
            [len(column.categories) for column in columns],
            [column.has_gaps for column in columns],
            [[place, *own.cycles] for place, own in enumerate(columns) if own.role == "date"],
            table.signal.channels if table.signal else None,
        )

    @property
    def output_shape(self) -> Shape:
        return (len(self.numbers) + len(self.marked) + len(self.seen) + 2 * len(self.cycles),)

    def build(self, shape: Shape) -> None:
        super().build(shape)
        counts = torch.tensor(self.categories)
        self.register_buffer("numbers", (counts == 0).nonzero().flatten())
        self.register_buffer("marked", torch.tensor(self.gaps).nonzero().flatten())
        self.register_buffer("slot_column", torch.repeat_interleave(counts))
        self.register_buffer("slot_code", _codes(counts))
        self.register_buffer("seen", torch.ones_like(self.slot_code))
        self.register_buffer("mean", torch.zeros(len(self.numbers)))
        self.register_buffer("deviation", torch.ones(len(self.numbers)))
        if self.dates:
            self.register_buffer("earliest", torch.full(shape, -FAR))
            self.register_buffer("latest", torch.full(shape, FAR))

    def fit(self, batches: Iterable[Tensor]) -> None:
        count, mean, squares = torch.zeros(3, len(self.numbers), dtype=torch.float64)
        self.seen.zero_()
        if self.dates:
            self.earliest[self.dates], self.latest[self.dates] = FAR, -FAR
        for batch in batches:
            if self.dates:  # The other columns' bounds are as wide as they can be.
                self.earliest.copy_(self.earliest.minimum(batch.nan_to_num(FAR).amin(0)))
                self.latest.copy_(self.latest.maximum(batch.nan_to_num(-FAR).amax(0)))
            self.seen.copy_(self.seen.maximum(self._one_hot(batch).amax(0)))
            # Welford's update, a batch at a time, and over the values that are there.
            values = batch[:, self.numbers].cpu().double()
            count, before = count + values.isfinite().sum(0), values - mean
            mean = mean + before.nansum(0) / count.clamp(min=1)
            squares = squares + (before * (values - mean)).nansum(0)
        if self.channels:
            count, mean, squares = _by_channel(self.channels, count, mean, squares)
        deviation = (squares / count.clamp(min=1)).sqrt()
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.where(deviation > 0, 1.0))

    def forward(self, inputs: Tensor) -> Tensor:
        parts = []
        if self.numbers.numel():
            known = inputs.clamp(self.earliest, self.latest) if self.dates else inputs
            scaled = (known.index_select(1, self.numbers) - self.mean) / self.deviation
            scaled = scaled.masked_fill(inputs.index_select(1, self.numbers).isnan(), 0)
            parts.append(
                scaled if self.channels else scaled.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
            )
        if self.marked.numel():
            parts.append(inputs.index_select(1, self.marked).isnan().to(inputs.dtype))
        if self.seen.numel():
            parts.append(self._one_hot(inputs) * self.seen)
        for place, period in self.cycles:
            turns = inputs[:, place : place + 1] / period
            angles = 2 * math.pi * (turns - turns.floor())
            parts += [own.masked_fill(turns.isnan(), 0) for own in (angles.sin(), angles.cos())]
        return torch.cat(parts, 1)

    def _one_hot(self, inputs: Tensor) -> Tensor:
        return (inputs.index_select(1, self.slot_column) == self.slot_code).to(inputs.dtype)


def _by_channel(channels: int, *by_step: Tensor) -> tuple[Tensor, ...]:
    """Each step's count, mean and sum of squares, as those of its whole channel."""
    counts, means, squares = (own.view(channels, -1) for own in by_step)
    count = counts.sum(1, keepdim=True)
    mean = (counts * means).sum(1, keepdim=True) / count.clamp(min=1)
    square = (squares + counts * (means - mean).square()).sum(1, keepdim=True)
    return tuple(own.expand_as(counts).flatten() for own in (count, mean, square))


def _codes(counts: Tensor) -> Tensor:
    """0 up to each count, one after another."""
    starts = (counts.cumsum(0) - counts).repeat_interleave(counts)
    return (torch.arange(len(starts)) - starts).float()
