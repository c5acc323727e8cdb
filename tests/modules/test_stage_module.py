"""What all stages share: seeds, replicas, starting points and a user's own Trainer."""

import pytest
import torch
from pytorch_lightning import Trainer

import lit_pretrain
from lit_pretrain.callbacks import MaxNorm, Reinitialisation, Rollback
from lit_pretrain.datamodules.base import Replicas
from lit_pretrain.errors import ConfigError, DataError, TrainingError
from lit_pretrain.layers import Dense, Gaussian, NoisyReLU, Standardisation
from lit_pretrain.modules import Augmentation, FineTuner, LayerPlan, LinearProbe, Pretrainer
from lit_pretrain.rules import ContrastiveDivergence, DenoisingScoreMatching, MarginalisedDenoising

pytestmark = [
    pytest.mark.filterwarnings("ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning"),
    pytest.mark.filterwarnings("ignore:.*LeafSpec"),
]


@pytest.fixture(params=["pretrain", "fine-tune", "increment", "probe"])
def recipe(request, classifier):
    """Makes a new stage that uses all the noise that it can, and its callbacks."""

    def make():
        scaled = {"preprocessing": [Standardisation()]}
        if request.param == "pretrain":
            rule = ContrastiveDivergence(2, "sample", dropout=0.2)
            layers = {
                "h1": LayerPlan(Dense(8, Gaussian()), rule, epochs=2, l1=0.01, l2=0.01),
                "h2": LayerPlan(Dense(5), optimizer="adam", inputs="samples"),
            }
            return Pretrainer(layers, split="train", **scaled), [MaxNorm(0.1)]
        scaled |= {"statistics": "train", "l2": 0.01}
        if request.param == "probe":
            return classifier(LinearProbe, **scaled), [Rollback()]
        noisy = {"dropout": 0.2, "augmentation": Augmentation(rotation=10), "schedule": "cosine"}
        split = "increment" if request.param == "increment" else "train"
        callbacks = [Reinitialisation(["h1"]), MaxNorm(1.0), Rollback(unit="batch")]
        return classifier(split=split, **noisy, **scaled), callbacks

    return make


@pytest.fixture
def folds(toy):
    return [toy(labels=33, earlier_labels=9, batch_size=10, fold=fold) for fold in range(3)]


@pytest.fixture
def trainer(tmp_path):
    def make(**settings):
        return Trainer(
            accelerator="cpu", default_root_dir=tmp_path, enable_progress_bar=False, **settings
        )

    return make


def test_the_seed_decides_the_weights_and_global_state_does_not(recipe, toy, train, same):
    def fitted(seed, draws):
        torch.manual_seed(seed)
        torch.rand(draws)
        stage, callbacks = recipe()
        return train(stage, toy(), *callbacks)

    first = fitted(1, draws=0)
    assert same(first, fitted(1, draws=9))
    assert not same(first, fitted(2, draws=0))


def test_replicas_equal_separate_fits(recipe, folds, train, same):
    stage, callbacks = recipe()
    together = train(stage, Replicas(folds), *callbacks, precision="64-true").members
    assert not same(*together[:2])
    for member, data in zip(together, folds, strict=True):
        stage, callbacks = recipe()
        alone = train(stage, data, *callbacks, precision="64-true").network
        torch.testing.assert_close(member.state_dict(), alone.state_dict(), rtol=0, atol=1e-9)
        assert not member.untrained


def test_a_diverging_replica_leaves_the_others_alone(recipe, folds, train, watch, same):
    def poison(stage):
        if stage.global_step == 2:
            member = stage.members[1]
            (member.head or member.layers["h1"]).weight.data.fill_(torch.nan)

    healthy, callbacks = recipe()
    train(healthy, Replicas(folds), *callbacks)
    stage, callbacks = recipe()
    train(stage, Replicas(folds), *callbacks, watch("on_train_batch_start", poison))
    assert list(stage.failures) == [1]
    assert "diverged" in stage.failures[1]
    assert same(stage.members[0], healthy.members[0])
    assert same(stage.members[2], healthy.members[2])


