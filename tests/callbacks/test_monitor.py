import pandas as pd
import pytest
import torch
from tiny_rbms import Joint, tiny

from lit_pretrain import LayerPlan, Pretrainer
from lit_pretrain.callbacks import Monitor
from lit_pretrain.datamodules import Dataset, Examples
from lit_pretrain.layers import (
    Convolutional,
    Dense,
    Gaussian,
    Init,
    NoisyReLU,
    ProbabilisticMaxPooling,
)
from lit_pretrain.modules import Patches
from lit_pretrain.noise import Noise
from lit_pretrain.rules import DenoisingScoreMatching, MarginalisedDenoising
from lit_pretrain.rules.rbm.measures import pseudo_likelihood, stuck_share

ALL = {"pseudo_likelihood", "free_energy_gap", "stuck_share"}


def logged(stage):
    values = stage.trainer.callback_metrics
    return {name: float(values[f"{name}_h1"]) for name in ALL if f"{name}_h1" in values}


@pytest.mark.parametrize("name", ["dense", "pooling"])
def test_the_pseudo_likelihood_sums_each_values_probability_given_the_rest(name):
    joint = Joint(layer := tiny(name).layers["h1"])
    logs, number = joint.log_p_visible, 5
    bits = range(joint.visible[0].numel())
    expected = sum(logs[number] - logs[number].logaddexp(logs[number ^ 1 << bit]) for bit in bits)
    found = pseudo_likelihood(layer, joint.visible[[number] * 2000], Noise(0))
    assert float(found) == pytest.approx(float(expected), rel=0.03)


def test_a_unit_is_stuck_only_if_no_example_or_position_moves_it():
    dense, convolutional = (tiny(name).layers["h1"] for name in ("wide", "convolutional"))
    dense.hidden_bias[:2] = torch.tensor([-50, 50])
    assert stuck_share(dense, torch.rand(9, 3).double()) == pytest.approx(2 / 5)
    convolutional.weight.fill_(50)
    convolutional.hidden_bias.copy_(torch.tensor([-50, -500]))
    images = torch.zeros(9, 1, 2, 3).double()
    images[4, 0, 0, 0] = 1
    assert stuck_share(convolutional, images) == 0.5


def test_the_gap_is_the_free_energy_of_validation_less_that_of_training(train, toy):
    stage = train(Pretrainer({"h1": LayerPlan(Dense(4), lr=0.1)}), toy(), Monitor())
    val, own = (
        stage.layer.free_energy(toy().split(split).inputs().flatten(1)).mean().item()
        for split in ("val", "unlabelled")
    )
    assert logged(stage)["free_energy_gap"] == pytest.approx(val - own, abs=1e-5)


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (LayerPlan(Dense(4, hidden=Gaussian())), ALL),
        (LayerPlan(Convolutional(8, 3, pool=2, hidden=ProbabilisticMaxPooling())), ALL),
        (LayerPlan(Convolutional(8, 3), patches=Patches(4)), ALL),
        (LayerPlan(Dense(4, NoisyReLU(), NoisyReLU())), ALL - {"pseudo_likelihood"}),
        (LayerPlan(Dense(4, Gaussian()), DenoisingScoreMatching()), ALL - {"pseudo_likelihood"}),
        (LayerPlan(Dense(), MarginalisedDenoising()), {"stuck_share"}),
    ],
)
def test_it_logs_what_has_a_meaning_and_leaves_training_alone(train, toy, same, plan, expected):
    watched = train(Pretrainer({"h1": plan}), toy(), Monitor())
    assert logged(watched).keys() == expected
    assert torch.tensor(list(logged(watched).values())).isfinite().all()
    assert same(watched, train(Pretrainer({"h1": plan}), toy()))


def test_data_that_is_sorted_by_class_shows_no_false_gap_and_no_false_means(train, toy):
    inputs = torch.zeros(6000, 4)
    inputs[3000:] = 1
    data, examples = toy(batch_size=6000), Examples(inputs, inputs[:, 0].long())
    data.dataset = Dataset("ab", examples, examples[::10], examples[:0])
    stage = Pretrainer({"h1": LayerPlan(Dense(3), init=Init(scale=3), visible_bias="data")})
    first, last = train(stage, data, Monitor()).layer.free_energy(inputs[[0, -1]]).tolist()
    assert abs(logged(stage)["free_energy_gap"]) < 0.05 * abs(first - last)
    assert stage.layer.visible_bias.abs().max() < 0.1


@pytest.mark.parametrize("loaders", [0, 1, 2])
def test_a_foreign_module_may_have_any_number_of_validation_loaders(train, own_data, loaders):
    data = own_data.BoltsStyle()
    one = data.val_dataloader
    data.val_dataloader = lambda: [one()] * loaders
    stage = train(Pretrainer({"h1": LayerPlan(Dense(4))}), data, Monitor())
    assert ("free_energy_gap" in logged(stage)) == bool(loaders)


def test_without_validation_data_there_is_no_gap(train, toy):
    stage = train(Pretrainer({"h1": LayerPlan(Dense(4))}), toy(labels="all"), Monitor())
    assert logged(stage).keys() == ALL - {"free_energy_gap"}


def test_fit_logs_each_layer_when_enough_steps_have_passed(command, pretrain_config):
    flags = (
        "--model.layers.h1.epochs=5",
        "--trainer.callbacks+=Monitor",
        "--trainer.callbacks.every=6",
    )
    for out, given, epochs in ("own", flags, [1, 3, 4]), ("default", flags[:1], [4]):
        assert command("fit", pretrain_config, *given, "--out", out).status == 0
        log = pd.read_csv(f"{out}/logs/version_0/metrics.csv")
        assert log.epoch[log.pseudo_likelihood_h1.notna()].tolist() == epochs
        assert log.epoch[log.stuck_share_h2.notna()].tolist() == [6]
