"""Equation numbers are Haavisto's (2016)."""

import itertools

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Bernoulli, Convolutional, Dense, Gaussian, NoisyReLU
from lit_pretrain.noise import Noise
from lit_pretrain.rules import ContrastiveDivergence

UNITS = {
    "bernoulli": Bernoulli(),
    "relu": NoisyReLU(),
    "classic": Gaussian(0.7),
    "denoising": Gaussian(0.7, energy="denoising"),
    "classic-learned": Gaussian(0.7, learn_sigma=True),
    "denoising-learned": Gaussian(0.7, learn_sigma=True, energy="denoising"),
}
CHAINS = [
    (kind, reconstruction)
    for kind in UNITS
    for reconstruction in ("mean", "sample")
    if reconstruction == "sample" or "learned" not in kind
]


def activate(kind, field):
    return {"bernoulli": field.sigmoid(), "relu": field.clamp(min=0)}.get(kind, field)


def draw(kind, field, sigma, noise):
    if kind == "bernoulli":
        return (noise.uniforms.pop(0) < field.sigmoid()).double()
    deviation = field.sigmoid().sqrt() if kind == "relu" else sigma
    return activate(kind, field + deviation * noise.normals.pop(0))


@pytest.mark.parametrize("convolutional", [False, True])
@pytest.mark.parametrize(("steps", "dropout"), [(1, 0), (3, 0.25)])
@pytest.mark.parametrize("hidden", ["bernoulli", "relu"])
@pytest.mark.parametrize(("visible", "reconstruction"), CHAINS)
def test_gradients_match_autograd_of_the_energy_at_the_ends_of_a_naive_chain(
    built, noise, visible, reconstruction, hidden, steps, dropout, convolutional
):
    units = {"visible": UNITS[visible].fresh(), "hidden": UNITS[hidden]}
    layer = built(Convolutional(3, 2, **units) if convolutional else Dense(3, **units), (2, 4, 5))
    data = layer.as_visible(torch.rand(6, 2, 4, 5).double())
    found = ContrastiveDivergence(steps, reconstruction, dropout).gradients(layer, data, noise)

    w, a, b, sigma = layer.weight, layer.hidden_bias, layer.visible_bias, layer.visible.sigma
    up, down = (F.conv2d, F.conv_transpose2d) if convolutional else (F.linear, torch.matmul)
    classic = visible.startswith("classic")
    mask = (noise.uniforms.pop(0) >= dropout).double() / (1 - dropout) if dropout else 1

    def field(v):  # Eqs. 14 and 21; σ is 1 for the other units
        return up(v / sigma, w, a) if classic else up(v, w, a) / sigma**2

    def energy(v):  # Eqs. 12 and 20; Eq. 8 lacks only a term without parameters
        own = (v - b) ** 2 / 2 if classic else v * v / 2 - v * b
        h = (mask * activate(hidden, field(v))).detach()
        return own.sum() / sigma**2 - (h * field(v)).sum()

    v = data
    for _ in range(steps):
        h = mask * draw(hidden, field(v), 1, noise)
        below = (sigma if classic else 1) * down(h, w) + b  # Eqs. 13 and 22
        sampled = reconstruction == "sample"
        v = (draw(visible, below, sigma, noise) if sampled else activate(visible, below)).detach()
    positions = 3 * 4 if convolutional else 1
    ((energy(data) - energy(v)) / (6 * positions)).backward()
    assert_close(found, {name: p.grad for name, p in layer.named_parameters()})
    assert noise.uniforms == noise.normals == []


def test_a_long_chain_gives_the_exact_likelihood_gradient(built):
    layer = built(Dense(2), (3,))
    layer.weight.data.mul_(4)
    states = torch.tensor(list(itertools.product([0, 1], repeat=5))).double()
    v, h = states.split([3, 2], dim=1)
    energy = -((v @ layer.weight.T) * h).sum(1) - v @ layer.visible_bias - h @ layer.hidden_bias
    log_likelihood = (-energy).log_softmax(0).view(8, 4).logsumexp(1)
    (-log_likelihood[[1, 6]].mean()).backward()
    data = v[::4][[1, 6]].repeat(10_000, 1)
    found = ContrastiveDivergence(15, "sample").gradients(layer, data, Noise(0))
    assert_close(found, {n: p.grad for n, p in layer.named_parameters()}, atol=0.015, rtol=0)


@pytest.mark.parametrize("energy", ["classic", "denoising"])
def test_a_learned_sigma_finds_the_deviation_of_the_data(energy):
    layer = Dense(1, Gaussian(learn_sigma=True, energy=energy))
    layer.build((4,))
    rule, data, noise = ContrastiveDivergence(1, "sample"), 0.3 * torch.randn(1000, 4), Noise(0)
    for _ in range(60):
        gradient = rule.gradients(layer, data, noise)["visible.log_sigma"]
        layer.visible.log_sigma.data.sub_(0.03 * gradient)
    assert layer.visible.sigma.item() == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("settings", [{"steps": 0}, {"reconstruction": "mode"}])
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ConfigError, match=r"step|reconstruction"):
        ContrastiveDivergence(**settings)
