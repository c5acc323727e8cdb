import pytest
import torch
from torch import nn
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Dense
from lit_pretrain.rules import GradientRule


class ShrinkWeights(GradientRule):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(3.0).double())

    def loss(self, layer, visible, noise):
        return self.gain * layer.weight.square().sum()


@pytest.mark.parametrize("grad", [False, True])
def test_a_loss_gives_gradients_of_what_it_uses_including_the_rules_own(built, noise, grad):
    layer, rule = built(Dense(2), (3,)), ShrinkWeights()
    with torch.set_grad_enabled(grad):
        found = rule.gradients(layer, torch.rand(4, 3), noise)
    assert_close(found, {"weight": 6 * layer.weight, "rule.gain": layer.weight.square().sum()})
    assert rule.trained_parameters(layer)["rule.gain"] is rule.gain


def test_a_rule_with_neither_loss_nor_gradients_says_what_to_define(built, noise):
    with pytest.raises(NotImplementedError, match="loss or gradients"):
        GradientRule().gradients(built(Dense(2), (3,)), torch.rand(4, 3), noise)


@pytest.mark.parametrize("dropout", [-0.1, 1])
def test_dropout_must_be_a_probability_below_one(dropout):
    with pytest.raises(ConfigError, match="dropout"):
        GradientRule(dropout)
