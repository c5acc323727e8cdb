from collections import Counter
from contextlib import nullcontext

import pytest
import timm
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.features import Features
from lit_pretrain.layers import Backbone, Network
from lit_pretrain.layers.backbones import kernels
from lit_pretrain.layers.backbones.depthwise import depthwise
from lit_pretrain.layers.precision import has_bfloat16

HAS_BFLOAT16 = has_bfloat16(torch.device("cpu"))
needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="No oneDNN")


@pytest.fixture
def taken(monkeypatch):
    """How often each function is rerouted, on any machine as on an x86 one without AMX."""
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    counts = Counter()
    for function, route in kernels.ROUTES.items():

        def counted(*args, route=route, name=function.__name__, **kwargs):
            if (routed := route(*args, **kwargs)) is not None:
                counts[name] += 1
            return routed

        monkeypatch.setitem(kernels.ROUTES, function, counted)
    torch.manual_seed(0)
    return counts


def outputs_and_gradients(module, inputs, mixed=False, rerouted=False):
    inputs = inputs.clone().requires_grad_()
    route = kernels.fast_kernels(module, inputs) if rerouted else nullcontext()
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed), route:
        outputs = module(inputs)
    above = torch.rand(outputs.shape, generator=torch.Generator().manual_seed(0))
    return outputs, *torch.autograd.grad((outputs * above).sum(), [inputs, *module.parameters()])


def network_of(name):
    return Network((3, 32, 32), {"net": Backbone(name, pretrained=False, size=32)})


def distance(found, exact):
    return float((found - exact).detach().norm() / exact.detach().norm())


@pytest.mark.parametrize("shape", [(2, 3, 8, 5), (1, 2, 3, 3), (3, 2, 1, 1)])
@pytest.mark.parametrize("has_bias", [True, False])
def test_the_depthwise_gradients_and_theirs_match_finite_differences(shape, has_bias):
    sizes = shape, (shape[1], 1, 5, 5), (shape[1],)
    maps, weight, bias = (torch.randn(s, dtype=torch.double, requires_grad=True) for s in sizes)
    given = maps, weight, bias if has_bias else None
    assert_close(depthwise(*given), F.conv2d(*given, padding=2, groups=shape[1]))
    assert torch.autograd.gradcheck(depthwise, given, fast_mode=True)
    assert torch.autograd.gradgradcheck(depthwise, given, fast_mode=True)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(
    ("settings", "rerouted_if"),
    [
        ({"kernel_size": 7, "padding": 3, "groups": 4}, (False, True)),
        ({"kernel_size": 5, "padding": 2, "groups": 4, "bias": False}, (False, True)),
        ({"kernel_size": 5, "padding": 2, "groups": 4, "padding_mode": "reflect"}, ()),
        ({"kernel_size": 5, "padding": 2, "groups": 4, "stride": 2}, (True,)),
        ({"kernel_size": 5, "padding": 2, "groups": 4, "dilation": 2}, ()),
        ({"kernel_size": 5, "padding": "same", "groups": 4}, ()),
        ({"kernel_size": 5, "padding": 2, "groups": 4, "out_channels": 8}, ()),
        ({"kernel_size": 5, "padding": 2, "groups": 2}, ()),
        ({"kernel_size": 6, "padding": 3, "groups": 4}, ()),
        ({"kernel_size": (3, 7), "padding": 3, "groups": 4}, ()),
        ({"kernel_size": 3, "padding": 1, "groups": 4}, ()),
        ({"kernel_size": 1, "out_channels": 6}, (True,)),
        ({"kernel_size": 1, "stride": 2}, ()),
        ({"kernel_size": 1, "padding": 1}, ()),
        ({"kernel_size": 1, "groups": 2}, ()),
    ],
)
def test_a_convolution_gives_torchs_results_by_any_route(settings, rerouted_if, mixed, taken):
    layer, maps = nn.Conv2d(4, **{"out_channels": 4} | settings), torch.randn(3, 4, 9, 10)
    exact = outputs_and_gradients(layer, maps)
    found = outputs_and_gradients(layer, maps, mixed, rerouted=True)
    assert taken["conv2d"] == (mixed in rerouted_if)
    assert found[0].dtype == (torch.bfloat16 if mixed else torch.float32)
    for own, right in zip(found, exact, strict=True):
        assert own.shape == right.shape and distance(own, right) < (0.03 if mixed else 1e-5)


@pytest.mark.parametrize(("width", "stride"), [(1, 2), (2, 3), (3, 4)])
def test_a_map_narrower_than_the_stride_has_the_right_gradient(width, stride, taken):
    layer, maps = nn.Conv2d(32, 48, 5, stride, 2), torch.randn(3, 32, 4, width)
    found = outputs_and_gradients(layer, maps, mixed=True, rerouted=True)
    assert all(own < 0.03 for own in map(distance, found, outputs_and_gradients(layer, maps)))
    assert taken["conv2d"] == 1


