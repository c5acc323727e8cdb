import pytest
import torch
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Dense, NoisyReLU
from lit_pretrain.layers.rbm.dense import affine


def test_an_image_is_flattened_row_by_row(built):
    layer = built(Dense(4, hidden=NoisyReLU()), (3, 17, 23))
    images = torch.rand(2, 3, 17, 23).double().to(memory_format=torch.channels_last)
    field = torch.einsum("nchw,jchw->nj", images, layer.weight.view(4, 3, 17, 23))
    assert_close(layer(images), (field + layer.hidden_bias).clamp(min=0))


def test_without_a_size_the_layer_is_as_wide_as_its_input(built):
    assert built(Dense(), (2, 3, 4)).output_shape == (24,)


def test_a_size_of_zero_is_refused():
    with pytest.raises(ConfigError, match="size"):
        Dense(0)


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("biased", [False, True])
def test_affine_gives_each_replica_its_own_weights(grad, biased):
    x, weight, bias = torch.randn(2, 5, 3), torch.randn(2, 4, 3), torch.randn(2, 1, 4)
    with torch.set_grad_enabled(grad):
        found = affine(x, weight, bias if biased else None)
    assert_close(found, torch.einsum("rni,rji->rnj", x, weight) + biased * bias)
