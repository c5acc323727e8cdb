import pytest
import torch

from lit_pretrain import LayerPlan, Pretrainer
from lit_pretrain.callbacks import Reinitialisation
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Convolutional, Dense, Gaussian, ProbabilisticMaxPooling
from lit_pretrain.rules import (
    ContrastiveDivergence,
    DenoisingScoreMatching,
    PersistentContrastiveDivergence,
    Sparsity,
)

POOLED = Convolutional(4, 3, pool=2, hidden=ProbabilisticMaxPooling())


@pytest.mark.parametrize(
    ("layer", "rule"),
    [
        (Dense(8), ContrastiveDivergence),
        (Dense(8, Gaussian()), DenoisingScoreMatching),
        (POOLED, PersistentContrastiveDivergence),
    ],
)
@pytest.mark.parametrize("target", [0.05, 0.15])
def test_each_units_mean_activation_reaches_the_target(train, toy, layer, rule, target):
    plan = LayerPlan(layer, rule(sparsity=Sparsity(target, cost=300)), epochs=10, momentum=0.5)
    layer = train(Pretrainer({"h1": plan}), toy()).network.layers["h1"]
    hidden = layer.hidden_mean(layer.as_visible(toy().split("train").inputs()))
    assert hidden.transpose(0, 1).flatten(1).mean(1).tolist() == pytest.approx(
        [target] * len(layer.weight), abs=0.02
    )


@pytest.mark.parametrize(
    ("layer", "target", "message"),
    [
        (Dense(4, hidden=Gaussian()), 0.1, "units that can be off"),
        (Dense(4), 1.0, "below 1"),
        (POOLED, 0.3, r"below 0\.25"),
        (Dense(4), 0.0, "above 0"),
    ],
)
def test_a_target_out_of_reach_is_refused(layer, target, message):
    with pytest.raises(ConfigError, match=message):
        Pretrainer({"h1": LayerPlan(layer, ContrastiveDivergence(sparsity=Sparsity(target)))})


@pytest.mark.parametrize("layer", [Dense(4), POOLED])
def test_fresh_units_start_at_the_target_even_after_a_reinitialisation(train, toy, layer):
    plan = LayerPlan(layer, ContrastiveDivergence(sparsity=Sparsity(0.2)), lr=1e-9)
    layer = train(Pretrainer({"h1": plan}), toy(), Reinitialisation(["h1"])).layer
    blank = layer.as_visible(torch.zeros(1, 1, 6, 6))
    assert layer.hidden_mean(blank).mean().item() == pytest.approx(0.2, abs=1e-4)
