"""One image file, as pixels of a working size."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from lit_pretrain.errors import DataError
from lit_pretrain.layers.input_format import InputFormat

# Pillow knows more, but some of those start other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
MOST_PIXELS = 80_000_000
QUARTER_TURNS = (5, 6, 7, 8)
# 65,535 / 255: what a byte is multiplied by to fill 16 bits.
BYTE_IN_16_BITS = 257


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The image, of which only the header has been read. Any fault in reading on names the file."""
    too_large = DataError(f"{path} has over {MOST_PIXELS // 10**6} million pixels. Shrink it.")
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise too_large
            if image.format in ("TIFF", "GIF") and getattr(image, "is_animated", False):
                raise DataError(f"{path} holds several images. Save each in a file of its own.")
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise DataError(f"{path} can't be read as an image: {error}. Mend or remove it.") from None


@contextmanager
def quietly() -> Iterator[None]:
    """Pillow warns of sizes that `opened` refuses, and of metadata that isn't used."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


def upright_size(path: Path) -> tuple[int, int]:
    with opened(path) as image:
        size = image.height, image.width
        # Pillow has already turned a TIFF's size.
        turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        return size[::-1] if turned and image.format != "TIFF" else size


def has_colour(path: Path) -> bool:
    with opened(path) as image:
        if Image.getmodebase(image.mode) == "L":
            return False
        return bool(np.ptp(np.asarray(_opaque(image)), axis=2).any())


def is_deep(path: Path) -> bool:
    """Whether 8 bits would lose some of its shades."""
    with opened(path) as image:
        return _has_wide_values(image) and not _fits_bytes(_shades(image))


def pixels(path: Path, wanted: InputFormat) -> Tensor:
    """(channels, height, width): upright, on white, and stretched to the working size."""
    channels, height, width = wanted.shape
    with opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if _has_wide_values(image):
            shades = _shades(image)
            if wanted.values == "deep" and not _fits_bytes(shades):
                grey = Image.fromarray(shades).resize((width, height), Image.Resampling.BILINEAR)
                return torch.from_numpy(np.array(grey)).expand(channels, -1, -1)
            image = Image.fromarray((shades * 255).round().astype(np.uint8))
        image = _opaque(image) if image.has_transparency_data else image
        image = image.convert("RGB" if channels == 3 else "L")
        small = np.array(image.resize((width, height), Image.Resampling.BILINEAR))
    values = torch.from_numpy(np.atleast_3d(small)).permute(2, 0, 1)
    return values if wanted.values == "bytes" else values / 255


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _has_wide_values(image: Image.Image) -> bool:
    return image.mode[0] in "IF"  # Pillow's own conversion would clip these to 255.


def _shades(image: Image.Image) -> np.ndarray:
    """In [0, 1]."""
    white = 1 if image.mode == "F" else 65_535
    shades = np.asarray(image).astype(np.float32) / white
    if not 0 <= shades.min() <= shades.max() <= 1:
        raise ValueError(f"its values aren't all from 0 to {white:,}")
    return shades


def _fits_bytes(shades: np.ndarray) -> bool:
    return not ((shades * 65_535).round() % BYTE_IN_16_BITS).any()
