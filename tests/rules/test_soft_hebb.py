from itertools import product

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain import LayerPlan, LinearProbe, Pretrainer
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Competitive, Dense, Network
from lit_pretrain.noise import Noise
from lit_pretrain.rules import SoftHebb
from lit_pretrain.testing import check_contract


def built(layer, shape):
    layer.build(shape)
    layer.double().initialise(None, Noise(0))
    layer.weight.data /= 20  # Short enough for every filter to have a share.
    return layer


def standardised(images, margin):
    variance, mean = torch.var_mean(images, (0, 2, 3), correction=0, keepdim=True)
    return F.pad((images - mean) / (variance + 1e-5).sqrt(), [margin] * 4, mode="reflect")


# The sizes reach the direct convolution, the strips and the spectral one.
@pytest.mark.parametrize(("channels", "filters", "kernel"), [(3, 5, 3), (1, 8, 3), (32, 32, 7)])
def test_an_update_is_the_papers_patch_by_patch(channels, filters, kernel):
    layer, rule = built(Competitive(filters, kernel), (channels, 9, 8)), SoftHebb(0.65)
    images = torch.rand(4, channels, 9, 8, dtype=torch.float64)
    weights, padded = layer.weight.detach().flatten(1), standardised(images, kernel // 2)
    change = torch.zeros_like(weights)
    for image, row, column in product(padded, range(9), range(8)):
        x = image[:, row : row + kernel, column : column + kernel].flatten()
        u = weights @ x
        y = -(0.65 * u).softmax(0)
        y[u.argmax()] *= -1
        change += y[:, None] * (x - u[:, None] * weights)
    rates = (weights.norm(dim=1, keepdim=True) - 1).abs().sqrt()
    layer.weight.grad = rule.gradients(layer, images, Noise(0))["weight"]
    rule.before_update(layer)
    assert_close(-layer.weight.grad.flatten(1), rates * change / change.abs().max())


@pytest.mark.parametrize(("pooling", "pool"), [("max", F.max_pool2d), ("average", F.avg_pool2d)])
def test_the_output_is_the_pooled_power_of_the_lead_over_the_mean(pooling, pool):
    images = torch.rand(4, 1, 10, 14, dtype=torch.float64)
    plain, top = (
        built(Competitive(8, 3, 0.7, 4, 2, pooling, grid), (1, 10, 14)) for grid in (None, 3)
    )
    sums = F.conv2d(standardised(images, 1), plain.weight)
    expected = pool((sums - sums.mean(1, keepdim=True)).relu() ** 0.7, 4, 2, 1)
    assert_close(plain(images), expected, rtol=0, atol=2e-3)
    assert_close(top(images), F.adaptive_avg_pool2d(expected, 3).sqrt(), rtol=0, atol=2e-2)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (Competitive(8, 3, 0.7, 4, 2, grid=2), (3, 7, 9)),
        (Competitive(8, 5, 1.4, 2, pooling="average"), (1, 7, 9)),
        (Competitive(6), (5,)),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_it_meets_the_contract(layer, shape, dtype):
    check_contract(layer, SoftHebb(), shape, dtype=dtype)


def test_filters_find_the_clusters_and_shrink_to_unit_length():
    centres = F.normalize(torch.eye(4, dtype=torch.float64) - 0.25)
    layer, rule = built(Competitive(4), (4,)), SoftHebb(5)
    layer.weight.data = 3 * (centres + 0.3 * torch.randn(4, 4))[..., None, None]
    for _ in range(300):
        rows = centres.repeat(5, 1) + 0.05 * torch.randn(20, 4)
        layer.weight.grad = rule.gradients(layer, rows, Noise(0))["weight"]
        rule.before_update(layer)
        layer.weight.data -= 0.05 * layer.weight.grad
    assert (layer.weight.flatten(1) - centres).norm(dim=1).max() < 0.2


def test_random_filters_meet_standardised_input_too(toy, train):
    probe = train(LinearProbe(layers={"h1": Competitive(4, 3), "h2": Competitive(4, 3)}), toy())
    network, inputs = probe.network.eval(), toy().split("unlabelled").inputs()
    for name, layer in network.layers.items():
        met = layer.standardised(network.input_to(name, inputs))[..., 1:-1, 1:-1]
        assert met.mean().abs() < 0.01 and (met.std() - 1).abs() < 0.01


def test_a_pretrained_stack_can_be_fine_tuned(classifier, toy, train):
    plans = {"h1": LayerPlan(Competitive(6, 3, 0.7, 2, grid=2), SoftHebb(), momentum=0)}
    (tuner := classifier(layers=None)).start_from(first := train(Pretrainer(plans), toy()).network)
    tuned = train(tuner, toy()).network.layers["h1"]
    assert tuned.weight.isfinite().all() and not tuned.weight.equal(first.layers["h1"].weight)
    assert (tuned.norm.gain == 1).all()


def test_what_has_no_meaning_is_refused():
    with pytest.raises(ConfigError, match="trains one Competitive, and not a Dense"):
        Pretrainer({"h1": LayerPlan(Dense(4), SoftHebb())})
    with pytest.raises(ConfigError, match="needs images"):
        Network((9,), {"h1": Competitive(4, 3)})
    with pytest.raises(ConfigError, match="too large"):
        Network((1, 4, 4), {"h1": Competitive(4, pool=2, grid=3)})
