import copy
import json

import pytest
import torch
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.layers import (
    ContrastNormalisation,
    Convolutional,
    Dense,
    Gaussian,
    Init,
    Network,
    NoisyReLU,
    Standardisation,
    ZCAWhitening,
)
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.noise import Noise

SHAPE = (2, 7, 9)


@pytest.fixture
def images():
    return torch.rand(12, *SHAPE).double()


@pytest.fixture
def network(randomised, images):
    visible = Gaussian(0.8, learn_sigma=True, energy="denoising")
    layers = {
        "conv1": Convolutional(3, (2, 3), pool=2, visible=visible, hidden=NoisyReLU()),
        "h1": Dense(5, Gaussian(2.0)),
    }
    steps = [ContrastNormalisation(), ZCAWhitening(), Standardisation()]
    network = randomised(Network(SHAPE, layers, steps))
    network.fit_preprocessing(lambda: images.split(5))
    return network


@pytest.fixture(params=["features", "classifier", "probe"])
def any_network(request, network, randomised, images):
    if request.param != "features":
        randomised(network.add_head("abc", scale_features=request.param == "probe"))
    if request.param == "probe":
        network.double().feature_scaling.fit([network.input_to(None, images).detach()])
    return network


def test_raw_input_goes_through_the_preprocessing_and_each_layer_in_order(network, images):
    first, second, third = network.preprocessing
    prepared = third(second(first(images)))
    maps = network.layers["conv1"](prepared)
    assert_close(network.input_to("conv1", images), prepared)
    assert_close(network.input_to("h1", images), maps)
    assert_close(network(images), network.layers["h1"](maps))


def test_each_step_is_fitted_to_the_output_of_the_one_before(network, images):
    variance, mean = torch.var_mean(network.preprocess(images), 0, correction=0)
    assert_close(mean, torch.zeros_like(mean))
    assert_close(variance, torch.ones_like(variance))


def test_a_head_reads_the_features_that_pretraining_left(network, randomised, images):
    features = network(images)
    head = randomised(network.add_head(["cat", "dog"]))
    assert_close(network(images), features @ head.weight.T + head.bias)
    assert not [name for name in network.state_dict() if "visible" in name]


def test_an_output_does_not_depend_on_the_rest_of_the_batch(any_network, images):
    alone = torch.cat([any_network(image[None]) for image in images])
    assert_close(any_network(images), alone)


def test_a_rebuilt_network_gives_the_same_output_from_its_own_tensors(any_network, images):
    any_network.untrained = {"h1"}
    description, expected = any_network.describe(), any_network(images)
    rebuilt = Network.rebuild(json.loads(json.dumps(description)), any_network.state_dict())
    any_network.reinitialise(["conv1"], Init(), Noise(0))
    assert torch.equal(rebuilt(images), expected)
    assert (rebuilt.untrained, rebuilt.classes) == ({"h1"}, any_network.classes)


def test_one_pattern_gives_separate_layers():
    pattern = Dense(4, Gaussian(learn_sigma=True))
    network = Network((4,), {"h1": pattern, "h2": pattern})
    assert len(list(network.parameters())) == 2 * 4
    assert not hasattr(pattern, "weight")


def test_reinitialising_changes_only_the_named_layers(network):
    network.untrained, before = set(), copy.deepcopy(network.state_dict())
    network.reinitialise(["h1"], Init(), Noise(0))
    changed = {name for name, t in network.state_dict().items() if not t.equal(before[name])}
    assert changed == {"stack.h1.weight", "stack.h1.hidden_bias", "stack.h1.visible_bias"}
    assert network.untrained == {"h1"}


def test_fresh_weights_depend_on_the_layers_name_and_not_on_what_else_is_drawn():
    whole, part = (Network((4,), {"h1": Dense(), "h2": Dense()}) for _ in range(2))
    whole.reinitialise(["h1", "h2"], Init(), Noise(0))
    part.reinitialise(["h2"], Init(), Noise(0))
    assert torch.equal(whole.layers["h2"].weight, part.layers["h2"].weight)
    assert not torch.equal(whole.layers["h2"].weight, whole.layers["h1"].weight)


def test_building_and_initialising_leave_the_global_generator_untouched():
    before = torch.get_rng_state()
    network = Network(SHAPE, {"conv1": Convolutional(2, 3), "h1": Dense(3)})
    network.add_head("ab")
    network.reinitialise(["conv1", "h1", "head"], Init(), Noise(0))
    assert torch.equal(torch.get_rng_state(), before)


def test_an_unknown_layer_is_named_with_the_known_ones(network):
    with pytest.raises(ConfigError, match=r"h2.*conv1, h1"):
        network.reinitialise(["h2"], Init(), Noise(0))


@pytest.mark.parametrize("fine_tuned", [False, True])
def test_a_new_bottom_keeps_what_the_upper_layers_compute(network, fine_tuned):
    network.untrained = set()
    if fine_tuned:
        network.add_head("ab")
    resized, maps = (
        network.with_new_bottom(InputFormat((1, 7, 9), "raw"), ["conv1"]).double(),
        torch.rand(2, 3, 3, 3).double(),
    )
    assert_close(resized.layers["h1"](maps), network.layers["h1"](maps))
    assert resized(torch.rand(2, 1, 7, 9)).shape == (2, 5)
    assert resized.untrained == {"conv1"}


def test_a_new_bottom_that_does_not_fit_the_layer_above_is_refused(network):
    with pytest.raises(ConfigError, match=r"Layer h1: .* 3×3×3"):
        network.with_new_bottom(InputFormat((2, 11, 11), "raw"), ["conv1"])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (torch.zeros(SHAPE), "N×2×7×9"),
        (torch.zeros(1, 2, 9, 7), "not 1×2×9×7"),
        (torch.zeros(1, *SHAPE, dtype=torch.uint8), "floats"),
    ],
)
def test_input_of_the_wrong_shape_or_type_is_refused(network, inputs, message):
    with pytest.raises(DataError, match=message):
        network(inputs)


@pytest.mark.parametrize("name", ["", "head", "a.b", "a/b", "train"])
def test_a_name_that_would_clash_is_refused(name):
    with pytest.raises(ConfigError, match="can't name a layer"):
        Network((4,), {name: Dense(2)})


def test_a_shape_error_names_its_layer():
    with pytest.raises(ConfigError, match="Layer conv2: a convolution needs"):
        Network(SHAPE, {"h1": Dense(4), "conv2": Convolutional(2, 3)})
