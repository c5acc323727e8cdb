"""What every combination of units, connectivity and rule must do."""

import copy
import itertools

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import (
    Bernoulli,
    Convolutional,
    Dense,
    Gaussian,
    Init,
    NoisyReLU,
    ProbabilisticMaxPooling,
)
from lit_pretrain.noise import Noise
from lit_pretrain.rules import (
    ClosedFormRule,
    ContrastiveDivergence,
    DenoisingScoreMatching,
    MarginalisedDenoising,
    PersistentContrastiveDivergence,
    Sparsity,
)
from lit_pretrain.testing import check_contract

HIDDEN = {"bernoulli": Bernoulli(), "relu": NoisyReLU(), "gaussian": Gaussian()}
VISIBLE = HIDDEN | {
    "narrow": Gaussian(0.5, energy="denoising"),
    "learned": Gaussian(learn_sigma=True),
}
RULES = {
    "cd": ContrastiveDivergence(),
    "gibbs": ContrastiveDivergence(2, "sample", dropout=0.1),
    "pcd": PersistentContrastiveDivergence(chains=3, centred=True),
    "sparse": ContrastiveDivergence(1, "sample", centred=True, sparsity=Sparsity(0.1)),
    "dsm": DenoisingScoreMatching(dropout=0.1),
    "msda": MarginalisedDenoising(),
}
COMBINATIONS = list(itertools.product(VISIBLE, HIDDEN, ["dense", "convolutional"], RULES))
COMBINATIONS += itertools.product(VISIBLE, ["pooling"], ["convolutional"], RULES)


def is_valid(visible, hidden, connectivity, rule):
    return {
        "cd": visible != "learned",
        "gibbs": True,
        "pcd": True,
        "sparse": hidden != "gaussian",
        "dsm": visible not in ("bernoulli", "relu"),
        "msda": connectivity == "dense" and visible not in ("narrow", "learned"),
    }[rule]


def make_layer(visible, hidden, connectivity):
    outputs = ProbabilisticMaxPooling() if hidden == "pooling" else HIDDEN[hidden].fresh()
    units = {"visible": VISIBLE[visible].fresh(), "hidden": outputs}
    if connectivity == "dense":
        return Dense(**units)
    return Convolutional(4, (2, 3), stride=(2, 1), padding="same", pool=2, **units)


@torch.no_grad()
def after_one_update(untrained, rule, inputs, seed):
    layer, rule = copy.deepcopy((untrained, rule))
    visible = layer.as_visible(inputs)
    if isinstance(rule, ClosedFormRule):
        rule.solve(layer, rule.accumulate(layer, visible))
        return layer
    gradients, parameters = rule.gradients(layer, visible, Noise(seed)), layer.state_dict()
    assert_close(parameters, untrained.state_dict(), atol=0, rtol=0)
    assert gradients.keys() == rule.trained_parameters(layer).keys()
    for name, gradient in gradients.items():
        assert (gradient.shape, gradient.dtype) == (parameters[name].shape, inputs.dtype)
        parameters[name].sub_(1e-3 * gradient / gradient.abs().max().clamp(min=1))
    return layer


@pytest.mark.parametrize(
    ("visible", "hidden", "connectivity", "rule"), [c for c in COMBINATIONS if is_valid(*c)]
)
@settings(max_examples=3, derandomize=True, database=None, deadline=None)
@given(
    batch=st.integers(1, 5),
    shape=st.tuples(st.integers(1, 3), st.integers(4, 7), st.integers(4, 7)),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
@example(batch=1, shape=(3, 5, 7), dtype=torch.float32)
def test_a_valid_combination_meets_the_contract(
    visible, hidden, connectivity, rule, batch, shape, dtype
):
    inputs = torch.rand(batch, *shape, dtype=dtype, generator=torch.Generator().manual_seed(0))
    inputs[:, 0, 0, 0] = 0  # a constant column
    original, global_state = inputs.clone(), torch.get_rng_state()
    untrained, rule = make_layer(visible, hidden, connectivity), RULES[rule]
    check_contract(untrained, rule, shape, batch, dtype)
    untrained.build(shape)
    rule.build(untrained)
    untrained.to(dtype).reset(Init(), Noise(0))

    # An update moves the weights, and depends on the seed and on nothing else.
    layer, again, other = (after_one_update(untrained, rule, inputs, seed) for seed in (1, 1, 2))
    assert all(parameter.isfinite().all() for parameter in layer.parameters())
    assert not torch.equal(layer.weight, untrained.weight)
    assert torch.equal(layer.weight, again.weight)
    assert torch.equal(layer.weight, other.weight) == isinstance(rule, ClosedFormRule)

    # The metrics work for all units.
    state = layer.as_visible(inputs)
    energy, reconstruction = layer.free_energy(state), layer.reconstruct(state)
    assert (energy.shape, reconstruction.shape) == ((batch,), state.shape)
    assert energy.isfinite().all() and reconstruction.isfinite().all()

    # An output is the example's own, and survives folding.
    outputs = layer(inputs)
    assert outputs.shape == (batch, *layer.output_shape)
    exact = copy.deepcopy(layer).double()
    assert_close(exact(inputs[-1:].double()), exact(inputs.double())[-1:])
    # In float32 a sum's order changes with the batch, and it rounds as its largest terms do.
    rounding = 1e-5 + 1.3e-6 * outputs.abs().max().item()
    assert_close(layer(inputs[-1:]), outputs[-1:], rtol=0, atol=rounding)
    layer.fold()
    assert_close(layer(inputs), outputs)

    assert torch.equal(inputs, original)
    assert torch.equal(torch.get_rng_state(), global_state)


@pytest.mark.parametrize(
    ("visible", "hidden", "connectivity", "rule"), [c for c in COMBINATIONS if not is_valid(*c)]
)
def test_an_invalid_combination_is_refused_before_shapes_are_known(
    visible, hidden, connectivity, rule
):
    layer = make_layer(visible, hidden, connectivity)
    reason = "can be off" if rule == "sparse" else r"sigma|Gaussian visible|dense layer"
    with pytest.raises(ConfigError, match=reason):
        RULES[rule].check(layer)


class OwnNoise(DenoisingScoreMatching):
    def loss(self, layer, visible, noise):
        return super().loss(layer, visible + torch.randn_like(visible), noise)


class InPlace(DenoisingScoreMatching):
    def loss(self, layer, visible, noise):
        return super().loss(layer, visible.clamp_(max=0.5), noise)


class Untied(Dense):
    def down(self, hidden, bias):
        return super().down(2 * hidden, bias)


class AcrossTheBatch(Dense):
    def pool(self, hidden):
        return hidden - hidden.mean(0)


@pytest.mark.parametrize(
    ("layer", "rule", "promise"),
    [
        (Dense(4, Gaussian()), OwnNoise(), "from the `noise` argument"),
        (Dense(4, Gaussian()), InPlace(), "left as they were"),
        (Untied(4), None, "transpose"),
        (AcrossTheBatch(4), None, "rest of its batch"),
    ],
)
def test_a_broken_promise_is_named(layer, rule, promise):
    with pytest.raises(AssertionError, match=promise):
        check_contract(layer, rule)
