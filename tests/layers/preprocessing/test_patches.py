import pytest
import torch
from torch.nn import functional as F

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import PatchContrastNormalisation, PatchWhitening, ZCAWhitening


def fitted(step, images):
    step.build(tuple(images.shape[1:]))
    step.double().fit(images.split(7))
    return step


def test_contrast_is_that_of_the_patch_around_each_pixel():
    images = torch.rand(2, 3, 6, 8).double()
    patch = images[1, :, 1:4, 4:7]
    expected = (images[1, :, 2, 5] - patch.mean()) / (patch.var(correction=0) + 0.01).sqrt()
    normalised = fitted(PatchContrastNormalisation(3, 0.01), images)(images)
    torch.testing.assert_close(normalised[1, :, 2, 5], expected)


def test_a_pixel_becomes_the_centre_of_its_whitened_patch():
    images = torch.rand(40, 2, 6, 9).double().cumsum(3)
    tiles = F.unfold(images, 3, stride=3).mT.reshape(-1, 2, 3, 3)
    expected = fitted(ZCAWhitening(0.01), tiles)(images[:, :, 2:5, 4:7].contiguous())[:, :, 1, 1]
    torch.testing.assert_close(
        fitted(PatchWhitening(3, 0.01), images)(images)[:, :, 3, 5], expected
    )


@pytest.mark.parametrize("kind", [PatchContrastNormalisation, PatchWhitening])
def test_a_flat_image_gets_no_edge(kind):
    flat = fitted(kind(3), torch.rand(9, 3, 6, 6).double())(torch.full((1, 3, 6, 6), 0.5).double())
    torch.testing.assert_close(flat, flat[:, :, 3:4, 3:4].expand_as(flat))


@pytest.mark.parametrize("kind", [PatchContrastNormalisation, PatchWhitening])
def test_what_has_no_patches_is_refused(kind):
    with pytest.raises(ConfigError, match="must be odd"):
        kind(4)
    for shape in [(30,), (3, 4, 9)]:
        with pytest.raises(ConfigError, match="needs images of 5×5"):
            kind(5).build(shape)
