"""Equation numbers are Haavisto's (2016)."""

import itertools

import pytest
import torch
from torch.distributions import Normal
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Bernoulli, Convolutional, Dense, Gaussian, Init, NoisyReLU
from lit_pretrain.noise import Noise

GAUSSIANS = {
    "classic": Gaussian(0.6),
    "denoising": Gaussian(0.6, energy="denoising"),
    "classic-learned": Gaussian(0.6, learn_sigma=True),
    "denoising-learned": Gaussian(0.6, learn_sigma=True, energy="denoising"),
}
WITH_ENERGY = {"bernoulli": Bernoulli(), **GAUSSIANS}
VISIBLE = {"relu": NoisyReLU(), **WITH_ENERGY}
SHAPE = (2, 5, 6)


def binary_states(count):
    return torch.tensor(list(itertools.product([0, 1], repeat=count)), dtype=torch.float64)


def energies(kind, layer, v, h):
    """E(v, h) for every pair of rows: (len(v), len(h))."""
    w, b, a, sigma = layer.weight.T, layer.visible_bias, layer.hidden_bias, layer.visible.sigma
    if kind == "bernoulli":  # Eq. 8
        return -v @ w @ h.T - (v @ b)[:, None] - h @ a
    if kind.startswith("classic"):  # Eq. 12
        return -(v / sigma) @ w @ h.T + ((v - b) ** 2 / (2 * sigma**2)).sum(1)[:, None] - h @ a
    return -((v @ b - (v * v).sum(1) / 2)[:, None] + v @ w @ h.T + h @ a) / sigma**2  # Eq. 20


@pytest.fixture(params=["dense", "convolutional"])
def connected(request, built):
    def connect(kind, hidden):
        units = {"visible": VISIBLE[kind].fresh(), "hidden": hidden()}
        if request.param == "dense":
            return built(Dense(4, **units), SHAPE)
        return built(Convolutional(3, (2, 3), (1, 2), "same", pool=2, **units), SHAPE)

    return connect


@pytest.fixture(params=[Bernoulli, NoisyReLU, Gaussian])
def hidden(request):
    return request.param


def inputs(count=3):
    return torch.rand(count, *SHAPE, dtype=torch.float64)


@pytest.mark.parametrize("kind", WITH_ENERGY)
def test_hidden_conditional_and_free_energy_match_enumeration(built, kind):
    layer = built(Dense(3, VISIBLE[kind].fresh()), (4,))
    v, h = binary_states(4), binary_states(3)
    if kind != "bernoulli":
        v = torch.randn_like(v)
    energy = energies(kind, layer, v, h)
    assert_close(layer.hidden_mean(v), (-energy).softmax(1) @ h)
    assert_close(layer.free_energy(v), -(-energy).logsumexp(1))


def test_bernoulli_visible_conditional_matches_enumeration(built):
    layer, v, h = built(Dense(3), (4,)), binary_states(4), binary_states(3)
    assert_close(layer.visible_mean(h), (-energies("bernoulli", layer, v, h)).softmax(0).T @ v)


@pytest.mark.parametrize("kind", GAUSSIANS)
def test_gaussian_visible_conditional_matches_the_energy_on_a_grid(built, kind):
    layer, h = built(Dense(3, VISIBLE[kind].fresh()), (2,)), binary_states(3)
    axis = torch.linspace(-10, 10, 161, dtype=torch.float64)
    v = torch.cartesian_prod(axis, axis)
    density = Normal(layer.visible_mean(h), layer.visible.sigma).log_prob(v[:, None]).sum(2).exp()
    assert_close(density * (axis[1] - axis[0]) ** 2, (-energies(kind, layer, v, h)).softmax(0))


@pytest.mark.parametrize("kind", GAUSSIANS)
def test_the_score_is_minus_the_free_energys_gradient(connected, kind, hidden):
    layer = connected(kind, hidden)
    v = layer.as_visible(inputs()).requires_grad_()
    (slope,) = torch.autograd.grad(layer.free_energy(v).sum(), v)
    assert_close(layer.score(v, layer.hidden_mean(v)), -slope)


@pytest.mark.parametrize("kind", VISIBLE)
def test_contrast_is_the_gradient_of_the_free_energy_gap_per_position(connected, kind, hidden):
    layer = connected(kind, hidden)
    data, model = layer.as_visible(inputs()), layer.as_visible(inputs())
    positions = 1 if isinstance(layer, Dense) else 5 * 3
    ((layer.free_energy(data) - layer.free_energy(model)).mean() / positions).backward()
    with torch.no_grad():
        found = layer.contrast((data, layer.hidden_mean(data)), (model, layer.hidden_mean(model)))
    assert_close(found, {name: p.grad for name, p in layer.named_parameters()})


@pytest.mark.parametrize("kind", VISIBLE)
def test_folding_keeps_the_output_and_drops_sigma_and_the_visible_bias(connected, kind, hidden):
    layer, batch = connected(kind, hidden), inputs()
    before = layer(batch)
    for _ in range(2):
        layer.fold()
        assert_close(layer(batch), before)
    assert set(layer.state_dict()) == {"weight", "hidden_bias"}


@pytest.mark.parametrize("folded", [False, True])
def test_reset_forgets_everything_learned(connected, folded):
    layer = connected("denoising-learned", NoisyReLU)
    unused = layer.fresh()
    unused.build(SHAPE)
    for each in (layer, unused.double()):
        if folded:
            each.fold()
        each.reset(Init(), Noise(0))
    assert_close(layer.state_dict(), unused.state_dict())
    assert layer.weight.all()


@pytest.mark.parametrize("units", [Gaussian(0.5), Gaussian(learn_sigma=True)])
def test_hidden_units_cannot_have_a_sigma(units):
    with pytest.raises(ConfigError, match="fixed sigma of 1"):
        Dense(3, hidden=units)
