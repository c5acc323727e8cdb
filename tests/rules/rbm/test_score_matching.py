"""Equation numbers are Haavisto's (2016)."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Bernoulli, Convolutional, Dense, Gaussian, NoisyReLU
from lit_pretrain.rules import DenoisingScoreMatching


@pytest.mark.parametrize("convolutional", [False, True])
@pytest.mark.parametrize("dropout", [0, 0.25])
@pytest.mark.parametrize(("hidden", "g"), [(Bernoulli, torch.sigmoid), (NoisyReLU, torch.relu)])
def test_with_sigma_equal_to_the_noise_it_is_a_tied_denoising_autoencoder(
    built, noise, hidden, g, dropout, convolutional
):
    units = {"visible": Gaussian(0.4, energy="denoising"), "hidden": hidden()}
    layer = built(Convolutional(3, 2, **units) if convolutional else Dense(3, **units), (2, 4, 5))
    clean = layer.as_visible(torch.rand(6, 2, 4, 5).double())
    loss = DenoisingScoreMatching(0.4, dropout).loss(layer, clean, noise)

    up, down = (F.conv2d, F.conv_transpose2d) if convolutional else (F.linear, torch.matmul)
    mask = (noise.uniforms[0] >= dropout).double() / (1 - dropout) if dropout else 1
    code = mask * g(up(clean + 0.4 * noise.normals[0], layer.weight, layer.hidden_bias) / 0.4**2)
    error = (down(code, layer.weight) + layer.visible_bias - clean).square().sum() / 6
    assert_close(loss, error / (2 * 0.4**4) / (3 * 4 if convolutional else 1))


@pytest.mark.parametrize("energy", ["classic", "denoising"])
def test_gradients_with_a_learned_sigma_are_those_of_equation_18(built, noise, energy):
    layer = built(Dense(3, Gaussian(0.7, learn_sigma=True, energy=energy)), (5,))
    clean = torch.rand(6, 5).double()
    found = DenoisingScoreMatching(0.3).gradients(layer, clean, noise)

    w, a, b, sigma = layer.weight, layer.hidden_bias, layer.visible_bias, layer.visible.sigma
    v = (clean + 0.3 * noise.normals[0]).requires_grad_()
    field = v / sigma @ w.T + a if energy == "classic" else (v @ w.T + a) / sigma**2
    log_density = field.exp().log1p().sum() - (v - b).square().sum() / (2 * sigma**2)
    (score,) = torch.autograd.grad(log_density, v, create_graph=True)
    ((score - (clean - v) / 0.3**2).square().sum(1) / 2).mean().backward()
    assert_close(found, {name: p.grad for name, p in layer.named_parameters()})


def test_noise_of_zero_is_refused():
    with pytest.raises(ConfigError, match="noise above 0"):
        DenoisingScoreMatching(noise=0)
