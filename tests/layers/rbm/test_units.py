import math

import pytest
import torch
from torch.distributions import Normal
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Bernoulli, Gaussian, NoisyReLU
from lit_pretrain.noise import Noise

FIELD = torch.tensor([-1.0, -0.5, 0.1, 0.7, 3.0], dtype=torch.float64)
DRAWS = 100_000
every_kind = pytest.mark.parametrize("kind", [Bernoulli, NoisyReLU, Gaussian])


def samples_of(units):
    return units.sample(FIELD.expand(DRAWS, -1), Noise(0))


def assert_moments(samples, mean, variance):
    """To five standard errors."""
    for values, expected in [(samples, mean), ((samples - mean) ** 2, variance)]:
        assert ((values.mean(0) - expected).abs() < 5 * values.std(0) / DRAWS**0.5).all()


def test_bernoulli_samples_are_binary_and_on_with_the_logistic_probability():
    samples, on = samples_of(Bernoulli()), 1 / (1 + torch.exp(-FIELD))
    assert samples.unique().tolist() == [0, 1]
    assert_moments(samples, on, on * (1 - on))


@pytest.mark.parametrize("learn_sigma", [False, True])
@pytest.mark.parametrize("energy", ["classic", "denoising"])
def test_gaussian_samples_scatter_round_the_field_by_sigma(energy, learn_sigma):
    assert_moments(samples_of(Gaussian(0.4, learn_sigma, energy=energy)), FIELD, 0.4**2)


def test_noisy_relu_rectifies_a_gaussian_whose_variance_is_the_sigmoid():
    deviation = (1 / (1 + torch.exp(-FIELD))).sqrt()
    z = FIELD / deviation
    on, density = Normal(0, 1).cdf(z), Normal(0, 1).log_prob(z).exp()
    mean = FIELD * on + deviation * density
    square = (FIELD**2 + deviation**2) * on + FIELD * deviation * density
    assert_moments(samples_of(NoisyReLU()), mean, square - mean**2)


def test_noisy_relu_sampled_from_its_mean_stays_off_where_the_mean_is_zero():
    around = NoisyReLU().sample_around(FIELD.relu().expand(DRAWS, -1), Noise(0))
    assert not around[:, FIELD < 0].any()
    assert torch.equal(around[:, FIELD > 0], samples_of(NoisyReLU())[:, FIELD > 0])


@every_kind
def test_the_mean_is_the_derivative_of_the_log_partition(kind):
    field = FIELD.clone().requires_grad_()
    (slope,) = torch.autograd.grad(kind().log_partition(field).sum(), field)
    assert_close(kind().mean(FIELD), slope)


@pytest.mark.parametrize(
    "units", [Bernoulli(), NoisyReLU(), Gaussian(0.4), Gaussian(0.4, energy="denoising")]
)
def test_the_bias_meets_the_state_only_in_their_scaled_product(units):
    bias = torch.randn_like(FIELD, requires_grad=True)
    gap = units.energy(FIELD, bias) - units.energy(0 * FIELD, bias)
    (slope,) = torch.autograd.grad(gap.sum(), bias)
    assert_close(slope, -FIELD / units.sigma**2)


@every_kind
def test_extreme_fields_give_finite_states_within_the_support(kind):
    units, field = kind(), torch.tensor([-1e4, -100, 0, 100, 1e4])
    states = torch.cat([units.mean(field), units.sample(field, Noise(0))])
    low, high = units.support
    assert (states.isfinite() & (low <= states) & (states <= high)).all()
    assert units.log_partition(field).isfinite().all()


@every_kind
def test_sampling_leaves_the_field_as_it_was(kind):
    field = FIELD.clone()
    kind().sample(field, Noise(0))
    assert torch.equal(field, FIELD)


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        (Bernoulli(), [True, False, True]),
        (NoisyReLU(), [True, False, False]),
        (Gaussian(), [False, False, False]),
    ],
)
def test_dead_and_saturated_units_are_stuck(units, expected):
    assert units.stuck(units.mean(torch.tensor([-20.0, 1.0, 20.0]))).tolist() == expected


@every_kind
def test_visible_units_object_to_0_to_255_but_not_to_0_to_1(kind):
    assert "input" in kind().complaint(0, 255, scale=85)
    assert kind().complaint(0, 1, scale=0.3) is None


@every_kind
def test_only_gaussian_units_accept_standardised_input(kind):
    assert (kind().complaint(-3, 3, scale=1) is None) == (kind is Gaussian)


@pytest.mark.parametrize(("learned", "kept"), [(1e-30, 0.05), (0.2, 0.2)])
def test_a_learned_sigma_is_held_at_or_above_its_floor(learned, kept):
    units = Gaussian(learn_sigma=True, min_sigma=0.05)
    units.log_sigma.data.fill_(math.log(learned))
    units.constrain()
    assert units.sigma.item() == pytest.approx(kept)


@pytest.mark.parametrize(
    "settings",
    [{"sigma": 0}, {"min_sigma": 0}, {"sigma": 0.001, "learn_sigma": True}, {"energy": "other"}],
)
def test_senseless_gaussian_settings_are_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Gaussian(**settings)
