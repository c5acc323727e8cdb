"""What every combination of units, connectivity and rule must do."""

import itertools

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Bernoulli, Convolutional, Dense, Gaussian, NoisyReLU
from lit_pretrain.rules import (
    ContrastiveDivergence,
    DenoisingScoreMatching,
    MarginalisedDenoising,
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
    "dsm": DenoisingScoreMatching(dropout=0.1),
    "msda": MarginalisedDenoising(),
}
COMBINATIONS = list(itertools.product(VISIBLE, HIDDEN, ["dense", "convolutional"], RULES))


def is_valid(visible, hidden, connectivity, rule):
    return {
        "cd": visible != "learned",
        "gibbs": True,
        "dsm": visible not in ("bernoulli", "relu"),
        "msda": connectivity == "dense" and visible not in ("narrow", "learned"),
    }[rule]


def make_layer(visible, hidden, connectivity):
    units = {"visible": VISIBLE[visible].fresh(), "hidden": HIDDEN[hidden].fresh()}
    if connectivity == "dense":
        return Dense(**units)
    return Convolutional(4, (2, 3), stride=(2, 1), padding="same", pool=2, **units)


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
    check_contract(make_layer(visible, hidden, connectivity), RULES[rule], shape, batch, dtype)


@pytest.mark.parametrize(
    ("visible", "hidden", "connectivity", "rule"), [c for c in COMBINATIONS if not is_valid(*c)]
)
def test_an_invalid_combination_is_refused_before_shapes_are_known(
    visible, hidden, connectivity, rule
):
    layer = make_layer(visible, hidden, connectivity)
    with pytest.raises(ConfigError, match=r"sigma|Gaussian visible|dense layer"):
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
