import math

import pytest
import torch
from tiny_rbms import BINARY, Joint, random_network, tiny
from torch.testing import assert_close

from lit_pretrain import LayerPlan, Pretrainer
from lit_pretrain.datamodules import Sample
from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.generative import denoise, fill_in, reconstruct
from lit_pretrain.layers import Binarisation, Dense, Gaussian, Standardisation, ZCAWhitening


def test_a_reconstruction_goes_up_the_stack_and_down_again():
    network, inputs = random_network((1, 2, 2), Dense(3), Dense(2)), torch.rand(5, 1, 2, 2).double()
    state, layers = inputs.flatten(1), list(network.layers.values())
    for layer in layers:
        state = (state @ layer.weight.T + layer.hidden_bias).sigmoid()
    for layer in reversed(layers):
        state = (state @ layer.weight + layer.visible_bias).sigmoid()
    assert_close(reconstruct(network, inputs), state.view_as(inputs))
    assert_close(reconstruct(network, inputs, "h1"), denoise(network, inputs))


@pytest.mark.parametrize("step", [Standardisation(), ZCAWhitening()])
def test_a_layer_that_copies_its_input_gives_it_back_in_its_own_scale(step):
    network = random_network((3,), Dense(3, Gaussian(), Gaussian()), preprocessing=[step])
    layer, inputs = network.layers["h1"], torch.randn(20, 3).double() * 7 + 100
    layer.weight.copy_(torch.eye(3))
    layer.hidden_bias.copy_(-layer.visible_bias)
    network.fit_preprocessing(lambda: [inputs])
    assert_close(reconstruct(network, inputs), inputs)


@pytest.mark.parametrize("name", BINARY)
def test_a_filled_value_is_its_mean_given_the_known_ones(name):
    network = tiny(name)
    joint = Joint(network.layers["h1"])
    missing = (torch.arange(joint.visible[0].numel()) % 2 == 0).view(network.input_shape)
    agrees = (joint.visible[:, ~missing] == 1).all(1)
    chances = joint.table.sum(1)[agrees]
    expected = chances @ joint.visible[agrees].flatten(1) / chances.sum()
    inputs = torch.ones(2000, *network.input_shape).masked_fill(missing, math.nan)
    assert_close(
        fill_in(network, inputs, missing, 40).mean(0).flatten(), expected, atol=0.01, rtol=0
    )


def test_a_trained_rbm_repairs_digits(train):
    data = Sample(batch_size=50)
    network = train(Pretrainer({"h1": LayerPlan(Dense(100), epochs=5, lr=0.05)}), data).network
    clean, typical = data.split("val")[:100].inputs(), data.split("train").inputs().mean(0)
    noisy = clean + 0.3 * torch.randn_like(clean)
    missing = (torch.arange(28) % 7 < 2).unsqueeze(1)

    def error(images):
        return (images - clean).square().mean()

    assert error(denoise(network, noisy)) < 0.7 * error(noisy.clamp(0, 1))
    assert error(fill_in(network, clean, missing, 20)) < 0.7 * error(typical.where(missing, clean))


def test_known_values_come_back_untouched_and_hidden_ones_have_no_say():
    network = random_network((4,), Dense(3), preprocessing=[Binarisation()])
    inputs, missing = torch.rand(6, 4).double(), torch.rand(6, 4) < 0.5
    filled = fill_in(network, inputs, missing, 4)
    assert torch.equal(filled[~missing], inputs[~missing])
    assert torch.equal(filled, fill_in(network, inputs.masked_fill(missing, 99), missing, 4))


@pytest.mark.parametrize(
    "missing", [torch.zeros(4), torch.zeros(3).bool(), torch.ones(1, 2, 4) > 0]
)
def test_a_mask_that_doesnt_fit_is_refused(missing):
    with pytest.raises(DataError, match="booleans that broadcast to 2×4"):
        fill_in(tiny("dense"), torch.rand(2, 4), missing)


def test_arrays_give_what_tensors_do_and_a_path_is_no_model():
    network, inputs, missing = tiny("dense"), torch.rand(3, 4), torch.arange(4) > 1
    assert_close(denoise(network, inputs.numpy()), denoise(network, inputs))
    assert_close(
        fill_in(network, inputs.numpy(), missing.numpy()), fill_in(network, inputs, missing)
    )
    with pytest.raises(ConfigError, match=r"lit_pretrain\.load"):
        denoise("runs/deep", inputs)


def test_a_chain_that_runs_away_fills_in_nothing():
    network = random_network((4,), Dense(9, Gaussian(), Gaussian()))
    with pytest.raises(ConfigError, match="h1 grow without bound"):
        fill_in(network, torch.rand(2, 4), torch.arange(4) > 0, steps=10)


def test_a_nan_that_isnt_marked_is_refused():
    with pytest.raises(DataError, match="NaN"):
        denoise(tiny("dense"), torch.full((2, 4), math.nan))
