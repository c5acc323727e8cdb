import copy

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain.layers import (
    Bernoulli,
    ContrastNormalisation,
    Dense,
    Gaussian,
    Network,
    NoisyReLU,
    Standardisation,
    ZCAWhitening,
)
from lit_pretrain.layers.replicas import stack, unstack
from lit_pretrain.noise import Noise
from lit_pretrain.rules import ContrastiveDivergence

SEEDS = [11, 12, 13]
STEPS = [Standardisation(), ContrastNormalisation(), ZCAWhitening()]


@pytest.fixture
def separate(randomised):
    """Networks that differ in their weights and in the data that they were fitted to."""

    def make(shape=(6,), steps=STEPS, visible=None, hidden=None):
        layers = {"h1": Dense(4, visible, hidden), "h2": Dense(3)}
        networks = [randomised(Network(shape, layers, steps)) for _ in SEEDS]
        for network in networks:
            network.fit_preprocessing(lambda: [torch.rand(20, *shape)])
        return networks

    return make


def assert_same_tensors(together, networks):
    for replica, network in zip(unstack(together, len(networks)), networks, strict=True):
        assert_close(replica.state_dict(), network.state_dict())


@pytest.mark.parametrize("batch", [1, 3, 5])  # with 3, a wrong broadcast would raise no error
@pytest.mark.parametrize("shape", [(6,), (2, 3, 2)])
@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_replicas_give_the_features_of_separate_networks(separate, step, shape, batch):
    networks, inputs = separate(shape, [step]), torch.rand(3, batch, *shape)
    expected = torch.stack([network(x) for network, x in zip(networks, inputs, strict=True)])
    assert_close(stack(networks).features(inputs), expected)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    "rule", [ContrastiveDivergence(), ContrastiveDivergence(2, "sample", dropout=0.3)]
)
@pytest.mark.parametrize("hidden", [Bernoulli(), NoisyReLU(), Gaussian()])
@pytest.mark.parametrize(
    "visible", [Bernoulli(), NoisyReLU(), Gaussian(0.7), Gaussian(0.7, energy="denoising")]
)
def test_replicas_pretrain_like_separate_networks(separate, visible, hidden, rule, batch):
    @torch.no_grad()
    def pretrain(network, batches, noise):
        layer = network.layers["h1"]
        for step, inputs in enumerate(batches):
            state = layer.as_visible(network.input_to("h1", inputs))
            for name, gradient in rule.gradients(layer, state, noise.at(step)).items():
                layer.get_parameter(name).sub_(0.01 * gradient)

    networks, batches = separate(visible=visible, hidden=hidden), torch.rand(2, 3, batch, 6)
    together = stack(networks)
    pretrain(together, batches, Noise(SEEDS))
    for index, network in enumerate(networks):
        pretrain(network, batches[:, index], Noise(SEEDS[index]))
    assert_same_tensors(together, networks)


@pytest.mark.parametrize("scale_features", [False, True])
def test_replicas_fine_tune_like_separate_networks(separate, randomised, scale_features):
    def fine_tune(network, inputs, labels):
        logits = network.head(network.features(inputs))
        F.cross_entropy(logits.flatten(0, -2), labels.flatten(), reduction="sum").backward()
        for parameter in network.parameters():
            parameter.data.sub_(0.1 * parameter.grad)

    networks = separate((2, 3, 2), visible=Gaussian(0.7))
    for network in networks:
        randomised(network.add_head("ab", scale_features))
        if scale_features:
            network.double().feature_scaling.fit([torch.rand(9, 3)])
    inputs, labels = torch.rand(3, 3, 2, 3, 2), torch.randint(2, (3, 3))
    together = stack(networks)
    fine_tune(together, inputs, labels)
    for one in zip(networks, inputs, labels, strict=True):
        fine_tune(*one)
    assert_same_tensors(together, networks)


def test_a_diverged_replica_does_not_affect_the_others(separate):
    networks = separate()
    networks[1].layers["h1"].weight.data.fill_(torch.nan)
    features = stack(networks).features(torch.rand(3, 2, 6))
    assert features.isfinite().flatten(1).all(1).tolist() == [True, False, True]


def test_writing_to_an_unstacked_replica_changes_its_part_of_the_stack_only(separate):
    networks = separate()
    together, originals = stack(networks), copy.deepcopy(networks)
    unstack(together, 3)[2].load_state_dict(networks[0].state_dict())
    assert_same_tensors(together, [originals[0], originals[1], originals[0]])
    assert_close(networks[2].state_dict(), originals[2].state_dict())


def test_frozen_parameters_stay_frozen(separate):
    networks = separate()
    for network in networks:
        network.layers["h1"].requires_grad_(False)
    layers = stack(networks).layers
    assert [layer.weight.requires_grad for layer in layers.values()] == [False, True]


def test_a_single_network_gets_no_replica_axis(separate):
    network = separate()[0]
    assert stack([network]) is network
    assert unstack(network, 1) == [network]
