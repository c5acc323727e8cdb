"""Filters and reconstructions as pictures: (3, height, width) in [0, 1]."""

import io
import math

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.layers import Layer

MOST_TILES = 64
PICTURE_WIDTH = 640


@torch.no_grad()
def filters(layer: Layer) -> Tensor | None:
    """A layer's first filters, with zero as grey. None unless its input is an image."""
    if (images := layer.filter_images()) is None:
        return None
    tiles = images[:MOST_TILES].cpu().float()
    if tiles.shape[1] not in (1, 3):
        # One row for each filter, and one column for each input channel.
        tiles = tiles[:12, :12]
        return grid(_centred(tiles).flatten(0, 1).unsqueeze(1), columns=tiles.shape[1])
    return grid(_centred(tiles), columns=math.ceil(math.sqrt(2 * len(tiles))))


@torch.no_grad()
def reconstructions(inputs: Tensor, rebuilt: Tensor) -> Tensor:
    """A row of images over a row of what a layer makes of them."""
    tiles = torch.cat([inputs, rebuilt]).cpu().float()
    if tiles.shape[1] not in (1, 3):
        tiles = tiles.mean(1, keepdim=True)
    low, high = tiles[: len(inputs)].aminmax()
    return grid((tiles - low) / (high - low + 1e-12), columns=len(inputs))


def grid(tiles: Tensor, columns: int) -> Tensor:
    """Tiles of (count, 1 or 3, height, width) on white, enlarged without blurring."""
    rows = math.ceil(len(tiles) / columns)
    zoom = max(PICTURE_WIDTH // (columns * tiles.shape[-1]), 1)
    tiles = tiles.clamp(0, 1).expand(-1, 3, -1, -1)
    tiles = tiles.repeat_interleave(zoom, 2).repeat_interleave(zoom, 3)
    tiles = F.pad(tiles, (2, 2, 2, 2, 0, 0, 0, rows * columns - len(tiles)), value=1.0)
    table = tiles.reshape(rows, columns, *tiles.shape[1:])
    return table.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)


def stretched(images: Tensor) -> Tensor:
    """From their darkest value to their brightest, and grey unless they have three channels."""
    images = images if images.shape[-3] == 3 else images.mean(-3, keepdim=True)
    low, high = images.aminmax()
    return (images - low) / (high - low + 1e-12)


def thumbnails(inputs: Tensor, side: int) -> Tensor:
    """Images or maps, averaged down to at most this size. Flat input is left alone."""
    if inputs.ndim != 4:
        return inputs
    return F.adaptive_avg_pool2d(inputs, (min(inputs.shape[2], side), min(inputs.shape[3], side)))


def png(picture: Tensor) -> bytes:
    pixels = (picture * 255).round().byte().permute(1, 2, 0).numpy()
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def _centred(tiles: Tensor) -> Tensor:
    return 0.5 + tiles / (2 * tiles.abs().amax((1, 2, 3), keepdim=True) + 1e-12)
