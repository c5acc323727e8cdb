"""One image file as its tags describe it: upright, on white, and with all its depth and bands."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import limits
from lit_pretrain.inputs.pixels import Pixels, from_image, on_white

# Pillow knows more, but some of those start other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PLAIN_SAMPLES = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
WHITE_IN_16_BITS = 65_535


@dataclass(frozen=True)
class Picture:
    """A decoded file.

    Attributes:
        has_white: Whether its type says what white is. If not, its values are as they were stored.
    """

    values: Pixels
    has_white: bool = True

    @property
    def bounds(self) -> tuple[float, float]:
        white = 255 if self.values.dtype == np.uint8 else 1
        return float(self.values.min()) / white, float(self.values.max()) / white


def decode(path: Path) -> Picture:
    try:
        with path.open("rb") as file:
            is_tiff = file.read(4) in TIFF_STARTS
            file.seek(0)
            picture = _from_tiff(path, file) if is_tiff else _through_pillow(path, file)
    except DataError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise limits.too_large_an_image(path) from None
    except Exception as error:  # Damaged bytes can raise nearly anything in a decoder.
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise DataError(
            f"{path} can't be read as an image: {cause}. Mend it, or skip it with --exclude."
        ) from None
    if not picture.has_white and not np.isfinite(picture.values).all():
        raise DataError(f"{path} has NaN or an infinity. Fill it in, or skip it with --exclude.")
    return picture


@contextmanager
def quietly() -> Iterator[None]:
    """The libraries warn of sizes that `decode` refuses, and of metadata that isn't used."""
    logger = logging.getLogger("tifffile")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        logger.disabled = was_disabled


def from_pillow(image: Image.Image) -> Picture:
    if image.mode == "F":
        picture = Picture(from_image(image), has_white=False)
    elif image.mode[0] == "I":  # Pillow's own conversion would clip these to 255.
        picture = Picture(from_image(image).astype(np.float32) / WHITE_IN_16_BITS)
    else:
        opaque = image
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            opaque = Image.alpha_composite(white, image.convert("RGBA"))
        is_grey = Image.getmodebase(image.mode) == "L" and image.mode[0] != "P"
        picture = Picture(from_image(opaque.convert("L" if is_grey else "RGB")))
    # Pillow turns a TIFF as it loads it, and then drops the tag.
    return Picture(_upright(picture.values, _orientation(image)), picture.has_white)


def _through_pillow(path: Path, file: BinaryIO) -> Picture:
    with Image.open(file, formats=FORMATS) as image:
        limits.check_image(path, image.height, image.width, 1)
        # A camera's second picture is a preview, and a TIFF's pages have been counted.
        if image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False):
            raise _several(path, getattr(image, "n_frames", 2))
        shades = _deep_colour(image, file)
        if shades is None:
            return from_pillow(image)
        shades = on_white(shades) if shades.shape[2] in (2, 4) else shades
        return Picture(_upright(shades, _orientation(image)))


def _deep_colour(image: Any, file: BinaryIO) -> Pixels | None:
    """The shades of a PNG or PPM of several channels, of which Pillow would keep only 8 bits."""
    if len(image.getbands()) == 1 or image.format not in ("PNG", "PPM"):
        return None
    codec, _, offset, settings = image.tile[0]
    if image.format == "PNG" and ";16" in settings:
        from imagecodecs import png_decode

        file.seek(0)
        return np.asarray(png_decode(file.read()), np.float32) / WHITE_IN_16_BITS
    if codec == "ppm" and settings[1] > 255:
        file.seek(offset)
        samples = np.frombuffer(file.read(), ">u2", 3 * image.height * image.width)
        return np.asarray(samples.reshape(image.height, -1, 3) / np.float32(settings[1]))
    return None


def _from_tiff(path: Path, file: BinaryIO) -> Picture:
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        limits.check_image(path, page.imagelength, page.imagewidth, page.samplesperpixel)
        pages = page.imagedepth * sum(
            not getattr(other, "is_reduced", False) for other in tiff.pages
        )
        if pages > 1:
            raise _several(path, pages)
        opacity = next(iter(page.extrasamples[-1:]), EXTRASAMPLE.UNSPECIFIED)
        is_usual = page.bitspersample == 8 and page.samplesperpixel in (2, 4)
        if page.photometric not in PLAIN_SAMPLES or (opacity and is_usual):
            file.seek(0)
            return _through_pillow(path, file)
        values = np.atleast_3d(page.asarray(maxworkers=1))
        values = np.moveaxis(values, 0, 2) if page.axes == "SYX" else values
        values = _upright(values, page.tags.valueof(ExifTags.Base.Orientation))
    if values.dtype.kind not in "bu" or page.bitspersample > 16:
        return Picture(values.astype(np.float32), has_white=False)
    if page.bitspersample == 8 and page.photometric != PHOTOMETRIC.MINISWHITE and not opacity:
        return Picture(values)
    shades = values.astype(np.float32) / (2**page.bitspersample - 1)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        shades[..., 0] = 1 - shades[..., 0]
    if opacity == EXTRASAMPLE.ASSOCALPHA:  # Its colours have been multiplied by it already.
        return Picture(shades[..., :-1] + 1 - shades[..., -1:])
    return Picture(on_white(shades) if opacity else shades)


def _orientation(image: Image.Image) -> object:
    return image.getexif().get(ExifTags.Base.Orientation)


def _upright(values: Pixels, orientation: object) -> Pixels:
    """EXIF numbers the eight ways from 1, and the last four lie on their side."""
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[::-1] if orientation in (3, 4, 7, 8) else values
    return values[:, ::-1] if orientation in (2, 3, 6, 7) else values


def _several(path: Path, count: int) -> DataError:
    return DataError(
        f"{path} holds several images: {count:,} pages or frames. Save each in a file of its own "
        "or, if they are the bands of one image, as one TIFF page with so many samples."
    )
