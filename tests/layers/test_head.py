import pytest
import torch
from torch.testing import assert_close

from lit_pretrain.layers import Init
from lit_pretrain.layers.head import Head
from lit_pretrain.noise import Noise


def test_logits_are_affine_in_the_flattened_features(randomised):
    head, maps = randomised(Head((2, 3, 4), 5)), torch.randn(6, 2, 3, 4).double()
    weight = head.weight.view(5, 2, 3, 4)
    assert_close(head(maps), torch.einsum("nchw,kchw->nk", maps, weight) + head.bias)


def test_reset_scales_the_weights_by_the_number_of_features_and_clears_the_bias(randomised):
    head = randomised(Head((8, 10, 10), 10))
    head.reset(Init(), Noise(0))
    assert head.weight.var().item() == pytest.approx(2 / 800, rel=0.06)
    assert not head.bias.any()
