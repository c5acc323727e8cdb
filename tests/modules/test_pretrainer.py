from itertools import pairwise

import pytest
import torch

from lit_pretrain import runs
from lit_pretrain.errors import ConfigError, DataError, RunError, TrainingError
from lit_pretrain.layers import Convolutional, Dense, Gaussian, Init, NoisyReLU, Standardisation
from lit_pretrain.modules import LayerPlan, Pretrainer
from lit_pretrain.rules import DenoisingScoreMatching, GradientRule, MarginalisedDenoising


class Still(GradientRule):
    """Keeps the batches that it is given, and has a gradient of zero."""

    def __init__(self):
        super().__init__()
        self.batches = []

    def gradients(self, layer, visible, noise):
        self.batches.append(visible.clone())
        return {name: torch.zeros_like(p) for name, p in layer.named_parameters()}


def standardised_stack(**settings):
    layers = {
        "h1": LayerPlan(Dense(8, Gaussian()), epochs=3),
        "h2": LayerPlan(Dense(5), epochs=3, inputs="samples"),
    }
    return Pretrainer(layers, [Standardisation()], **settings)


def test_each_layer_moves_only_in_its_own_epochs(pretrainer, toy, train, watch, weights):
    before = watch("on_train_epoch_start", lambda stage: weights(stage.network))
    stage = train(pretrainer(), toy(), before)
    states = [*before.seen, weights(stage.network)]
    moved = [
        {name.split(".")[1] for name in old if not torch.equal(old[name], new[name])}
        for old, new in pairwise(states)
    ]
    assert moved == [{"h1"}, {"h1"}, {"h2"}, {"h2"}]
    assert not stage.network.untrained


def test_a_convolutional_stack_with_a_rule_for_each_layer_learns(toy, train, watch):
    first = Convolutional(4, 3, visible=Gaussian(0.4, learn_sigma=True), hidden=NoisyReLU())
    second = Convolutional(3, 2, padding="full", visible=NoisyReLU(), hidden=NoisyReLU())
    layers = {
        "conv1": LayerPlan(first, DenoisingScoreMatching(), epochs=5, optimizer="adam", lr=0.02),
        "conv2": LayerPlan(second),
    }
    images = toy().split("val").inputs()

    def error(stage):
        return stage.network.layers["conv1"].reconstruction_error(images)

    start = watch("on_train_start", error)
    stage = train(Pretrainer(layers), toy(), start)
    assert error(stage) < start.seen[0] / 2
    assert stage(images).shape == (45, 3, 5, 5)


def test_a_short_last_batch_is_used_and_every_epoch_has_its_own_order(toy, train):
    rule, data = Still(), toy(size=13, batch_size=10)
    train(Pretrainer({"h1": LayerPlan(Dense(4), rule, epochs=2)}), data)
    assert [len(batch) for batch in rule.batches] == [10, 3, 10, 3]
    first, second = torch.cat(rule.batches).split(13)
    everything = data.split("unlabelled").inputs().flatten(1)
    assert torch.equal(first.unique(dim=0), everything.unique(dim=0))
    assert torch.equal(second.unique(dim=0), everything.unique(dim=0))
    assert not torch.equal(first, second)


@pytest.mark.parametrize("inputs", ["means", "samples"])
def test_an_upper_layer_gets_means_or_fresh_samples(toy, train, inputs):
    rule, data = Still(), toy(shuffle=False)
    upper = LayerPlan(Dense(4), rule, epochs=2, inputs=inputs)
    stage = train(Pretrainer({"h1": LayerPlan(Dense(8)), "h2": upper}), data)
    first, second = torch.cat(rule.batches).split(60)
    if inputs == "means":
        means = stage.network.input_to("h2", data.split("unlabelled").inputs())
        torch.testing.assert_close(first, means)
    else:
        assert first.unique().tolist() == [0, 1]
        assert not torch.equal(first, second)


