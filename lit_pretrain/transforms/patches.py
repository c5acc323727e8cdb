"""Random patches of a batch of maps, for a convolutional layer to pretrain on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.noise import Noise


@dataclass(frozen=True)
class Patches:
    """Squares cut from random places. With them, a step's cost doesn't grow with the image.

    A patch of the kernel's size has one position, so every filter must explain it without help
    from its neighbours.

    Args:
        size: Their height and width.
        count: How many to take of each example.
    """

    size: int
    count: int = 1

    def __post_init__(self) -> None:
        require(min(self.size, self.count) >= 1, "The patches' size and count must be 1 or more.")

    def __call__(self, maps: Tensor, noise: Noise) -> Tensor:
        """(batch, channels, height, width) → (batch × count, channels, size, size)."""
        windows = maps.unfold(2, self.size, 1).unfold(3, self.size, 1)
        draws = noise.uniform(maps.new_empty(2, len(maps) * self.count, dtype=torch.float32))
        rows, columns = ((draws[axis] * windows.shape[2 + axis]).long() for axis in (0, 1))
        examples = torch.arange(len(rows), device=maps.device) // self.count
        return windows[examples, :, rows, columns]