@pytest.mark.parametrize("mixed", [False, True])
def test_a_convnext_keeps_its_gradients(mixed, taken):
    model = timm.create_model("test_convnext", ls_init_value=1.0, conv_mlp=True, act_layer="gelu")
    images = torch.randn(2, 3, 64, 64).contiguous(memory_format=torch.channels_last)
    exact = outputs_and_gradients(model, images)
    found = outputs_and_gradients(model, images, mixed, rerouted=True)
    assert set(taken) == {"conv2d", "gelu", *["layer_norm"] * mixed}
    assert all(own < (0.1 if mixed else 1e-4) for own in map(distance, found, exact))


@pytest.mark.parametrize(
    ("options", "is_rerouted"),
    [
        ({}, True),
        ({"attn_mask": None, "dropout_p": 0.0, "is_causal": False}, True),
        ({"attn_mask": torch.eye(9, dtype=torch.bool)}, False),
        ({"is_causal": True}, False),
        ({"scale": 1.0}, False),
    ],
)
def test_only_plain_attention_is_unfused(options, is_rerouted, taken):
    tensors = torch.randn(3, 2, 4, 9, 24).bfloat16()
    exact = F.scaled_dot_product_attention(*tensors.float(), **options)
    with torch.no_grad(), kernels.fast_kernels(nn.Identity(), tensors):
        found = F.scaled_dot_product_attention(*tensors, **options)
    assert bool(taken) == is_rerouted and distance(found, exact) < 0.02


def test_attention_stays_fused_where_its_weights_would_fill_the_memory(taken):
    few, many = (torch.randn(3, 1, 1, n, 8).bfloat16() for n in (9, kernels.MOST_TOKENS + 1))
    with kernels.fast_kernels(nn.Identity(), few):
        F.scaled_dot_product_attention(*few.requires_grad_())
        with torch.no_grad():
            F.scaled_dot_product_attention(*many)
    assert not taken


@pytest.mark.parametrize("name", ["test_vit", "test_convnext"])
def test_a_backbone_takes_the_routes_but_not_to_predict(name, taken):
    layer, images = network_of(name).layers["net"].eval(), torch.rand(2, 3, 32, 32)
    with torch.no_grad():
        layer(images)
    assert not taken
    with torch.autocast("cpu", torch.bfloat16), torch.set_grad_enabled(name == "test_convnext"):
        layer(images)
    assert taken


@pytest.mark.usefixtures("single_precision")
def test_transforms_and_checkpoints_give_a_backbones_own_gradient(taken):
    layer, images = network_of("test_convnext").layers["net"], torch.rand(2, 3, 32, 32)

    def by_autograd():
        return torch.autograd.grad(layer(images.requires_grad_())[:, 0].sum(), images)[0]

    plain = by_autograd()
    assert taken and distance(torch.func.grad(lambda x: layer(x)[:, 0].sum())(images), plain) < 1e-4
    layer.module.set_grad_checkpointing()
    assert distance(by_autograd(), plain) < 1e-4


def test_weights_in_bfloat16_train_too(taken):
    model = nn.Sequential(nn.Conv2d(4, 4, 3, 2, 1, groups=4), nn.LayerNorm(5))
    exact = outputs_and_gradients(model, maps := torch.randn(3, 4, 9, 10))
    found = outputs_and_gradients(model.bfloat16(), maps.bfloat16(), mixed=True, rerouted=True)
    assert set(taken) == {"conv2d", "layer_norm"}
    assert distance(found[0], exact[0]) < 0.03 and distance(found[2], exact[2]) < 0.1


@needs_onednn
@pytest.mark.parametrize("mixed", sorted({False, HAS_BFLOAT16}))
def test_features_pack_their_weights_and_stay_near_the_exact_ones(mixed, taken, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: mixed)
    network, images = network_of("test_vit"), torch.rand(20, 3, 32, 32)
    found = Features(network)(Examples(images))
    exact = network.layers["net"].eval()(images)
    assert taken["linear"] and distance(found, exact) < (0.02 if mixed else 1e-5)


@needs_onednn
@pytest.mark.parametrize("has_bias", [True, False])
def test_constant_weights_are_packed_only_for_their_block(has_bias, taken):
    layer, inputs = nn.Linear(24, 40, has_bias), torch.randn(2, 9, 24).transpose(0, 1)
    for _ in range(2):
        exact = layer(inputs)
        precision = torch.autocast("cpu", enabled=HAS_BFLOAT16)
        with torch.no_grad(), precision, kernels.fast_kernels(layer, inputs):
            with kernels.constant_weights():
                found = [layer(inputs[:4]), layer(inputs[4:])]
            layer.weight.neg_()
            assert distance(layer(inputs), exact) > 1
        assert distance(torch.cat(found), exact) < 0.02
    assert taken["linear"] == 4
