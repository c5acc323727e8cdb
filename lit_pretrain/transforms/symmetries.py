from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise
from lit_pretrain.transforms.transform import Transform

View = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Symmetries(Transform):
    """Mirrors and turns images at random, for data in which that changes no label.

    Args:
        flips: Whether to mirror from left to right.
        turns: Whether to turn by right angles. An oblong image is only turned upside down.
    """

    flips: bool = False
    turns: bool = False
    takes_replicas: ClassVar[bool] = True

    def check(self, shape: Shape) -> None:
        require(len(shape) == 3, "Flips and turns need images, but the data is flat.")

    def views(self, shape: Shape) -> list[View]:
        """The changes that, alone and together, make up all the allowed ones."""
        turns = [_half_turn, *[_quarter_turn] * (shape[-1] == shape[-2])]
        return [*[_flip] * self.flips, *turns * self.turns]

    def __call__(self, images: Tensor, noise: Noise) -> Tensor:
        for view in self.views(tuple(images.shape)):
            is_changed = noise.uniform(images.new_empty(images.shape[:-3])) < 0.5
            images = view(images).where(is_changed[..., None, None, None], images)
        return images


def _flip(images: Tensor) -> Tensor:
    return images.flip(-1)


def _half_turn(images: Tensor) -> Tensor:
    return images.flip(-2, -1)


def _quarter_turn(images: Tensor) -> Tensor:
    return images.rot90(1, (-2, -1))
