import itertools

import pytest
import torch
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Dense, Gaussian
from lit_pretrain.rules import MarginalisedDenoising


def least_squares(data, deletion, ridge):
    """Weight and bias that best undo every pattern of deletions, weighted by its probability."""
    count, width = data.shape
    inputs = [ridge**0.5 * torch.eye(width, width + 1).double()]
    targets = [torch.zeros(width, width).double()]
    for kept in itertools.product([0, 1], repeat=width):
        root = ((1 - deletion) ** sum(kept) * deletion ** (width - sum(kept))) ** 0.5
        inputs.append(root * torch.cat([data * torch.tensor(kept), data.new_ones(count, 1)], 1))
        targets.append(root * data)
    solution = torch.linalg.lstsq(torch.cat(inputs), torch.cat(targets), driver="gelsd").solution
    return solution[:-1].T, solution[-1]


@pytest.mark.parametrize("ridge", [1e-5, 2.0])
@pytest.mark.parametrize("deletion", [0, 0.2, 0.5])
@pytest.mark.parametrize("constant", [None, 0, 1], ids=["varied", "zero-column", "one-column"])
def test_the_closed_form_is_least_squares_over_all_deletions(built, constant, deletion, ridge):
    data = torch.rand(13, 4).double() @ torch.rand(4, 4).double()
    if constant is not None:
        data[:, 2] = constant
    layer, rule = built(Dense(), (4,)), MarginalisedDenoising(deletion, ridge)
    first, last = (rule.accumulate(layer, batch) for batch in data.split(10))
    rule.solve(layer, {name: first[name] + last[name] for name in first})
    weight, bias = least_squares(data, deletion, ridge)
    assert_close(layer.weight, weight)
    assert_close(layer.hidden_bias, bias)
    assert_close(layer(data), torch.sigmoid(data @ weight.T + bias))


def test_a_single_precision_layer_is_solved_accurately_from_collinear_data():
    data = torch.rand(500, 1).expand(-1, 3)
    layer, rule = Dense(hidden=Gaussian()), MarginalisedDenoising(noise=0)
    layer.build((3,))
    rule.solve(layer, rule.accumulate(layer, data))
    assert_close(layer.weight, torch.full((3, 3), 1 / 3))


def test_a_layer_of_another_width_than_its_input_is_refused(built):
    with pytest.raises(ConfigError, match="as wide as its input, 4"):
        MarginalisedDenoising().build(built(Dense(3), (4,)))


@pytest.mark.parametrize("settings", [{"noise": 1}, {"noise": -0.1}, {"ridge": 0}])
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        MarginalisedDenoising(**settings)
