"""Random distortions, drawn for each image and applied on its device."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise
from lit_pretrain.transforms.transform import Transform

MESH = 4  # Points along each side of a warp.


@dataclass(frozen=True)
class Augmentation(Transform):
    """Turns, scales, shears, shifts, warps, mirrors, recolours and partly hides images.

    Each amount is drawn uniformly between minus and plus its setting.

    Args:
        rotation: In degrees.
        scale: The change of size, as a fraction.
        shear: In degrees.
        shift: Along each axis, as a fraction of the image.
        flip: Whether to mirror half of the images from left to right.
        colour: The change of brightness, of contrast and of saturation, each as a fraction.
        warp: How far each point of a coarse, smooth mesh moves, as a fraction of the image.
        cutout: The side of a square that takes the image's mean colour, as a fraction of the image.
    """

    rotation: float = 0.0
    scale: float = 0.0
    shear: float = 0.0
    shift: float = 0.0
    flip: bool = False
    colour: float = 0.0
    warp: float = 0.0
    cutout: float = 0.0
    takes_replicas: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(0 <= self.scale < 1, "Augmentation's scale is a fraction: 0.1 means 0.9 to 1.1.")
        require(0 <= self.shift < 1, "Augmentation's shift is a fraction of the image, below 1.")
        require(0 <= self.shear < 90, "Augmentation's shear is an angle below 90 degrees.")
        require(0 <= self.colour < 1, "Augmentation's colour is a fraction: 0.2 means 0.8 to 1.2.")
        require(0 <= self.warp < 1, "Augmentation's warp is a fraction of the image, below 1.")
        require(0 <= self.cutout < 1, "Augmentation's cutout is a fraction of the image, below 1.")

    def check(self, shape: Shape) -> None:
        require(
            len(shape) == 3,
            "Augmentation needs images, but the data is flat. Set model.augmentation to null.",
        )

    def __call__(self, images: Tensor, noise: Noise) -> Tensor:
        """(..., channels, height, width) → the same."""
        draws = 2 * noise.uniform(images.new_empty(*images.shape[:-3], 6)) - 1
        flat = images.flatten(0, -4)
        with torch.autocast(images.device.type, enabled=False):
            matrices = self._matrices(draws.view(-1, 6), images.shape[-2] / images.shape[-1])
            grid = F.affine_grid(matrices, list(flat.shape), align_corners=False)
            distorted = _sample(flat, grid + self._bends(images, noise) if self.warp else grid)
        distorted = distorted.view(images.shape)
        distorted = self._recoloured(distorted, noise) if self.colour else distorted
        return self._cut_out(distorted, noise) if self.cutout else distorted

    def _bends(self, images: Tensor, noise: Noise) -> Tensor:
        """What to add to each position that is sampled: (images, height, width, 2)."""
        mesh = 2 * noise.uniform(images.new_empty(*images.shape[:-3], 2 * MESH**2)) - 1
        down, across = (
            F.interpolate(torch.eye(MESH).to(mesh)[None], side, mode="linear", align_corners=True)
            for side in images.shape[-2:]
        )
        return (down[0].T @ (2 * self.warp * mesh.view(-1, 2, MESH, MESH)) @ across[0]).movedim(
            1, -1
        )

    def _cut_out(self, images: Tensor, noise: Noise) -> Tensor:
        centres = noise.uniform(images.new_empty(*images.shape[:-3], 2))[..., None].unbind(-2)
        rows, columns = (
            ((torch.arange(side).to(centre) + 0.5) / side - centre).abs() < self.cutout / 2
            for side, centre in zip(images.shape[-2:], centres, strict=True)
        )
        is_hidden = rows[..., None, :, None] & columns[..., None, None, :]
        return images.mean((-2, -1), keepdim=True).where(is_hidden, images)

    def _recoloured(self, images: Tensor, noise: Noise) -> Tensor:
        draws = noise.uniform(images.new_empty(*images.shape[:-3], 3))[..., None, None]
        brightness, contrast, saturation = (1 + self.colour * (2 * draws - 1)).split(1, -3)
        grey = images.mean(-3, keepdim=True)
        level = grey.mean((-2, -1), keepdim=True)
        return level.lerp(grey.lerp(images, saturation), contrast).mul_(brightness)

    def _matrices(self, draws: Tensor, aspect: float) -> Tensor:
        """From output to input positions, where both axes run from −1 to 1: (images, 2, 3)."""
        turn, zoom, slant, right, down, mirror = draws.unbind(1)
        angle, size = math.radians(self.rotation) * turn, 1 + self.scale * zoom
        cos, sin = angle.cos() / size, angle.sin() / size
        tan = (math.radians(self.shear) * slant).tan()
        side = 1 - 2 * ((mirror < 0) & self.flip)
        entries = [
            cos * side,
            (cos * tan - sin) * aspect,
            2 * self.shift * right,
            sin * side / aspect,
            sin * tan + cos,
            2 * self.shift * down,
        ]
        return torch.stack(entries, dim=1).view(-1, 2, 3)


def _sample(images: Tensor, grid: Tensor) -> Tensor:
    """A position outside an image takes the value of the nearest pixel."""
    if not images.is_mps:
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    # Before torch 2.13, Apple's GPUs have no such padding. No position may need it, then.
    reaches = (1 - 1 / side for side in (images.shape[-1], images.shape[-2]))
    inside = [
        axis.clamp(-reach, reach) for axis, reach in zip(grid.unbind(-1), reaches, strict=True)
    ]
    return F.grid_sample(images, torch.stack(inside, -1), align_corners=False)
