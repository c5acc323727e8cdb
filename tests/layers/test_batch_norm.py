import pytest
import torch
from torch import nn

from lit_pretrain import runs, training
from lit_pretrain.callbacks import Reinitialisation, Rollback
from lit_pretrain.layers import Convolutional, Dense, NoisyReLU
from lit_pretrain.layers.batch_norm import BatchNorm
from lit_pretrain.layers.convolution.layout import swap


@pytest.fixture
def normalised(classifier):
    layers = {"conv1": Convolutional(8, 3, pool=2, hidden=NoisyReLU()), "h2": Dense(5)}
    return lambda: classifier(layers=layers, batch_norm=True)


@pytest.mark.parametrize("layout", [lambda m: m, lambda m: swap(swap(m).contiguous())])
def test_it_is_torchs_in_any_layout(layout):
    maps, ours, theirs = torch.randn(5, 3, 4, 2), BatchNorm(torch.zeros(3)), nn.BatchNorm2d(3)
    torch.testing.assert_close(ours(layout(maps), torch.zeros(3)), theirs(maps))
    torch.testing.assert_close(ours.eval()(layout(maps), torch.zeros(3)), theirs.eval()(maps))


def test_a_look_without_gradients_changes_nothing():
    norm, sums = BatchNorm(torch.zeros(3)), torch.randn(5, 3)
    with torch.no_grad():
        torch.testing.assert_close(norm(sums, torch.zeros(3)), sums, atol=1e-4, rtol=0)
    assert not norm.mean.any()


def test_it_trains_with_a_last_batch_of_one_and_is_saved(normalised, train, toy, tmp_path):
    network = train(normalised(), toy(batch_size=59)).network.eval()
    runs.save(network, tmp_path / "model.ckpt")
    inputs = toy().split("val").inputs()
    assert network.layers["h2"].norm.mean.any()
    assert torch.equal(runs.load(tmp_path / "model.ckpt")(inputs), network(inputs))


def test_rollback_restores_the_statistics_with_the_weights(normalised, train, toy, watch, weights):
    rollback, data = Rollback(1, "batch"), toy()
    steps = watch("on_train_batch_end", lambda module: weights(module.network))
    network = train(normalised(), data, steps, rollback, max_epochs=8).network
    [record], val = rollback.records, data.split("val")
    torch.testing.assert_close(weights(network), steps.seen[record.step - 1], rtol=0, atol=0)
    assert (training.scores(network, val).argmax(1) != val.labels).sum() == record.errors


def test_a_reinitialised_layer_forgets_its_statistics(normalised, train, toy, watch):
    means = watch("on_train_epoch_start", lambda m: bool(m.network.layers["h2"].norm.mean.any()))
    train(normalised(), toy(), Reinitialisation(["h2"], epoch=2), means, max_epochs=3)
    assert means.seen == [False, True, False]
