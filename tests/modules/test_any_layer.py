"""Layers that aren't RBMs, rules that compare views, and modules that read several splits."""

from importlib import import_module

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn

from lit_pretrain import LayerPlan, LinearProbe, Pretrainer, runs
from lit_pretrain.callbacks import MaxNorm, Monitor, Pictures, Reinitialisation, Rollback
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Dense, Gaussian, Init, Layer, ModuleLayer
from lit_pretrain.layers.part import subclasses
from lit_pretrain.noise import Noise
from lit_pretrain.rules import ContrastiveDivergence
from lit_pretrain.testing import check_contract
from lit_pretrain.transforms import Transform


@pytest.fixture(scope="module")
def own(own_data):
    return import_module("own_parts")


def test_a_module_and_a_rule_of_views_meet_the_contract(own):
    check_contract(own.Normalised(dropout=0.5), own.TwoViews())
    check_contract(Dense(4), own.TwoViews())


def test_a_rule_for_rbms_refuses_another_layer_when_the_config_is_read(own):
    with pytest.raises(ConfigError, match="trains one RBM, and not a Normalised"):
        Pretrainer({"h1": LayerPlan(own.Normalised(), ContrastiveDivergence())})


def test_one_plan_trains_several_layers_with_the_usual_callbacks(
    own, toy, train, watch, weights, tmp_path
):
    top = LayerPlan(Dense(5), own.TwoViews(), epochs=2, lr=0.1, from_layer="h1")
    stage = Pretrainer({"h1": LayerPlan(own.Normalised()), "h2": top})
    start = watch("on_train_start", lambda module: weights(module.network))
    train(stage, toy(), start, Monitor(), MaxNorm(1.0), Pictures(), default_root_dir=tmp_path)
    assert stage.trainer.current_epoch == 2 and not stage.network.untrained
    for name in ("stack.h1.module.1.weight", "stack.h2.weight"):
        assert not torch.equal(stage.network.state_dict()[name], start.seen[0][name])
    assert not any("projector" in name for name in stage.network.state_dict())


def test_a_rules_projector_depends_on_the_seed_alone(own, toy, train, same):
    def fit(global_seed):
        torch.manual_seed(global_seed)
        stage = Pretrainer({"h1": LayerPlan(own.Normalised(), own.TwoViews())})
        return train(stage, toy().variant(seed=1))

    assert same(fit(1), fit(2))


def test_a_last_batch_of_one_joins_the_batch_before(own, toy, train):
    stage = train(Pretrainer({"h1": LayerPlan(Dense(4), own.TwoViews())}), toy(41))
    assert stage.global_step == 2
    with pytest.raises(ConfigError, match="batches of 2 or more"):
        train(Pretrainer({"h1": LayerPlan(Dense(4), own.TwoViews())}), toy(batch_size=1))


@pytest.mark.parametrize("cache_bytes", [0, 2**20])
@pytest.mark.parametrize("kind", [LinearProbe, Pretrainer])
def test_frozen_layers_are_in_eval_mode(own, classifier, toy, train, watch, kind, cache_bytes):
    frozen = own.Normalised(pretrained=True, dropout=0.5)
    if kind is Pretrainer:
        plans = {"h1": LayerPlan(frozen), "h2": LayerPlan(Dense(4, Gaussian()), epochs=2)}
        stage = Pretrainer(plans, cache_bytes=cache_bytes)
    else:
        stage = classifier(LinearProbe, layers={"h1": frozen}, cache_bytes=cache_bytes)
    modes = watch("on_train_batch_start", lambda m: m.network.layers["h1"].module[3].training)
    norm = train(stage, toy(), modes, limit_val_batches=1.0).network.layers["h1"].module[2]
    assert modes.seen and not any(modes.seen)
    assert norm.num_batches_tracked == 0 and not norm.running_mean.any()


def test_outside_weights_are_loaded_once_kept_and_never_fetched_by_load(
    own, classifier, toy, train, tmp_path
):
    before = own.Normalised.downloads
    stage = train(classifier(LinearProbe, layers={"h1": own.Normalised(pretrained=True)}), toy())
    runs.save(stage.network, tmp_path / "model.ckpt")
    loaded = runs.load(tmp_path / "model.ckpt").layers["h1"]
    assert torch.equal(loaded.module[1].weight, torch.eye(6, 36))
    loaded.fresh().build((1, 6, 6))
    assert own.Normalised.downloads == before + 1


def test_our_layers_are_stored_under_one_package_wherever_their_files_lie():
    ours = [kind for kind in subclasses(Layer) if kind.__module__.startswith("lit_pretrain.")]
    assert len(ours) > 3
    assert all(Layer.named(f"lit_pretrain.layers.{kind.__name__}") is kind for kind in ours)


@pytest.mark.parametrize("name", ["h1.9", "h2.weight"])
def test_a_part_that_is_not_there_is_named(own, classifier, toy, train, name):
    layers = {"h1": own.Normalised(), "h2": Dense(4)}
    with pytest.raises(ConfigError, match="no part named"):
        train(classifier(layers=layers, frozen=[name]), toy())
    with pytest.raises(ConfigError, match="no part named"):
        train(classifier(layers=layers), toy(), Reinitialisation([name]))