def test_decay_follows_its_formula(toy, train, watch, weights):
    plan = LayerPlan(Dense(4), Still(), lr=0.1, l1=0.02, l2=0.3)
    start = watch("on_train_start", lambda stage: weights(stage.network)["stack.h1.weight"])
    stage = train(Pretrainer({"h1": plan}), toy(batch_size=60), start)
    [old] = start.seen
    expected = old - 0.1 * (0.02 * old.sign() + 0.3 * old)
    torch.testing.assert_close(stage.network.layers["h1"].weight, expected)


def test_each_layer_has_its_own_schedule(pretrainer, toy, train, watch):
    rates = watch(
        "on_train_batch_end", lambda s: [o.param_groups[0]["lr"] for o in s.trainer.optimizers]
    )
    train(pretrainer({"schedule": "linear"}), toy(), rates)
    expected = pytest.approx([0.1 * (1 - (step + 0.5) / 6) for step in range(6)])
    assert [first for first, _ in rates.seen[:6]] == expected
    assert [second for _, second in rates.seen[6:]] == expected


@pytest.mark.parametrize(("budget", "passes"), [(2**20, 0), (0, 6)])
def test_frozen_output_is_not_recomputed_if_it_fits(toy, train, watch, budget, passes):
    stage, sizes = standardised_stack(cache_bytes=budget), []

    def count(stage):
        stage.network.layers["h1"].register_forward_hook(lambda _, x, y: sizes.append(len(y)))

    train(stage, toy(batch_size=30), watch("on_train_start", count))
    assert sizes.count(30) == passes


@pytest.mark.parametrize(
    ("budget", "trainer"),
    [(0, {}), (2**20, {"reload_dataloaders_every_n_epochs": 1})],
    ids=["no budget", "reloaded loader"],
)
def test_cached_equals_uncached(toy, train, budget, trainer):
    cached = train(standardised_stack(), toy(), precision="64-true")
    plain = train(standardised_stack(cache_bytes=budget), toy(), precision="64-true", **trainer)
    torch.testing.assert_close(cached.network.state_dict(), plain.network.state_dict())


def test_a_second_fit_still_preprocesses_its_input(toy, train):
    rule = Still()
    stage = Pretrainer({"h1": LayerPlan(Dense(4, Gaussian()), rule, epochs=2)}, [Standardisation()])
    train(train(stage, toy()), toy())
    first, second = torch.cat(rule.batches).chunk(2)
    assert torch.equal(first, second)


def test_msda_is_solved_from_all_batches_layer_by_layer(toy, train):
    layers = {name: LayerPlan(Dense(), MarginalisedDenoising()) for name in ("h1", "h2")}
    data = toy(size=63)
    stage = train(Pretrainer(layers), data, precision="64-true")
    rule, inputs = MarginalisedDenoising(), data.split("unlabelled").inputs().double().flatten(1)
    for layer in stage.network.layers.values():
        expected = Dense()
        expected.build((36,))
        rule.solve(expected.double(), rule.accumulate(expected, inputs))
        torch.testing.assert_close(layer.state_dict(), expected.state_dict())
        inputs = expected(inputs).detach()
    assert not stage.network.untrained


@pytest.mark.parametrize(
    ("limit", "error", "untrained"),
    [
        ({"max_epochs": 2}, ConfigError, "h2"),
        ({"max_epochs": 0}, ConfigError, "h1, h2"),
        ({"max_steps": 0}, TrainingError, "h1, h2"),
        ({"max_steps": 4}, TrainingError, "h2"),
        ({"max_steps": 6}, TrainingError, "h2"),
        ({"limit_train_batches": 0}, TrainingError, "h1, h2"),
    ],
)
def test_stopping_short_names_the_untrained_layers(pretrainer, toy, train, limit, error, untrained):
    with pytest.raises(error, match=f"(leave|left) {untrained} untrained"):
        train(pretrainer(), toy(), **limit)


