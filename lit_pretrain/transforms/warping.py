from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.noise import Noise
from lit_pretrain.transforms.transform import Transform


@dataclass(frozen=True)
class Warping(Transform):
    """Moves, stretches and amplifies signals as `AsSignal` lays them out. Their ends are mirrored.

    Args:
        shift: The most that a signal is moved, as a share of its length.
        stretch: The most by which it gets longer or shorter, likewise.
        gain: The most by which each channel gets stronger or weaker, as a share.
    """

    shift: float = 0.1
    stretch: float = 0.0
    gain: float = 0.1
    after_preprocessing: ClassVar[bool] = True

    def __post_init__(self) -> None:
        shares = self.shift, self.stretch, self.gain
        require(0 <= min(shares) <= max(shares) <= 0.5, "Warping's settings are from 0 to 0.5.")

    def check(self, shape: Shape) -> None:
        require(
            len(shape) == 3 and shape[1] == 1 < shape[2],
            f"Warping takes what AsSignal gives, but its input is {format_shape(shape)}.",
        )

    def __call__(self, batch: Tensor, noise: Noise) -> Tensor:
        count, channels, last = len(batch), batch.shape[1], batch.shape[3] - 1
        draws = 2 * noise.uniform(batch.new_empty(count, 2 + channels)) - 1
        centred = torch.arange(last + 1, device=batch.device) - last / 2
        places = centred * (1 + self.stretch * draws[:, :1]) + last * (
            0.5 + self.shift * draws[:, 1:2]
        )
        # The nearest step, since a blend of two would smooth what the model meets unsmoothed.
        places = (last - (last - places.round().abs()).abs()).abs().long()
        moved = batch.gather(3, places[:, None, None].expand_as(batch))
        return moved * (1 + self.gain * draws[:, 2:, None, None]).to(batch.dtype)