def test_drawn_batches_resume_exactly_inside_an_epoch(own, classifier, toy, train, same, tmp_path):
    def fit(*callbacks, resume=None):
        return train(classifier(own.Consistent), toy().variant(seed=1), *callbacks, resume=resume)

    whole = fit(ModelCheckpoint(tmp_path, "part", every_n_train_steps=4))
    assert same(fit(resume=tmp_path / "part.ckpt"), whole)
    assert not same(train(classifier(), toy().variant(seed=1)), whole)


def test_what_a_stage_learns_from_says_whether_it_is_a_control(own, classifier, pretrainer):
    def is_treatment(stage, about_transfer=False):
        return stage.sources().is_treatment(about_transfer)

    assert not is_treatment(classifier())
    assert not is_treatment(classifier(layers={"h1": own.Normalised()}))
    outside = classifier(layers={"h1": own.Normalised(pretrained=True)})
    assert outside.sources().outside_weights and not is_treatment(outside)
    assert is_treatment(classifier(own.Consistent)) and is_treatment(pretrainer())
    assert not is_treatment(pretrainer(), about_transfer=True)
    assert is_treatment(pretrainer(split="source"), about_transfer=True)


class Unusual(nn.Module):
    """Keeps a matrix fixed, replaces its buffer, and has gains of two axes."""

    def __init__(self):
        super().__init__()
        self.fixed = nn.Parameter(torch.eye(6), requires_grad=False)
        self.norm, self.linear = nn.LayerNorm([6, 6]), nn.Linear(6, 2)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, images):
        self.steps = self.steps + self.training
        return self.linear(self.norm(images @ self.fixed))


class UnusualLayer(ModuleLayer):
    def create(self, input_shape):
        return Unusual()


def test_what_a_module_keeps_fixed_stays_so_and_a_replaced_buffer_is_rolled_back(
    own, classifier, toy, train
):
    tuner, rollback = classifier(layers={"h1": UnusualLayer()}), Rollback()
    tuner.start_from(
        train(Pretrainer({"h1": LayerPlan(UnusualLayer(), own.TwoViews())}), toy()).network
    )
    module = train(tuner, toy(), rollback, max_epochs=4).network.layers["h1"].module
    assert torch.equal(module.fixed, torch.eye(6))
    assert module.steps == 3 + rollback.records[0].step > 6


def test_a_module_is_reinitialised_as_it_was_made_unless_weights_are_asked_for():
    (layer := UnusualLayer()).build((1, 6, 6))
    layer.reset_part("", None, Noise(0))
    assert layer.module.linear.weight.std() > 0.1
    layer.reset(Init("normal", 0.01), Noise(0))
    assert layer.module.linear.weight.std() < 0.03 and (layer.module.norm.weight == 1).all()
    assert torch.equal(layer.module.fixed, torch.eye(6))


def test_a_module_that_mixes_examples_is_refused():
    class AcrossTheBatch(ModuleLayer):
        def create(self, input_shape):
            return nn.TransformerEncoderLayer(8, 2, 16)

    with pytest.raises(ConfigError, match="batch_first"):
        AcrossTheBatch().build((5, 8))


def test_a_rules_loss_is_logged_where_the_layer_has_no_measure(own, toy, train):
    stage = train(Pretrainer({"h1": LayerPlan(own.Normalised(), own.TwoViews())}), toy())
    assert 0 < stage.trainer.callback_metrics["loss_h1"] < 10


def test_a_transform_in_place_leaves_the_other_view_alone(own, toy, train, same):
    def fit(halve):
        kind = type("Halve", (Transform,), {"__call__": lambda _, batch, noise: halve(batch, 2)})
        (rule := own.TwoViews()).views = [kind()], [kind()]
        return train(Pretrainer({"h1": LayerPlan(Dense(4), rule)}), toy().variant(seed=1))

    assert same(fit(torch.Tensor.div), fit(torch.Tensor.div_))


@pytest.mark.parametrize("step", [3, 6])
@pytest.mark.parametrize("validates", [0, 1.0])
@pytest.mark.parametrize("kind", ["pretrainer", "fine-tuner", "by steps"])
def test_lightnings_checkpoint_of_an_epochs_last_step_resumes_exactly(
    pretrainer, classifier, toy, train, same, tmp_path, kind, step, validates
):
    def fit(*callbacks, resume=None):
        data, how = toy().variant(seed=1), {"resume": resume, "limit_val_batches": validates}
        if kind == "pretrainer":
            return train(pretrainer(), data, *callbacks, **how)
        length = {"max_epochs": 4} if kind == "fine-tuner" else {"max_epochs": -1, "max_steps": 12}
        tuner = classifier(lr_scheduler=lambda o: torch.optim.lr_scheduler.StepLR(o, 1, 0.5))
        own = Reinitialisation(["head"], epoch=2), Rollback()
        return train(tuner, data, *own, *callbacks, **length, **how)

    whole = fit(ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=3, save_top_k=-1))
    resumed = fit(resume=tmp_path / f"step={step}.ckpt")
    assert resumed.global_step == 12 and not resumed.network.untrained and same(resumed, whole)
