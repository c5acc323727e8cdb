import torch

from lit_pretrain.layers import Standardisation, TableEncoding

NAN = float("nan")


def test_numbers_gaps_and_categories():
    known = torch.tensor([[1e6 + 1, 0, 5], [1e6 + 3, 2, 5], [NAN, 0, 5]])
    step = TableEncoding([0, 3, 0], [True, False, False])
    step.build((3,))
    step.fit(known.split(1))
    asked = torch.tensor([[1e6 + 3, 2, 5], [NAN, 1, NAN], [9e9, -1, 7]])
    assert step.output_shape == (6,)
    assert step(asked).tolist() == [[1, 0, 0, 0, 0, 1], [0, 0, 1, 0, 0, 0], [8, 2, 0, 0, 0, 0]]


def test_an_images_pixels_may_share_their_channels_statistics():
    images, step = torch.rand(9, 2, 3, 4).cumsum(3), Standardisation(per_channel=True)
    step.build((2, 3, 4))
    step.fit(images.split(4))
    deviation, mean = torch.std_mean(images, (0, 2, 3), correction=0, keepdim=True)
    torch.testing.assert_close(step(images), (images - mean) / deviation)
