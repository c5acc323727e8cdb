import pytest
import torch

from lit_pretrain.callbacks import Reinitialisation
from lit_pretrain.layers import Init, Standardisation
from lit_pretrain.modules import LinearProbe
from lit_pretrain.training import evaluate


def test_only_the_head_learns(classifier, pretrainer, toy, train):
    parent, probe = train(pretrainer({"init": Init()}), toy()), classifier(LinearProbe)
    probe.start_from(parent.network)
    train(probe, toy(), max_epochs=10)
    images = toy().split("val").inputs()
    assert torch.equal(probe.network.input_to(None, images), parent(images))
    assert evaluate(probe.network, toy(), "val", "cpu")["val_error"] < 0.4


def test_more_epochs_compute_no_more_features(classifier, toy, train, watch):
    def rows_computed(epochs, **settings):
        sizes = []

        def count(stage):
            stage.network.layers["h1"].register_forward_hook(lambda _, x, y: sizes.append(len(y)))

        probe, counter = classifier(LinearProbe, **settings), watch("on_train_start", count)
        train(probe, toy(), counter, max_epochs=epochs, limit_val_batches=1.0)
        return sum(sizes)

    assert rows_computed(3) == rows_computed(1)
    assert rows_computed(3, cache_bytes=0) == rows_computed(1, cache_bytes=0) + 2 * 60


@pytest.mark.parametrize("names", [[], ["h2"]])
def test_cached_equals_uncached(classifier, toy, train, names):
    def fitted(**settings):
        probe, reset = classifier(LinearProbe, **settings), Reinitialisation(names, Init())
        return train(probe, toy(), reset, precision="64-true").network.state_dict()

    torch.testing.assert_close(fitted(), fitted(cache_bytes=0))


def test_the_scaling_is_that_of_the_labelled_features(classifier, toy, train):
    data = toy(labels=30)
    network = train(classifier(LinearProbe), data).network
    features = network.features(data.split("train").inputs())
    torch.testing.assert_close(features.mean(0), torch.zeros(5), atol=1e-4, rtol=0)
    plain = train(classifier(LinearProbe, scale_features=False), data).network
    assert plain.feature_scaling is None


@pytest.mark.parametrize("cache_bytes", [0, 2**20])
def test_an_increment_trains_with_its_own_statistics(classifier, toy, train, watch, cache_bytes):
    data, served = toy(labels=30, earlier_labels=18), []
    settings = {"split": "increment", "statistics": "train", "scale_features": False}
    probe = classifier(
        LinearProbe,
        layers={},
        preprocessing=[Standardisation(0)],
        cache_bytes=cache_bytes,
        **settings,
    )

    def listen(probe):
        probe.network.head.register_forward_pre_hook(lambda _, x: served.append(x[0]))

    train(probe, data, watch("on_train_start", listen), max_epochs=1)
    torch.testing.assert_close(served[0].mean(0), torch.zeros(1, 6, 6))
    saved = probe.network.preprocessing[0]
    torch.testing.assert_close(saved.mean, data.split("train").inputs().mean(0))
