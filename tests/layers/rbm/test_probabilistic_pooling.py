import pytest
import torch
from tiny_rbms import Joint, random_network, tiny
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Convolutional, Dense, ProbabilisticMaxPooling
from lit_pretrain.noise import Noise

UNITS = ProbabilisticMaxPooling()


@pytest.mark.parametrize("name", ["pooling", "pooling with a remainder"])
def test_means_and_outputs_are_those_of_the_joint_distribution(name):
    joint = Joint(layer := tiny(name).layers["h1"])
    given_visible = joint.table / joint.table.sum(1, keepdim=True)
    for found, states in (
        (layer.hidden_mean(joint.visible), joint.hidden),
        (layer(joint.visible), F.max_pool2d(joint.hidden, layer.window)),
    ):
        assert_close(found, torch.tensordot(given_visible, states, 1))


@pytest.mark.parametrize("scale", [1, 1e4])
def test_the_mean_is_the_log_partitions_derivative_however_large_the_field(scale):
    units, field = UNITS.over((2, 3)), (scale * torch.randn(2, 3, 5, 7)).double().requires_grad_()
    [derivative] = torch.autograd.grad(units.log_partition(field).sum(), field)
    assert_close(units.mean(field), derivative)


def test_a_layer_above_gets_samples_of_whole_windows():
    layer = tiny("pooling").layers["h1"]
    assert layer.sample_outputs(torch.ones(3, 1, 2, 2), Noise(0)).all()


def test_layers_that_share_their_units_keep_their_own_windows():
    small, large = (Convolutional(1, 1, pool=pool, hidden=UNITS) for pool in (2, 3))
    assert (small.hidden.window, large.hidden.window) == ((2, 2), (3, 3))


def test_patches_keep_the_window():
    layer = random_network((1, 9, 9), Convolutional(2, 3, pool=2, hidden=UNITS)).layers["h1"]
    view = layer.for_patches(7)
    assert view(torch.rand(1, 1, 7, 7).double()).shape[1:] == view.output_shape == (2, 2, 2)
    with pytest.raises(ConfigError, match="fill its pooling window"):
        layer.for_patches(3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dense(4, hidden=UNITS), "needs a convolutional layer"),
        (lambda: Convolutional(1, 1, visible=UNITS), "for hidden units"),
        (lambda: Convolutional(1, 1, pool=3, pool_stride=2, hidden=UNITS), "side by side"),
        (lambda: Convolutional(1, 1, pool=2, pooling="average", hidden=UNITS), "side by side"),
    ],
)
def test_where_it_has_no_meaning_it_is_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.parametrize("batch_norm", [False, True])
def test_it_is_fine_tuned_like_any_layer(classifier, toy, train, batch_norm):
    layers = {"conv1": Convolutional(8, 3, pool=2, hidden=UNITS)}
    network = train(classifier(layers=layers, batch_norm=batch_norm), toy(), max_epochs=30).network
    test = toy().split("test")
    assert (network.eval()(test.inputs()).argmax(1) == test.labels).float().mean() > 0.8
