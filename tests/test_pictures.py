import io

import pytest
import torch
from PIL import Image

from lit_pretrain import pictures
from lit_pretrain.layers import Convolutional, Dense
from lit_pretrain.rules import ContrastiveDivergence


def test_a_grid_is_filled_by_rows_on_white():
    tiles = torch.tensor([0.0, 0.25, 0.5]).view(3, 1, 1, 1).expand(-1, -1, 4, 4)
    picture = pictures.grid(tiles, columns=2)
    quarter = picture.shape[1] // 4
    assert picture[0, quarter :: 2 * quarter, quarter :: 2 * quarter].tolist() == [
        [0, 0.25],
        [0.5, 1],
    ]


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("pattern", [Dense(4), Convolutional(4, (3, 2), pool=2)])
def test_any_channel_count_is_drawn_and_zero_is_grey(pattern, channels):
    layer = pattern.fresh()
    layer.build((channels, 7, 9))
    assert pictures.filters(layer).unique().tolist() == [0.5, 1]
    inputs = torch.rand(3, channels, 7, 9)
    picture = pictures.reconstructions(
        inputs, ContrastiveDivergence().reconstructions(layer, inputs)
    )
    image = Image.open(io.BytesIO(pictures.png(picture)))
    assert (len(image.getbands()), image.height, image.width) == picture.shape
