"""Every sampler's long-run distribution, against a sum over all states."""

import pytest
import torch
from tiny_rbms import BINARY, CONTINUOUS, Joint, assert_drawn_from, pooled, random_network, tiny
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.generative import sample
from lit_pretrain.generative.annealing import Path
from lit_pretrain.generative.exact import Enumeration
from lit_pretrain.layers import (
    ContrastNormalisation,
    Convolutional,
    Dense,
    Gaussian,
    Network,
    NoisyReLU,
    Standardisation,
)
from lit_pretrain.noise import Noise
from lit_pretrain.rules import ContrastiveDivergence, PersistentContrastiveDivergence

CHAINS, STEPS = 10_000, 30


def chains_of(rule, updates):
    def run(layer, start):
        seen = []
        rule.state, rule.contrast = {}, lambda layer, data, model: seen.append(model[0])
        for step in range(updates):
            rule.gradients(layer, start, Noise(0).at(step))
        return seen[-1]

    return run


def holding(layer):
    network = Network(layer.input_shape, {"h1": layer}).double()
    network.layers["h1"].load_state_dict(layer.state_dict())
    return network


SAMPLERS = {
    "cd": chains_of(ContrastiveDivergence(STEPS, "sample"), updates=1),
    "pcd": chains_of(PersistentContrastiveDivergence(), updates=STEPS),
    "sample": lambda layer, start: layer.as_visible(sample(holding(layer), len(start), STEPS)),
    "exact": lambda layer, start: Enumeration.of(layer).sample(len(start), Noise(0)),
}


def assert_follows(visible, layer):
    joint = Joint(layer)
    if layer.visible.binary:
        return assert_drawn_from(visible, joint.visible, joint.table.sum(1))
    grid, chances = joint.visible.flatten(1), joint.table.sum(1)
    for bound in (-1.0, 0.2, 1.4):  # Each lies halfway between two points of the grid.
        expected = chances @ (grid < bound).double()
        assert_close((visible.flatten(1) < bound).double().mean(0), expected, atol=0.02, rtol=0)
    assert_close(
        visible.flatten(1).T.cov(), grid.T.cov(correction=0, aweights=chances), atol=0.1, rtol=0.05
    )


@pytest.mark.parametrize(
    ("name", "sampler"),
    [(n, s) for n in BINARY | CONTINUOUS for s in SAMPLERS if (n, s) != ("both gaussian", "exact")],
)
def test_a_layers_samplers_reach_its_distribution(name, sampler):
    layer = tiny(name).layers["h1"]
    start = layer.as_visible(torch.zeros(CHAINS, *layer.input_shape).double())
    assert_follows(SAMPLERS[sampler](layer, start), layer)


@pytest.mark.parametrize("name", BINARY)
def test_hidden_states_follow_their_distribution_too(name):
    joint = Joint(layer := tiny(name).layers["h1"])
    visible = joint.visible[joint.table.sum(1).multinomial(CHAINS, replacement=True)]
    assert_drawn_from(layer.sample_hidden(visible, Noise(1)), joint.hidden, joint.table.sum(0))


@pytest.mark.parametrize("name", ["dense", "pooling", "classic", "gaussian hidden"])
def test_a_tempered_chain_follows_the_rbm_of_its_own_temperature(name):
    layer, between, noise = tiny(name).layers["h1"], tiny(name).layers["h1"], Noise(0)
    for parameter in between.parameters():
        parameter.mul_(0.3)
    between.visible_bias.add_(0.7 * 0.5)
    path = Path(layer, layer.as_visible(torch.full((1, *layer.input_shape), 0.5).double()))
    visible = path.start(CHAINS, noise)
    for _ in range(STEPS):
        visible = path.step(layer.hidden_field(visible), 0.3, noise)
    assert_follows(visible, between)


@pytest.mark.parametrize("bottom", ["dense", "pooling"])
def test_a_deep_belief_networks_samples_follow_its_top_layer_and_the_pass_down(bottom):
    lower, shape = (Dense(3), (4,)) if bottom == "dense" else (pooled((1, 2), (2, 1)), (1, 2, 3))
    network = random_network(shape, lower, Dense(2))
    below, above = map(Joint, network.layers.values())
    outputs = below.hidden if bottom == "dense" else F.max_pool2d(below.hidden, (2, 1))
    matches = (outputs.flatten(1)[:, None] == above.visible).all(2).double()
    # The units of a window share their bias, so each is as likely to be the one that is on.
    hidden = matches / matches.sum(0) @ above.table.sum(1)
    means = (below.table / below.table.sum(0)).T @ below.visible.flatten(1)

    drawn = sample(network, CHAINS, steps=100, means=True)
    assert drawn.shape == (CHAINS, *shape)
    distances, nearest = torch.cdist(drawn.flatten(1), means).min(1)
    assert distances.max() < 1e-6
    assert_drawn_from(below.hidden[nearest], below.hidden, hidden)


def test_samples_depend_on_the_seed_alone_and_on_the_layer():
    network, state = random_network((4,), Dense(3), Dense(2)), torch.get_rng_state()
    first, again, other = (sample(network, 9, 3, seed=seed) for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(sample(network, 9, 3, "h1"), sample(tiny("dense"), 9, 3))
    assert torch.equal(state, torch.get_rng_state())


def test_samples_are_in_the_datas_own_scale():
    network = random_network((2,), Dense(3, Gaussian()), preprocessing=[Standardisation()])
    network.fit_preprocessing(lambda: [torch.randn(50, 2) * 20 + 300])
    raw = sample(network, 50, 5)
    assert raw.min() > 150
    assert_close(network.preprocess(raw), sample(network, 50, 5, raw=False))


@pytest.mark.parametrize("pooling", [{"pool": 2}, {"pool": 3, "pool_stride": 2}])
def test_any_shape_is_passed_down(pooling):
    bottom = Convolutional(4, (3, 2), stride=(2, 1), hidden=NoisyReLU(), **pooling)
    network = random_network((3, 17, 23), bottom, Dense(5, NoisyReLU()), spread=0.1)
    assert sample(network, 1, 2).shape == (1, 3, 17, 23)


def test_what_has_no_samples_is_refused():
    unbounded = random_network((4,), Dense(9, Gaussian(), NoisyReLU()), spread=3)
    with pytest.raises(ConfigError, match="h1 grow without bound"):
        sample(unbounded, 2, 300)
    with pytest.raises(ConfigError, match="No layer is named h2"):
        sample(tiny("dense"), layer="h2")
    with pytest.raises(ConfigError, match="ContrastNormalisation can't be undone"):
        sample(random_network((4,), Dense(3), preprocessing=[ContrastNormalisation()]))
