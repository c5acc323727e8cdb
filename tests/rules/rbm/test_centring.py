import pytest
import torch
from tiny_rbms import MODELS, random_network, tiny
from torch.func import functional_call
from torch.testing import assert_close

from lit_pretrain.layers import Convolutional, Dense
from lit_pretrain.rules import ContrastiveDivergence
from lit_pretrain.rules.rbm.centring import centre, track_offsets

NAMES = "weight", "hidden_bias", "visible_bias"


def phase(layer, count):
    visible = layer.as_visible(torch.rand(count, *layer.input_shape).double())
    return visible, layer.hidden_mean(visible)


@pytest.mark.parametrize("name", ["dense", "classic", "denoising", "gaussian convolution"])
def test_the_step_is_that_of_an_rbm_with_centred_units(name):
    layer = tiny(name).layers["h1"]
    data, model = phase(layer, 5), phase(layer, 3)
    mu, lam = track_offsets({}, layer, data)
    weight_gain, bias_gain = layer.gains()

    def ordinary(weight, hidden_bias, visible_bias):
        """The RBM with the same energy as one whose weights join v − μ to h − λ."""
        matrix = weight_gain * weight.flatten(1)
        pull = layer.visible.sigma**2 * (lam @ matrix).view_as(visible_bias)
        return weight, hidden_bias - matrix @ mu / bias_gain, visible_bias - pull

    def cost(*centred):
        parameters = dict(zip(NAMES, ordinary(*centred), strict=True))
        data_side, model_side = (functional_call(layer, parameters, v) for v, _ in (data, model))
        return (data_side.mean() - model_side.mean()) / layer.positions

    layer.forward, now = layer.free_energy, [getattr(layer, name) for name in NAMES]
    centred = ordinary(-now[0], *now[1:])
    step = ordinary(*torch.func.grad(cost, (0, 1, 2))(now[0], *centred[1:]))
    found = centre(layer, layer.contrast(data, model), mu, lam)
    assert_close([found[name] for name in NAMES], list(step))


@pytest.mark.parametrize("name", MODELS)
def test_a_centred_step_never_points_uphill(name):
    layer = tiny(name).layers["h1"]
    for _ in range(10):
        data, model = phase(layer, 2), phase(layer, 2)
        plain = layer.contrast(data, model)
        centred = ContrastiveDivergence(centred=True).contrast(layer, data, model)
        assert sum((plain[name] * centred[name]).sum() for name in NAMES) > 0


@pytest.mark.parametrize("pattern", [Dense(3), Convolutional(3, 1)])
def test_inverting_the_data_only_turns_the_weights_step_round(pattern):
    layer = random_network((2, 2, 2), pattern).layers["h1"]
    phases = phase(layer, 5), phase(layer, 5)
    steps = [
        ContrastiveDivergence(centred=True).contrast(layer, *pair)["weight"]
        for pair in (phases, [(1 - visible, hidden) for visible, hidden in phases])
    ]
    assert_close(steps[0], -steps[1])


def test_the_offsets_start_at_the_first_batch_and_then_drift():
    layer, state = tiny("dense").layers["h1"], {}
    first, second = phase(layer, 4), phase(layer, 1)
    track_offsets(state, layer, first)
    for offset, old, new in zip(track_offsets(state, layer, second), first, second, strict=True):
        assert_close(offset, 0.99 * old.mean(0) + 0.01 * new[0])
