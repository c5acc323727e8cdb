import copy
from functools import partial

import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.loggers import CSVLogger
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain.datamodules import DataModule, Dataset, Examples
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Backbone, Dense, NoisyReLU, Standardisation
from lit_pretrain.modules import FineTuner, RidgeProbe, SelfTrainer
from lit_pretrain.transforms import Jitter, Transform


class Brighter(Transform):
    def __call__(self, batch, noise):
        return batch + 5


class Clusters(DataModule):
    """Three round clusters, with so many labelled and unlabelled examples of each."""

    def __init__(self, labelled, unlabelled):
        super().__init__(batch_size=32)
        self.counts = labelled, (100, 100, 100), unlabelled

    def load(self):
        def examples(counts, seed):
            labels = torch.arange(3).repeat_interleave(torch.tensor(counts))
            spread = torch.randn(len(labels), 20, generator=torch.Generator().manual_seed(seed))
            return Examples(spread + 3.5 * torch.eye(3, 20)[labels], labels)

        pool, test, unlabelled = map(examples, self.counts, range(3))
        return Dataset("abc", pool, test[:0], test, unlabelled)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_a_steps_loss_is_the_naive_one(classifier, toy, train, smoothing):
    accepted = []

    class Check(Callback):
        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            network, shares = copy.deepcopy(module.network), module.guessed.clone()
            plain = module.draw("unlabelled", 16, batch_idx)
            chances = network(plain).softmax(1)
            for label in range(3):
                shares[label] = 0.98 * shares[label] + 0.02 * sum(chances.argmax(1) == label) / 16
            cost = partial(F.cross_entropy, label_smoothing=smoothing)
            self.expected = cost(network(batch[0]), batch[1])
            for example, own in zip(plain, chances, strict=True):
                accepted.append((own.max() - smoothing / 3) / (1 - smoothing) > 0.5)
                if accepted[-1]:
                    weight = min(1 / 3 / shares[own.argmax()], 5)
                    self.expected += weight * cost(network(example[None] + 5)[0], own.argmax()) / 16

        def on_train_batch_end(self, trainer, module, outputs, *_):
            assert_close(outputs["loss"], self.expected.detach())

    settings = {"unlabelled_batch": 16, "threshold": 0.5, "label_smoothing": smoothing}
    stage = classifier(SelfTrainer, layers={}, strong=[Brighter()], **settings)
    train(stage, toy(), Check(), max_epochs=4)
    assert any(accepted) and not all(accepted)


def test_batch_statistics_are_those_of_plain_input(classifier, toy, train):
    stage = classifier(
        SelfTrainer,
        layers={"h1": Dense(8)},
        batch_norm=True,
        strong=[Brighter()],
        optimizer=partial(torch.optim.SGD, lr=0),
    )
    layer = train(stage, toy(), max_epochs=20).network.layers["h1"]
    sums = toy().split("unlabelled").inputs().flatten(1) @ layer.weight.T
    assert_close(layer.norm.mean, sums.mean(0), rtol=0, atol=0.05)
    assert_close(layer.norm.variance, sums.var(0), rtol=0.3, atol=0)


@pytest.mark.parametrize(
    ("labelled", "unlabelled"),
    [((2, 2, 2), (300, 300, 300)), ((2, 2, 2), (800, 800, 40)), ((20, 20, 2), (800, 800, 40))],
    ids=["even", "an uneven pool", "both uneven"],
)
def test_it_beats_its_twin_and_loses_no_rare_class(train, labelled, unlabelled):
    data = Clusters(labelled, unlabelled)

    def errors(kind):
        stage = kind(
            layers={"h1": Dense(32, NoisyReLU(), NoisyReLU())},
            augmentation=[Jitter(0.3)],
            optimizer=partial(torch.optim.AdamW, lr=0.01),
        )
        network, test = (
            train(stage, data, max_epochs=None, max_steps=150).network,
            data.split("test"),
        )
        return (network.scores(test.inputs()).argmax(1) != test.labels).view(3, -1).float().mean(1)

    ours, twins = errors(SelfTrainer), errors(FineTuner)
    assert ours.mean() < twins.mean() and ours[2] <= twins[2] + 0.05, (ours, twins)


def test_the_default_view_spares_channels_with_units_of_their_own(train):
    class Thermal(DataModule):
        def load(self):
            labels = torch.arange(300) % 2
            scans = torch.randn(300, 2, 8, 8) + torch.tensor([300.0, 0]).view(2, 1, 1)
            scans[:, 0] += labels.view(-1, 1, 1)
            every = Examples(scans, labels)
            return Dataset("ab", every[:10], every[:0], every[200:], every[:200])

    layers, steps = {"h1": Dense(8, hidden=NoisyReLU())}, [Standardisation(per_channel=True)]
    stage = SelfTrainer(layers=layers, preprocessing=steps, batch_norm=True, threshold=0.6)
    network, test = train(stage, data := Thermal(), max_epochs=150).network, data.split("test")
    assert (network.eval()(test.inputs()).argmax(1) != test.labels).sum() <= 3


def test_it_logs_how_many_guesses_it_accepts_and_of_which_classes(classifier, train, tmp_path):
    stage = classifier(SelfTrainer, layers={})
    logging = {"logger": CSVLogger(tmp_path, version=0), "log_every_n_steps": 10}
    train(stage, Clusters((9, 9, 9), (600, 300, 0)), max_epochs=40, **logging)
    last = pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv").iloc[-1]
    assert last.accepted == pytest.approx(last.accepted_a + last.accepted_b + last.accepted_c)
    assert 0.4 < last.accepted < 1 and last.accepted_a > 1.3 * last.accepted_b > 5 * last.accepted_c


def test_it_goes_on_from_a_pretrained_run_or_a_backbone(pretrainer, toy, train, tiny_weights):
    backbone = {"net": Backbone("test_resnet", tiny_weights("test_resnet"), size=16)}
    for first in (pretrainer(), RidgeProbe(layers=backbone)):
        parent = train(first, toy()).network
        stage = SelfTrainer(8, propagated=0.5, optimizer=partial(torch.optim.Adam, lr=1e-4))
        stage.start_from(parent)
        ours, theirs = (n.decayed_weights()[0] for n in (train(stage, toy()).network, parent))
        assert 0 < (ours - theirs).abs().max() < 1e-3 and stage.accepted.sum() > 0


def test_a_data_module_without_a_pool_is_refused(classifier, own_data, train):
    with pytest.raises(ConfigError, match="one of our data modules"):
        train(classifier(SelfTrainer), own_data.BoltsStyle())
