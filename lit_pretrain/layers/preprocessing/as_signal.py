import math
from collections.abc import Callable

from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers.input_format import Signal
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.layers.preprocessing.steps import Preprocessing


class AsSignal(Preprocessing):
    """Lays an example out as (channels, 1, steps), so that a `[1, width]` kernel runs along it.

    Args:
        channels: How many share the example's values.
        channels_last: Whether they take turns. If not, one follows another.
    """

    reversible = True

    def __init__(self, channels: int = 1, channels_last: bool = False) -> None:
        super().__init__()
        require(channels >= 1, f"A signal has 1 channel or more, not {channels}.")
        self.channels, self.channels_last = channels, channels_last

    @property
    def output_shape(self) -> Shape:
        return self.channels, 1, self.signal.steps

    def build(self, shape: Shape) -> None:
        steps, rest = divmod(math.prod(shape), self.channels)
        require(not rest, f"Input of {format_shape(shape)} can't have {self.channels} channels.")
        super().build(shape)
        self.signal = Signal(self.channels, steps, self.channels_last)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.signal.of(inputs).unsqueeze(2)

    def inverse(self) -> Callable[[Tensor], Tensor]:
        return lambda maps: (maps[:, :, 0].mT if self.channels_last else maps).reshape(
            -1, *self.shape
        )

    def log_stretch(self) -> float:
        return 0.0
