"""One image at a model's size and in its colours, whether it came from a file or an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lit_pretrain.layers.input_format import InputFormat

Pixels = NDArray[Any]
"""(height, width, channels): bytes, or floats with 1 for white."""

GREY_OR_COLOUR = (1, 3)
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


def fits_bytes(shades: Pixels) -> bool:
    """Whether 8 bits hold all its shades."""
    if shades.dtype == np.uint8:
        return True
    levels = 255 * shades
    return bool(np.abs(levels - levels.round().clip(0, 255)).max() < 1e-3)


def has_colour(image: Pixels) -> bool:
    return image.shape[-1] == 3 and bool((image[..., 1:] != image[..., :1]).any())


def can_become(channels: int, wanted: InputFormat) -> bool:
    own = {channels, wanted.shape[0]}
    return len(own) == 1 or (wanted.are_pixels and own == set(GREY_OR_COLOUR))


def on_white(shades: Pixels) -> Pixels:
    """Floats whose last channel is their opacity."""
    return np.asarray(1 + (shades[..., :-1] - 1) * shades[..., -1:])


def conformed(image: Pixels, wanted: InputFormat) -> Pixels:
    """(channels, height, width), stretched, as bytes if those are the format's values."""
    channels, height, width = wanted.shape
    if wanted.are_pixels and image.dtype != np.uint8:
        image = image.clip(0, 1)
        # So that a picture gives the same values, however deeply it was saved.
        image = as_bytes(image) if wanted.values == "bytes" or fits_bytes(image) else image
    if (image.shape[2], channels) == (3, 1):
        is_bytes = image.dtype == np.uint8
        image = from_image(Image.fromarray(image).convert("L")) if is_bytes else image @ LUMA
    bands = (Image.fromarray(band) for band in np.moveaxis(image, 2, 0))
    small = np.array([band.resize((width, height), Image.Resampling.BILINEAR) for band in bands])
    if wanted.values == "deep" and small.dtype == np.uint8:
        small = small.astype(np.float32) / 255
    return np.broadcast_to(small, wanted.shape)


def as_bytes(shades: Pixels) -> Pixels:
    return (255 * shades).round().astype(np.uint8)


def from_image(image: Image.Image) -> Pixels:
    return np.atleast_3d(np.asarray(image))