def test_training_stops_when_every_replica_has_failed(folds, train):
    stage = Pretrainer({"h1": LayerPlan(Dense(4, Gaussian(), NoisyReLU()), lr=1e9)})
    with pytest.raises(TrainingError, match="h1 diverged"):
        train(stage, Replicas(folds))
    assert list(stage.failures) == [0, 1, 2]


@pytest.mark.parametrize(
    "plan",
    [
        LayerPlan(Dense(4, Gaussian()), DenoisingScoreMatching()),
        LayerPlan(Dense(), MarginalisedDenoising()),
        LayerPlan(Dense(4, Gaussian(learn_sigma=True)), ContrastiveDivergence(1, "sample")),
    ],
)
def test_what_has_no_replica_axis_is_refused(folds, train, plan):
    with pytest.raises(ConfigError, match="h1 can't be trained in replicas"):
        train(Pretrainer({"h1": plan}), Replicas(folds))


def test_each_replica_starts_from_its_own_parent(pretrainer, classifier, folds, train):
    parents, probe = train(pretrainer(), Replicas(folds)).members, classifier(LinearProbe)
    probe.start_from(*parents)
    for parent, member in zip(parents, train(probe, Replicas(folds)).members, strict=True):
        assert torch.equal(parent.layers["h1"].weight, member.layers["h1"].weight)


@pytest.mark.parametrize(
    ("settings", "side", "cause"),
    [
        ({"layers": {"h1": Dense(8)}}, 6, "its layers are h1, h2"),
        ({"layers": {"h1": Dense(9), "h2": Dense(5)}}, 6, "in layer h1, size is 8"),
        ({"layers": {"h1": Dense(8), "h2": Dense(5, hidden=NoisyReLU())}}, 6, "hidden is Bern"),
        ({"preprocessing": [Standardisation()]}, 6, "preprocessing"),
        ({}, 5, "takes 1×6×6 input, but the data is 1×5×5"),
    ],
)
def test_a_parent_of_another_shape_is_refused(
    pretrainer, classifier, toy, train, settings, side, cause
):
    stage = classifier(**settings)
    stage.start_from(train(pretrainer(), toy()).network)
    with pytest.raises(ConfigError, match=cause):
        train(stage, toy(side=side))


@pytest.mark.parametrize("kind", [FineTuner, LinearProbe])
@pytest.mark.parametrize("source", ["Toy", "BoltsStyle"])
def test_a_users_trainer_fits_validates_and_tests(
    pretrainer, classifier, own_data, trainer, toy, kind, source
):
    data, first = getattr(own_data, source), trainer()
    with pytest.warns(UserWarning, match="no `validation_step`"):
        first.fit(pretrainer(), datamodule=data())
    stage = classifier(kind, pretrained=first.checkpoint_callback.best_model_path)
    second, data = trainer(max_epochs=2), data()
    second.validate(stage, datamodule=data, verbose=False)
    second.fit(stage, datamodule=data)
    for split, run in (("val", second.validate), ("test", second.test)):
        [scores], examples = run(stage, datamodule=data, verbose=False), toy().split(split)
        wrong = stage(examples.inputs()).argmax(1) != examples.labels
        assert scores[f"{split}_error"] == pytest.approx(float(wrong.float().mean()))


def test_lightnings_own_checkpoint_of_a_classifier_loads(classifier, own_data, trainer, same):
    stage, fresh, fitter = classifier(), classifier(), trainer(max_epochs=2)
    fitter.fit(stage, datamodule=own_data.BoltsStyle())
    path = fitter.checkpoint_callback.best_model_path
    assert same(lit_pretrain.load(path), stage.network)
    tester = trainer(enable_checkpointing=False)
    tester.test(fresh, datamodule=own_data.BoltsStyle(), ckpt_path=path, verbose=False)
    assert same(fresh, stage)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"dims": (1, 5, 5)}, r"dims are \(1, 5, 5\)"), ({"first_label": 1}, "from 1 to 3")],
)
def test_a_foreign_module_that_misdescribes_itself_is_refused(
    classifier, own_data, train, fault, cause
):
    with pytest.raises(DataError, match=cause):
        train(classifier(), own_data.BoltsStyle(**fault))


def test_a_foreign_module_needs_dims(classifier, own_data, train):
    data = own_data.BoltsStyle()
    del data.dims
    with pytest.raises(ConfigError, match="dims"):
        train(classifier(), data)
