import pytest
import torch

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Convolutional, Dense
from lit_pretrain.modules import LayerPlan, Patches, Pretrainer
from lit_pretrain.noise import Noise


def test_patches_come_whole_from_every_place_of_their_own_example():
    maps = torch.arange(2 * 3 * 4 * 5.0).view(2, 3, 4, 5)
    patches = Patches(3, count=100)(maps, Noise(0)).view(2, 100, -1)
    for example, found in zip(maps, patches, strict=True):
        places = [example[:, y : y + 3, x : x + 3].flatten() for y in range(2) for x in range(3)]
        assert torch.equal(found.unique(dim=0), torch.stack(places))


def test_a_patch_as_large_as_the_image_trains_as_the_image_does(train, toy):
    class Whole(Patches):
        def __call__(self, maps, noise):
            return super().__call__(maps, Noise(0))

    first, second = (
        train(Pretrainer({"conv1": LayerPlan(Convolutional(3, 3), patches=patches)}), toy()).network
        for patches in (None, Whole(6))
    )
    torch.testing.assert_close(first.state_dict(), second.state_dict())


def test_the_layer_keeps_its_padding_and_pooling(train, toy):
    plan = LayerPlan(Convolutional(3, 3, padding="same", pool=2), patches=Patches(3, 4))
    network = train(Pretrainer({"conv1": plan}), toy()).network
    assert network(torch.rand(1, 1, 6, 6)).shape == (1, 3, 3, 3)


@pytest.mark.parametrize("size", [2, 7])
def test_patches_must_hold_the_kernel_and_fit_the_input(train, toy, size):
    plan = LayerPlan(Convolutional(3, 3), patches=Patches(size))
    with pytest.raises(ConfigError, match=f"Layer conv1: patches of {size}×{size} must hold"):
        train(Pretrainer({"conv1": plan}), toy())


def test_a_dense_layer_has_no_patches():
    with pytest.raises(ConfigError, match="Only a convolutional layer"):
        LayerPlan(Dense(3), patches=Patches(2))
