from dataclasses import replace

import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from sklearn.linear_model import Ridge
from torch.testing import assert_close

from lit_pretrain import FineTuner, training
from lit_pretrain.datamodules import DataModule, Dataset, Examples
from lit_pretrain.datamodules.features import Features
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Backbone, Network, Resize
from lit_pretrain.modules import RidgeProbe, ridge
from lit_pretrain.modules.probe_search import ProbeSearch
from lit_pretrain.noise import Noise
from lit_pretrain.transforms import Symmetries


class Marks(DataModule):
    """A bright square on noise, whose place in the image or whose colour is the class."""

    def __init__(self, kind, **settings):
        super().__init__(**settings)
        self.kind = kind

    def load(self):
        def examples(count, seed):
            random, labels = torch.Generator().manual_seed(seed), torch.arange(count) % 2
            images = 0.3 * torch.rand(count, 3, 16, 16, generator=random)
            for image, label in zip(images, labels, strict=True):
                self.mark(image, int(label), random)
            return Examples(images, labels)

        return Dataset(["a", "b"], examples(24, 0), examples(40, 1), examples(40, 2))

    def mark(self, image, label, random):
        if self.kind == "side":
            image[:, :, 8 * label : 8 * label + 8] += 0.7
            return
        centre = image[:, 3:13, 3:13].clone()
        centre[label] += 0.15
        image.copy_(
            torch.rand(3, 4, 4, generator=random).repeat_interleave(4, 1).repeat_interleave(4, 2)
        )
        image[:, 3:13, 3:13] = centre


@pytest.fixture
def layers(tiny_weights):
    return {"net": Backbone("test_resnet", tiny_weights("test_resnet"), size=32, depths=3)}


@pytest.mark.parametrize("features", [5, 40])
def test_the_solution_is_scikit_learns(features):
    rows, targets, weights = torch.randn(20, features) + 1, torch.randn(20, 3), torch.rand(20) + 0.1
    expected = Ridge(0.3).fit(rows.double(), targets.double(), weights.double())
    found = ridge.solve(ridge.Rows(rows, targets, weights), 0.3)
    np.testing.assert_allclose(found.weight, expected.coef_, atol=1e-5)
    np.testing.assert_allclose(found.bias, expected.intercept_, atol=1e-5)


def test_held_out_answers_are_those_of_fitting_without_each_unit_in_any_view():
    views, units = (
        list(torch.randn(2, 12, 30) / 5),
        torch.tensor([0, 0, 0, 1, 2, 2, 3, 4, 4, 5, 9, 1]),
    )
    problem = ridge.Problem(torch.randn(12, 2), torch.rand(12) + 0.5, units)
    trial = ridge.best_trial(views, problem)
    for unit in units.unique():
        kept = units != unit
        rows = ridge.Rows(
            torch.cat([view[kept] for view in views]),
            problem.targets[kept].repeat(2, 1),
            problem.weights[kept].repeat(2),
        )
        weight, bias = vars(ridge.solve(rows, trial.penalty)).values()
        expected = views[0][~kept].double() @ weight.T + bias
        assert_close(trial.answers[~kept], expected, atol=0.01, rtol=0)


def test_it_takes_the_depth_that_knows_the_labels(layers):
    (network := Network((3, 16, 16), layers)), (labels := torch.arange(40) % 2)
    (name, span), features = (
        next(iter(network.layers["net"].depth_spans.items())),
        torch.randn(40, *network.feature_shape),
    )
    features[:, span] += 2 * labels[:, None]

    def given(*_):
        return features

    given.network, problem = (
        network,
        ridge.Problem(labels[:, None].float(), torch.ones(40), torch.arange(40)),
    )
    assert ProbeSearch(given, None, problem).best([1.0], [False], [False]).depth == name


@pytest.mark.usefixtures("single_precision")
def test_flips_are_refused_where_they_change_the_label_unless_they_are_asked_for(layers, train):
    data = Marks("side")
    probe, test = train(RidgeProbe(layers=layers), data), data.split("test")
    assert probe.network.symmetries == [] and probe.global_step == 1
    scores = training.scores(probe.network, test)
    assert (scores.argmax(1) == test.labels).all()
    assert_close(probe.scores_of(probe.network, test), scores, atol=1e-3, rtol=1e-3)
    forced = train(RidgeProbe(layers=layers, flips=True, turns=False), data).network
    assert forced.symmetries == ["flips"]
    assert training.scores(forced, test).softmax(1).max(1).values.mean() < 0.9


