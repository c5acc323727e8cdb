"""What every form of a convolution is given, and what it supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

Pair = tuple[int, int]


@dataclass(frozen=True)
class Geometry:
    """The sizes of a convolution. Each pair is a height and a width.

    Attributes:
        size: Of the input.
        zeros: The padding of both sides together. An odd one goes after the input.
    """

    channels: int
    filters: int
    size: Pair
    kernel: Pair
    stride: Pair
    zeros: Pair

    @property
    def margin(self) -> Pair:
        """The padding before the input."""
        return self.zeros[0] // 2, self.zeros[1] // 2

    @property
    def padded(self) -> Pair:
        return self.size[0] + self.zeros[0], self.size[1] + self.zeros[1]

    @property
    def maps(self) -> Pair:
        """The size of the output."""
        return windows(self.padded, self.kernel, self.stride)


@dataclass(frozen=True)
class Form(ABC):
    """The three derivatives of hᵀWv. Shapes are torch's, and any layout in memory is accepted."""

    geometry: Geometry

    @abstractmethod
    def up(self, inputs: Tensor, weight: Tensor) -> Tensor:
        """Wv."""

    @abstractmethod
    def down(self, outputs: Tensor, weight: Tensor) -> Tensor:
        """Wᵀh."""

    @abstractmethod
    def correlate(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        """The derivative by W, summed over the batch."""


def windows(size: Pair, window: Pair, stride: Pair) -> Pair:
    """How many fit along each axis."""
    return (size[0] - window[0]) // stride[0] + 1, (size[1] - window[1]) // stride[1] + 1
