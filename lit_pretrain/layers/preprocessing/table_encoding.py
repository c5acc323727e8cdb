from collections.abc import Iterable

import torch
from torch import Tensor

from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.part import Shape
from lit_pretrain.layers.preprocessing.steps import Preprocessing

# One mistyped value must not outweigh its row's other columns.
MOST_DEVIATIONS = 8.0


class TableEncoding(Preprocessing):
    """Standardises a table's numbers, marks those that are missing, and one-hot encodes categories.

    A missing number becomes its column's mean. A category that fitting never saw becomes zeros.
    A network that trains on a table gets this step by itself.

    Args:
        categories: How many each column has. A number has 0.
        gaps: Whether each column gets a mark for missing numbers.
    """

    numbers: Tensor
    marked: Tensor
    slot_column: Tensor
    slot_code: Tensor
    seen: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, categories: list[int], gaps: list[bool]) -> None:
        super().__init__()
        self.categories, self.gaps = categories, gaps

    @classmethod
    def of(cls, table: InputFormat) -> "TableEncoding":
        return cls([len(c.categories) for c in table.inputs], [c.has_gaps for c in table.inputs])

    @property
    def output_shape(self) -> Shape:
        return (len(self.numbers) + len(self.marked) + len(self.seen),)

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

    def fit(self, batches: Iterable[Tensor]) -> None:
        count, mean, squares = torch.zeros(3, len(self.numbers), dtype=torch.float64)
        self.seen.zero_()
        for batch in batches:
            self.seen.copy_(self.seen.maximum(self._one_hot(batch).amax(0)))
            # Welford's update, a batch at a time, and over the values that are there.
            values = batch[:, self.numbers].cpu().double()
            count, before = count + values.isfinite().sum(0), values - mean
            mean = mean + before.nansum(0) / count.clamp(min=1)
            squares = squares + (before * (values - mean)).nansum(0)
        deviation = (squares / count.clamp(min=1)).sqrt()
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.where(deviation > 0, 1.0))

    def forward(self, inputs: Tensor) -> Tensor:
        parts = []
        if self.numbers.numel():
            scaled = (inputs.index_select(1, self.numbers) - self.mean) / self.deviation
            parts.append(
                scaled.masked_fill(scaled.isnan(), 0).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
            )
        if self.marked.numel():
            parts.append(inputs.index_select(1, self.marked).isnan().to(inputs.dtype))
        if self.seen.numel():
            parts.append(self._one_hot(inputs) * self.seen)
        return torch.cat(parts, 1)

    def _one_hot(self, inputs: Tensor) -> Tensor:
        return (inputs.index_select(1, self.slot_column) == self.slot_code).to(inputs.dtype)


def _codes(counts: Tensor) -> Tensor:
    """0 up to each count, one after another."""
    starts = (counts.cumsum(0) - counts).repeat_interleave(counts)
    return (torch.arange(len(starts)) - starts).float()
