"""Layers that end finite, alive and useless."""

from functools import partial

import numpy as np
import pytest
import torch

from lit_pretrain.datamodules import Files, Sample
from lit_pretrain.errors import TrainingError
from lit_pretrain.generative.exact import log_partition
from lit_pretrain.layers import Binarisation, Convolutional, Dense, Gaussian
from lit_pretrain.modules import LayerPlan, Pretrainer
from lit_pretrain.rules import (
    ContrastiveDivergence,
    DenoisingScoreMatching,
    PersistentContrastiveDivergence,
)
from lit_pretrain.rules.rbm import collapse
from lit_pretrain.rules.rule import Training


def digits_model(size=12, **settings):
    plan = LayerPlan(Dense(size), PersistentContrastiveDivergence(), **settings)
    return Pretrainer({"h1": plan}, [Binarisation()])


def test_a_collapsed_layer_is_refused(train):
    with pytest.raises(TrainingError, match=r"Layer h1 failed: .* without hidden units"):
        train(digits_model(epochs=50, optimizer="adam", lr=0.1), Sample())


@pytest.mark.parametrize(
    "settings", [{"epochs": 3, "size": 200}, {"epochs": 9, "lr": 0.002}, {"epochs": 30}]
)
def test_short_or_sound_training_passes_unchanged(train, same, monkeypatch, settings):
    def trained():
        torch.manual_seed(0)
        return train(digits_model(**settings), Sample()).network

    checked = trained()
    monkeypatch.setattr(collapse, "shortfall", lambda *_: None)
    assert same(checked, trained())


@pytest.mark.parametrize(
    "layer",
    [Dense(4), Dense(4, Gaussian(0.5)), Convolutional(2, 2)],
    ids=["binary", "gaussian", "conv"],
)
def test_the_bound_is_close_below_log_z(layer):
    layer.build((1, 3, 3))
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.normal_(std=0.5)
        bound = collapse.least_log_partition(layer, layer.as_visible(torch.rand(8, 1, 3, 3)))
        assert 0 < log_partition(layer) - float(bound) < 1


def test_a_false_mode_fails_a_convolution_too():
    layer, images = Convolutional(2, 2), (torch.rand(64, 1, 6, 6) < 0.2).float()
    layer.build((1, 6, 6))
    make_optimizer = partial(LayerPlan(layer, lr=0.1).make_optimizer, rule=ContrastiveDivergence())
    training = Training("h1", 1, 1000, make_optimizer, lambda *_: 1.0)
    layer.match_means([images])
    assert collapse.shortfall(layer, images, training) is None
    with torch.no_grad():
        layer.weight.fill_(4), layer.hidden_bias.fill_(-12)
    assert "without hidden units" in collapse.shortfall(layer, images, training)


def with_learned_sigma(rule, sigma=1.0, **settings):
    layer = Dense(4, Gaussian(sigma, learn_sigma=True))
    return Pretrainer({"h1": LayerPlan(layer, rule, **settings)})


def test_a_runaway_sigma_is_refused(train, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(0, 0.001, (200, 6)))
    stage = with_learned_sigma(ContrastiveDivergence(reconstruction="sample"), min_steps=300)
    with pytest.raises(TrainingError, match=r"Layer h1 diverged .* its sigma has grown"):
        train(stage, Files(tmp_path / "x.npy"))


def test_sigma_may_be_on_its_way_down_or_grow_to_the_rules_noise(train, toy):
    short = with_learned_sigma(ContrastiveDivergence(reconstruction="sample"))
    assert train(short, toy(gain=0.001)).layer.visible.sigma > 0.5
    noisy = with_learned_sigma(DenoisingScoreMatching(1.0), 0.3, optimizer="adam", min_steps=300)
    assert train(noisy, toy(gain=0.001)).layer.visible.sigma > 0.6
