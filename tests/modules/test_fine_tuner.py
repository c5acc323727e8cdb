from functools import partial

import pytest
import torch
from torch.nn import functional as F

from lit_pretrain.errors import ConfigError, TrainingError
from lit_pretrain.layers import Dense, Gaussian, NoisyReLU, Standardisation
from lit_pretrain.layers.replicas import separate
from lit_pretrain.modules import Augmentation, LayerPlan, Pretrainer
from lit_pretrain.noise import Noise
from lit_pretrain.training import evaluate

SGD = partial(torch.optim.SGD, lr=0.1)


@pytest.mark.parametrize("layers", [{}, {"h1": Dense(8, hidden=NoisyReLU())}])
def test_it_learns_from_random_weights(classifier, toy, train, layers):
    stage = train(classifier(layers=layers), toy(), max_epochs=10)
    assert evaluate(stage.network, toy(), "test", "cpu")["test_error"] < 0.1


def test_a_step_descends_the_stated_cost(classifier, toy, train, watch):
    stage = classifier(optimizer=SGD, l1=0.02, l2=0.3, label_smoothing=0.1)
    data, start = toy(batch_size=60), watch("on_train_start", lambda s: separate(s.network))
    train(stage, data, start, max_epochs=1)
    [network], examples = start.seen, data.split("train")
    cost = F.cross_entropy(network(examples.inputs()), examples.labels, label_smoothing=0.1)
    for part in (*network.layers.values(), network.head):
        cost = cost + 0.02 * part.weight.abs().sum() + 0.3 * part.weight.square().sum() / 2
    cost.backward()
    expected = {name: p - 0.1 * p.grad for name, p in network.named_parameters()}
    torch.testing.assert_close(dict(stage.network.named_parameters()), expected)


def test_it_starts_with_the_pretrained_features(classifier, toy, train, watch):
    layer = Dense(8, Gaussian(0.5), NoisyReLU())
    parent = train(Pretrainer({"h1": LayerPlan(layer, lr=0.001)}, [Standardisation()]), toy())
    stage, images = classifier(layers=None), toy().split("val").inputs()
    stage.start_from(parent.network)
    start = watch("on_train_start", lambda stage: stage.network.features(images))
    train(stage, toy(), start)
    torch.testing.assert_close(start.seen[0], parent(images))
    assert not torch.allclose(stage.network.features(images), parent(images))


@pytest.mark.parametrize("refit", [False, True])
def test_preprocessing_is_kept_or_refitted(classifier, toy, train, refit):
    parent = train(classifier(preprocessing=[Standardisation()]), toy())
    stage = classifier(refit_preprocessing=refit)
    stage.start_from(parent.network)
    train(stage, toy(gain=0.5))
    expected = toy(gain=0.5 if refit else 1).split("unlabelled").inputs().mean(0)
    torch.testing.assert_close(stage.network.preprocessing[0].mean, expected)


def test_a_head_is_kept_only_for_the_same_classes(classifier, toy, train, watch):
    parent = train(classifier(), toy()).network
    heads = watch("on_train_start", lambda stage: stage.network.head.weight.clone())
    for kinds in (3, 2):
        stage = classifier()
        stage.start_from(parent)
        train(stage, toy(kinds=kinds), heads)
    assert torch.equal(heads.seen[0], parent.head.weight)
    assert heads.seen[1].shape == (2, 5)


@pytest.mark.parametrize("noise", [{"dropout": 0.5}, {"augmentation": Augmentation(shift=0.2)}])
def test_noise_is_seeded_and_only_for_training(classifier, toy, train, same, noise):
    stage, images = train(classifier(**noise), toy()), toy().split("val").inputs()
    assert same(stage, train(classifier(**noise), toy()))
    assert not same(stage, train(classifier(), toy()))
    assert torch.equal(stage.train()(images), stage.eval()(images))
    assert not torch.equal(stage.training_logits(images, Noise(0)), stage(images))


def test_a_schedule_spans_the_run(classifier, toy, train, watch):
    rates = watch("on_train_batch_start", lambda s: s.trainer.optimizers[0].param_groups[0]["lr"])
    train(classifier(optimizer=SGD, schedule="linear"), toy(), rates, max_epochs=None, max_steps=5)
    assert rates.seen == pytest.approx([0.09, 0.07, 0.05, 0.03, 0.01])


def test_an_increment_trains_with_its_own_statistics(classifier, toy, train, watch):
    data, served = toy(labels=30, earlier_labels=18), []
    stage = classifier(preprocessing=[Standardisation(0)], split="increment", statistics="train")

    def listen(stage):
        stage.network.layers["h1"].register_forward_pre_hook(lambda _, x: served.append(x[0]))

    train(stage, data, watch("on_train_start", listen), max_epochs=1)
    assert len(served[0]) == 12
    torch.testing.assert_close(served[0].mean(0), torch.zeros(1, 6, 6))
    torch.testing.assert_close(served[0].std(0, correction=0), torch.ones(1, 6, 6))
    saved, so_far = stage.network.preprocessing[0], data.split("train").inputs()
    torch.testing.assert_close(saved.mean, so_far.mean(0))
    torch.testing.assert_close(saved.deviation, so_far.std(0, correction=0))


@pytest.mark.parametrize("limit", [{"max_epochs": 0}, {"max_steps": 0}, {"limit_train_batches": 0}])
def test_a_run_without_steps_is_refused(classifier, toy, train, limit):
    with pytest.raises(TrainingError, match="untrained"):
        train(classifier(layers={}), toy(), **limit)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dropout": 1}, "dropout"),
        ({"l1": -1}, "negative"),
        ({"label_smoothing": 1}, "label_smoothing"),
        ({"layers": None}, "layers or a pretrained run"),
        ({"augmentation": Augmentation(flip=True)}, "needs images"),
        ({"schedule": "linear", "lr_scheduler": torch.optim.lr_scheduler.LinearLR}, "not both"),
        ({"optimizer": partial(torch.optim.SGD, lr=-1)}, "learning rate"),
        ({"lr_scheduler": torch.optim.lr_scheduler.StepLR}, "step_size"),
    ],
)
def test_bad_settings_are_refused(classifier, toy, train, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        train(classifier(**settings), toy(flat=True))


def test_a_layer_that_dies_is_named(classifier, toy, train, watch):
    stage = classifier(layers={"h1": Dense(8), "h2": Dense(5, hidden=NoisyReLU())})
    kill = watch("on_train_start", lambda s: s.network.layers["h2"].hidden_bias.data.fill_(-99))
    with pytest.raises(TrainingError, match="Layer h2 is dead"):
        train(stage, toy(), kill)
