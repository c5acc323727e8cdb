"""Preprocessing of an image by the patch around each pixel, which suits any size of image."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers.convolution import Geometry, form_for
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.layers.preprocessing.steps import Preprocessing, moments, whitening_matrix


class _ByPatch(Preprocessing):
    def __init__(self, size: int, epsilon: float) -> None:
        super().__init__()
        name = type(self).__name__
        require(size >= 1 and size % 2, f"{name}'s size must be odd, so that a patch has a centre.")
        require(epsilon > 0, f"{name}'s epsilon must be above 0.")
        self.size, self.epsilon = size, epsilon

    def build(self, shape: Shape) -> None:
        super().build(shape)
        require(
            len(shape) == 3 and min(shape[1:]) >= self.size,
            f"{type(self).__name__} needs images of {self.size}×{self.size} or more, but the input "
            f"is {format_shape(shape)}.",
        )

    def _padded(self, images: Tensor) -> Tensor:
        """Zeros would draw an edge around every image."""
        return F.pad(images, [self.size // 2] * 4, mode="replicate")


class PatchContrastNormalisation(_ByPatch):
    """Takes each pixel's patch's mean from it, and divides it by that patch's deviation.

    Args:
        size: The height and width of a patch. Its mean and deviation are over all channels.
        epsilon: Added to the variance, so that a flat patch isn't turned into noise.
    """

    def __init__(self, size: int = 7, epsilon: float = 1e-3) -> None:
        super().__init__(size, epsilon)

    def forward(self, inputs: Tensor) -> Tensor:
        powers = torch.stack([inputs.mean(1), inputs.square().mean(1)], 1)
        columns = F.avg_pool2d(self._padded(powers), (self.size, 1), stride=1)
        mean, square = F.avg_pool2d(columns, (1, self.size), stride=1).split(1, 1)
        return inputs.sub(mean).mul(((square - mean.square()).clamp(min=0) + self.epsilon).rsqrt())


class PatchWhitening(_ByPatch):
    """Gives each pixel the value that it has at the centre of its ZCA-whitened patch.

    Args:
        size: The height and width of a patch.
        epsilon: Added to each eigenvalue of the covariance, so that noise isn't amplified.
    """

    filters: Tensor
    offset: Tensor

    def __init__(self, size: int = 5, epsilon: float = 1e-3) -> None:
        super().__init__(size, epsilon)

    def build(self, shape: Shape) -> None:
        super().build(shape)
        channels, padded = shape[0], (shape[1] + self.size - 1, shape[2] + self.size - 1)
        kernel = self.size, self.size
        self.geometry = Geometry(channels, channels, padded, kernel, (1, 1), (0, 0))
        self.register_buffer("filters", torch.zeros(channels, channels, *kernel))
        self.register_buffer("offset", torch.zeros(channels, 1, 1))

    def fit(self, batches: Iterable[Tensor]) -> None:
        tiles = (F.unfold(batch, self.size, stride=self.size).mT.flatten(0, 1) for batch in batches)
        mean, covariance = moments(tiles, full=True)
        area = self.size**2
        centres = whitening_matrix(covariance, self.epsilon)[area // 2 :: area]
        self.filters.copy_(centres.reshape(self.filters.shape))
        self.offset.copy_((centres @ mean).view_as(self.offset))

    def forward(self, inputs: Tensor) -> Tensor:
        whitened = form_for(self.geometry, inputs).up(self._padded(inputs), self.filters)
        return (whitened - self.offset).contiguous()