def test_a_crop_and_symmetries_are_learned_kept_and_handed_on(layers, train, tmp_path, monkeypatch):
    data, saver = Marks("centre"), ModelCheckpoint(tmp_path, "part", every_n_train_steps=1)
    probe = train(RidgeProbe(layers=layers), data, saver, max_steps=1)
    assert probe.network.layers["net"].resize.crop == 0.6 and probe.network.symmetries
    assert "the central 60% of each side" in probe.choices
    resumed = train(RidgeProbe(layers=layers), data, resume=tmp_path / "part.ckpt", max_steps=1)
    assert resumed.network.describe() == probe.network.describe()
    assert_close(resumed.network.state_dict(), probe.network.state_dict(), rtol=0, atol=0)

    used = []
    monkeypatch.setattr(Symmetries, "__call__", lambda own, images, _: used.append(own) or images)
    (tuner := FineTuner(layers=layers)).start_from(probe.network)
    assert train(tuner, data, max_steps=1).network.layers["net"].resize.crop == 0.6
    assert used == [Symmetries(**dict.fromkeys(probe.network.symmetries, True))]


def test_examples_beyond_those_searched_count_as_much_as_those_with_views(
    layers, train, monkeypatch
):
    totals, solve = [], ridge.solve

    def weighing(rows, penalty):
        totals.append(rows.weights @ rows.targets)
        return solve(rows, penalty)

    class Uneven(Marks):
        def load(self):
            data = super().load()
            return replace(data, pool=data.pool[torch.tensor([*range(0, 24, 2), 1, 3, 5])])

    monkeypatch.setattr(ridge, "solve", weighing)
    monkeypatch.setattr("lit_pretrain.modules.ridge_probe.MOST_SEARCHED", 6)
    train(RidgeProbe(layers=layers, flips=True, turns=True, crop=1), Uneven("centre"))
    assert_close(totals, [torch.tensor([4.0 * 12, 4.0 * 3])])


def test_a_quantity_is_answered_in_its_own_units(train):
    class Line(DataModule):
        def load(self):
            inputs = torch.randn(60, 4, generator=torch.Generator().manual_seed(0))
            every = Examples(inputs, 500 + 30 * inputs[:, 0])
            return Dataset(["price"], every[:40], every[40:], every[40:], regression=True)

    network, test = train(RidgeProbe(layers={}), Line()).network, Line().split("test")
    assert_close(training.scores(network, test)[:, 0], test.labels, atol=0.5, rtol=0)
    with pytest.raises(ConfigError, match="need images"):
        train(RidgeProbe(layers={}, flips=True), Line())


def test_an_images_features_are_computed_once_and_never_for_other_weights(layers, monkeypatch):
    network, images = Network((3, 16, 16), layers).eval(), Examples(torch.rand(12, 3, 16, 16))
    seen, layer = [], network.layers["net"]
    layer.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    first = Features(network)(images[:8])
    again = Features(network)(Examples(images.inputs().flip(0)))
    assert len(seen) == 12 and torch.equal(again.flip(0)[:8], first)
    for change in (lambda: layer.resize.crop_to(0.5), lambda: layer.initialise(None, Noise(0))):
        change()
        assert_close(Features(network)(images), network(images.inputs()), atol=0.1, rtol=0.05)
        assert not torch.allclose(Features(network)(images[:8]), first)


@pytest.mark.parametrize(
    ("symmetries", "width", "count"),
    [(Symmetries(), 3, 1), (Symmetries(True), 3, 2), (Symmetries(turns=True), 3, 4),
     (Symmetries(True, True), 3, 8), (Symmetries(True, True), 4, 4)],
)  # fmt: skip
def test_symmetries_draw_every_allowed_view_and_no_other(symmetries, width, count):
    images = torch.rand(1, 2, 3, width).expand(200, -1, -1, -1)
    assert len(symmetries(images, Noise(0)).unique(dim=0)) == count


def test_resizing_before_the_distortion_changes_nothing_else(toy, train, classifier):
    class Small(toy):
        def load(self):
            data, step = super().load(), Resize(4)
            step.build((1, 6, 6))
            small = Examples(step(data.pool.inputs()), data.pool.labels)
            return replace(data, pool=small, val=small, test=small)

    early = train(classifier(preprocessing=[Resize(4)]), toy().variant(seed=1)).network
    assert_close(
        early.state_dict(), train(classifier(), Small().variant(seed=1)).network.state_dict()
    )


def test_any_network_is_also_fitted_to_all_mirrored_images_if_asked(toy, train, monkeypatch):
    monkeypatch.setattr("lit_pretrain.modules.ridge_probe.MOST_SEARCHED", 12)
    images = toy().split("test").inputs()
    for flips in (True, None):
        network = train(RidgeProbe(layers={}, flips=flips), toy()).network
        gap = (network(images) - network(images.flip(-1))).abs().mean() / network(images).std()
        assert (gap < 0.2) == bool(flips)