def test_a_stack_that_stopped_short_is_no_starting_point(
    pretrainer, classifier, toy, train, tmp_path
):
    stage = pretrainer()
    with pytest.raises(TrainingError):
        train(stage, toy(), max_steps=6)
    runs.save(stage.network, tmp_path / "model.ckpt")
    with pytest.raises(RunError, match="untrained layers: h2"):
        train(classifier(pretrained=tmp_path), toy())
    tuner = classifier()
    tuner.start_from(stage.network)
    with pytest.raises(ConfigError, match=r"untrained layers.*h2"):
        train(tuner, toy())


def test_fast_dev_run_takes_one_step_in_each_layer(pretrainer, toy, train, watch):
    steps = watch("on_train_batch_end", lambda stage: stage.layer_name)
    train(pretrainer(), toy(), steps, fast_dev_run=True)
    assert steps.seen == ["h1", "h2"]


def test_pretraining_goes_on_from_a_run(pretrainer, toy, train, watch, weights):
    parent, child = train(pretrainer(), toy()), pretrainer()
    original = weights(parent.network)
    child.start_from(parent.network)
    start = watch("on_train_start", lambda stage: weights(stage.network))
    train(child, toy(), start)
    torch.testing.assert_close(start.seen[0], original, rtol=0, atol=0)
    torch.testing.assert_close(parent.network.state_dict(), original, rtol=0, atol=0)


def test_a_fine_tuned_run_cannot_be_pretrained(pretrainer, classifier, toy, train):
    stage = pretrainer()
    stage.start_from(train(classifier(), toy()).network)
    with pytest.raises(ConfigError, match="fine-tuned run"):
        train(stage, toy())


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ({}, "at least one layer"),
        ({"h1": LayerPlan(Dense(4), inputs="samples")}, "h1: it has no layer below"),
        ({"h1": LayerPlan(Dense(4), DenoisingScoreMatching())}, "h1: score matching needs Gauss"),
        (
            {"h1": LayerPlan(Dense(4, hidden=NoisyReLU())), "h2": LayerPlan(Dense(4))},
            "h2: its Bernoulli visible units can't model",
        ),
    ],
)
def test_a_meaningless_stack_is_refused_at_once(layers, cause):
    with pytest.raises(ConfigError, match=cause):
        Pretrainer(layers)


@pytest.mark.parametrize("setting", [{"epochs": 0}, {"lr": 0}, {"momentum": 1}, {"l2": -1}])
def test_a_plan_out_of_range_is_refused(setting):
    with pytest.raises(ConfigError, match=next(iter(setting)).removesuffix("s")):
        LayerPlan(Dense(4), **setting)


def test_data_that_is_not_finite_is_refused(pretrainer, toy, train):
    with pytest.raises(DataError, match="NaN or infinite"):
        train(pretrainer(), toy(gain=float("nan")))


def test_a_layer_that_is_off_for_every_input_is_dead(toy, train):
    plan = LayerPlan(Dense(4, hidden=NoisyReLU()), Still(), init=Init(scale=0))
    with pytest.raises(TrainingError, match="Layer h1 is dead"):
        train(Pretrainer({"h1": plan}), toy())


def test_a_fresh_visible_bias_can_start_at_the_means_of_its_input(pretrainer, toy, train):
    plan = {"visible_bias": "data", "lr": 1e-9}
    network = train(pretrainer(plan), toy()).network
    for name, layer in network.layers.items():
        means = network.input_to(name, toy().split("unlabelled").inputs()).flatten(1).mean(0)
        torch.testing.assert_close(layer.visible_bias.sigmoid(), means, atol=1e-3, rtol=0)
    network.layers["h1"].visible_bias.data.fill_(3)
    further = pretrainer(plan)
    further.start_from(network)
    assert (train(further, toy()).network.layers["h1"].visible_bias - 3).abs().max() < 1e-5
