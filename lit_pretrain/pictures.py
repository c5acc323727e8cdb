"""Examples, filters and reconstructions as pictures: (3, height, width) in [0, 1]."""

import io
import math

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.layers import Layer
from lit_pretrain.layers.input_format import InputFormat

MOST_TILES = 64
PICTURE_WIDTH = 640
PLOT, SMALL_PLOT = (240, 120), (76, 48)
PAPER, LINE_COLOURS = "#f5f6f8", ("#0072b2", "#d55e00", "#009e73", "#cc79a7")


@torch.no_grad()
def filters(layer: Layer) -> Tensor | None:
    """A layer's first filters, with zero as grey. None unless its input is an image."""
    if (images := layer.filter_images()) is None:
        return None
    tiles = images[:MOST_TILES].cpu().float()
    if tiles.shape[2] == 1 < tiles.shape[3]:
        return grid(plots(tiles[:, :, 0], SMALL_PLOT), columns=8)
    if tiles.shape[1] not in (1, 3):
        # One row for each filter, and one column for each input channel.
        tiles = tiles[:12, :12]
        return grid(_centred(tiles).flatten(0, 1).unsqueeze(1), columns=tiles.shape[1])
    return grid(_centred(tiles), columns=math.ceil(math.sqrt(2 * len(tiles))))


@torch.no_grad()
def reconstructions(inputs: Tensor, rebuilt: Tensor) -> Tensor:
    """A row of images over a row of what a layer makes of them."""
    tiles = torch.cat([inputs, rebuilt]).cpu().float()
    if tiles.shape[2] == 1 < tiles.shape[3]:
        return grid(plots(tiles[:, :, 0]), columns=len(inputs))
    if tiles.shape[1] not in (1, 3):
        tiles = tiles.mean(1, keepdim=True)
    low, high = tiles[: len(inputs)].aminmax()
    return grid((tiles - low) / (high - low + 1e-12), columns=len(inputs))


def of_examples(inputs: Tensor, wanted: InputFormat) -> Tensor | None:
    """A tile for each raw example, or None if they are neither images nor signals."""
    if wanted.signal:
        return plots(wanted.signal.of(inputs))
    if inputs.ndim != 4:
        return None
    return inputs if wanted.are_photos else stretched(inputs)


def plots(signals: Tensor, size: tuple[int, int] = PLOT) -> Tensor:
    """(count, channels, steps) as tiles with a line on its own scale for the first channels."""
    (width, height), tiles = size, []
    for signal in signals[:, : len(LINE_COLOURS)].cpu().double().numpy():
        tile = Image.new("RGB", (2 * width, 2 * height), PAPER)  # Halving it smooths the lines.
        for values, colour in zip(signal, LINE_COLOURS, strict=False):
            steps = np.flatnonzero(np.isfinite(values))
            if len(steps) > 1:
                known = values[steps]
                heights = (known.max() - known) / (np.ptp(known) or 1.0)
                points = np.stack([steps / (len(values) - 1), 0.05 + 0.9 * heights], 1) * tile.size
                ImageDraw.Draw(tile).line(points.flatten().tolist(), colour, width=2)
        tiles.append(torch.from_numpy(np.array(tile.reduce(2))).permute(2, 0, 1) / 255)
    return torch.stack(tiles) if tiles else torch.empty(0, 3, height, width)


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
    if images.shape[-3] not in (1, 3):  # Each band has an equal say, whatever its units.
        spreads = images.movedim(-3, 0).flatten(1).std(1).clamp(min=1e-12)
        images = (images / spreads.view(-1, 1, 1)).mean(-3, keepdim=True)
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
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _centred(tiles: Tensor) -> Tensor:
    return 0.5 + tiles / (2 * tiles.abs().amax((1, 2, 3), keepdim=True) + 1e-12)
