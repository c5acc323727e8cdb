import math

import numpy as np
import pandas as pd
import pytest
import torch
from tiny_rbms import MODELS, Joint, random_network, tiny
from torch.testing import assert_close

from lit_pretrain import LayerPlan, Pretrainer
from lit_pretrain.datamodules import Sample
from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.generative import exact, likelihood
from lit_pretrain.generative.annealing import Estimate
from lit_pretrain.layers import (
    Bernoulli,
    Binarisation,
    ContrastNormalisation,
    Dense,
    Gaussian,
    NoisyReLU,
    Standardisation,
    ZCAWhitening,
)
from lit_pretrain.rules import MarginalisedDenoising, PersistentContrastiveDivergence


def case(name):
    network = tiny(name)
    joint = Joint(network.layers["h1"])
    return network, joint, joint.visible.view(-1, *network.input_shape)


@pytest.mark.parametrize("name", MODELS)
def test_the_exact_figures_are_sums_over_every_joint_state(name):
    network, joint, inputs = case(name)
    found = likelihood(network, inputs)
    assert found.reverse is found.reverse_mean is None and not found.binarised
    assert found.log_partition == Estimate(pytest.approx(joint.log_z, abs=1e-5), 0.0)
    assert_close(found.per_example, joint.log_p_visible, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", MODELS)
def test_ais_finds_the_exact_log_partition_from_both_ends(name):
    network, joint, inputs = case(name)
    typical = inputs[joint.table.sum(1).multinomial(400, replacement=True)]
    found = likelihood(network, typical, chains=400, temperatures=150, estimate=True)
    for estimate in found.log_partition, found.reverse:
        assert 0 < estimate.stderr < 0.02
        assert estimate.value == pytest.approx(joint.log_z, abs=0.05)


@pytest.mark.parametrize("name", ["dense", "pooling", "denoising"])
def test_ais_is_unbiased_even_with_two_temperatures(name):
    network, joint, inputs = case(name)
    typical = inputs[joint.table.sum(1).multinomial(400, replacement=True)]
    found = likelihood(network, typical, chains=40_000, temperatures=2, estimate=True)
    for estimate in found.log_partition, found.reverse:
        assert abs(estimate.value - joint.log_z) < 4 * estimate.stderr < 0.1


def test_on_a_trained_rbm_ais_is_within_a_tenth_of_a_nat(train, monkeypatch):
    data = Sample(batch_size=100)
    plan = LayerPlan(Dense(8), PersistentContrastiveDivergence(centred=True), 5, lr=0.01)
    network = train(Pretrainer({"h1": plan}, [Binarisation()]), data).network
    inputs = data.split("val").inputs()
    truth = likelihood(network, inputs)
    found = likelihood(network, inputs, chains=50, temperatures=1500, estimate=True)
    assert found.mean == pytest.approx(truth.mean, abs=0.1)
    assert found.reverse_mean == pytest.approx(truth.mean, abs=0.1)
    # Without exact samples, the reverse chains start at the data. Short chains err to either side.
    monkeypatch.setattr(exact, "MOST_UNITS", 0)
    hasty = likelihood(network, inputs, temperatures=5)
    assert hasty.reverse_mean < truth.mean < hasty.mean


def test_the_error_of_a_log_mean_is_the_jackknifes():
    logs = torch.randn(20).double() * 3
    others = torch.stack([torch.cat([logs[:i], logs[i + 1 :]]).exp().mean() for i in range(20)])
    stderr = math.sqrt(19 * others.log().var(correction=0))
    found = Estimate.log_mean_exp(logs + 1000)
    assert (found.value, found.stderr) == pytest.approx(
        (1000 + logs.exp().mean().log().item(), stderr)
    )


@pytest.mark.parametrize("step", [Standardisation(), ZCAWhitening()])
def test_a_density_integrates_to_one_in_the_datas_own_scale(step):
    network = random_network((2,), Dense(3, Gaussian()), preprocessing=[step])
    network.fit_preprocessing(lambda: [torch.randn(99, 2) @ torch.tensor([[3.0, 1], [0, 2]]) + 5])
    axis = torch.arange(-40, 40, 0.5)
    density = likelihood(network, torch.cartesian_prod(axis, axis)).per_example.exp()
    assert float(density.sum()) * 0.5**2 == pytest.approx(1, abs=1e-4)


def test_after_a_step_that_cant_be_undone_it_is_that_of_the_prepared_input():
    layer, inputs = Dense(3, Gaussian()), torch.randn(5, 4)
    network = random_network((4,), layer, preprocessing=[ContrastNormalisation()])
    plain = likelihood(random_network((4,), layer), network.preprocess(inputs))
    assert likelihood(network, inputs).mean == pytest.approx(plain.mean)


def test_grey_values_are_drawn_as_chances_whatever_the_seed_the_order_and_the_batches():
    network, joint, inputs = case("dense")
    grey = torch.rand(4000, 4).double() / 2
    chances = (grey[:, None] * inputs + (1 - grey[:, None]) * (1 - inputs)).prod(2)
    found = likelihood(network, grey)
    assert found.binarised
    assert found.mean == pytest.approx(float(chances.mean(0) @ joint.log_p_visible), abs=0.1)
    backwards = likelihood(network, np.array_split(grey.numpy()[::-1], 7), seed=5)
    assert_close(backwards.per_example.flip(0), found.per_example)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Dense(3, hidden=NoisyReLU()), "h1 has no likelihood: its NoisyReLU hidden"),
        (Dense(3, NoisyReLU()), "h1 has no likelihood: its NoisyReLU visible"),
        (Dense(3, Gaussian(), Gaussian()), "without bound"),
    ],
)
@pytest.mark.parametrize("estimate", [False, True])
def test_a_layer_without_a_likelihood_says_so(layer, message, estimate):
    with pytest.raises(ConfigError, match=message):
        likelihood(random_network((4,), layer), torch.rand(2, 4), estimate=estimate)


def test_units_with_a_distribution_of_their_own_inherit_no_likelihood():
    class Spins(Bernoulli):
        def log_partition(self, field):
            return field.cosh().log()

    with pytest.raises(ConfigError, match="Spins hidden"):
        likelihood(random_network((4,), Dense(3, hidden=Spins())), torch.rand(2, 4))


def test_rounding_past_one_is_allowed_as_in_training():
    network = tiny("dense")
    assert (
        likelihood(network, torch.full((1, 4), 1 + 2e-7)).mean
        == likelihood(network, torch.ones(1, 4)).mean
    )


def test_a_layer_that_is_no_rbm_is_refused(train, toy, classifier):
    msda = Pretrainer({"h1": LayerPlan(Dense(), MarginalisedDenoising(), visible_bias="data")})
    for stage, message in (msda, "wasn't trained as an RBM"), (classifier(), "trained on labels"):
        with pytest.raises(ConfigError, match=message):
            likelihood(train(stage, toy()).network, torch.rand(2, 1, 6, 6))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (torch.full((2, 4), 255.0), "spans 255 to 255"),
        (torch.full((2, 4), math.nan), "can't take"),
        (torch.zeros(2, 5), "N×4"),
        (torch.zeros(0, 4), "no examples"),
        ([], "no examples"),
        (pd.DataFrame(np.zeros((2, 4))), "not DataFrame"),
    ],
)
def test_input_that_the_units_cant_take_is_refused(inputs, message):
    with pytest.raises(DataError, match=message):
        likelihood(tiny("dense"), inputs)
