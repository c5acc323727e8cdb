import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from lit_pretrain.layers.convolution import Direct, Geometry, Spectral, Strips, form_for
from lit_pretrain.layers.convolution.layout import each_map, lies_by_position, swap

THESIS_CONV1 = Geometry(1, 48, (28, 28), (9, 9), (1, 1), (0, 0))
THESIS_CONV2 = Geometry(48, 48, (10, 10), (7, 7), (1, 1), (12, 12))
LAYOUTS = [
    lambda maps: maps,
    lambda maps: maps.contiguous(memory_format=torch.channels_last),
    lambda maps: swap(swap(maps).contiguous()),
]


@st.composite
def geometries(draw, longest_stride):
    def pair(low, high):
        return draw(st.integers(low, high)), draw(st.integers(low, high))

    kernel, size = pair(1, 5), pair(1, 9)
    zeros = tuple(
        draw(st.integers(max(k - n, 0), 2 * (k - 1))) for k, n in zip(kernel, size, strict=True)
    )
    return Geometry(*pair(1, 5), size, kernel, pair(1, longest_stride), zeros)


def plain(g, visible, weight):
    (top, left), (rows, columns) = g.margin, g.zeros
    return F.conv2d(F.pad(visible, (left, columns - left, top, rows - top)), weight, None, g.stride)


def operands(g, batch, dtype=torch.float64):
    shapes = [(batch, g.channels, *g.size), (g.filters, g.channels, *g.kernel)]
    shapes.append((batch, g.filters, *g.maps))
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(("kind", "longest_stride"), [(Direct, 3), (Strips, 3), (Spectral, 1)])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(data=st.data(), batch=st.integers(1, 3), layout=st.sampled_from(LAYOUTS))
def test_every_pass_and_its_gradients_match_torch(kind, longest_stride, data, batch, layout):
    g = data.draw(geometries(longest_stride))
    form, (visible, weight, hidden) = kind(g), operands(g, batch)
    up = plain(g, visible, weight)
    down, correlation = torch.autograd.grad((up * hidden).sum(), (visible, weight))

    ours = form.up(layout(visible), weight)
    torch.testing.assert_close(ours, up)
    gradients = torch.autograd.grad((ours * hidden).sum(), (visible, weight))
    torch.testing.assert_close(gradients, (down, correlation))

    ours = form.down(layout(hidden), weight)
    torch.testing.assert_close(ours, down)
    gradients = torch.autograd.grad((ours * visible).sum(), (hidden, weight))
    torch.testing.assert_close(gradients, (up, correlation))

    torch.testing.assert_close(form.correlate(layout(visible), layout(hidden)), correlation)


@pytest.mark.parametrize("g", [THESIS_CONV1, THESIS_CONV2])
def test_single_precision_loses_no_more_than_rounding(g):
    visible, weight, _ = operands(g, 16, torch.float32)
    exact = plain(g, visible.double(), weight.double())
    assert (form_for(g, visible).up(visible, weight) - exact).abs().max() < 1e-5 * exact.std()


@pytest.mark.parametrize("kind", [Strips, Spectral])
def test_a_loss_may_hold_a_gradient(kind):
    g = Geometry(2, 2, (3, 4), (2, 2), (1, 1), (1, 0))
    assert torch.autograd.gradgradcheck(kind(g).up, operands(g, 1)[:2])


@pytest.mark.parametrize(("width", "stride"), [(1, 2), (2, 3), (3, 4)])
def test_a_map_narrower_than_the_stride_has_the_right_gradient_in_bfloat16(width, stride):
    g = Geometry(32, 48, (4, width), (5, 5), (stride, stride), (4, 4))
    form, given = Direct(g), [own.detach() for own in operands(g, 3)]

    def by_weight(dtype):
        inputs, weight, outputs = (own.to(dtype) for own in given)
        weight.requires_grad_()
        energies = form.up(inputs, weight) * outputs, form.down(outputs, weight) * inputs
        derived = [torch.autograd.grad(energy.sum(), weight)[0] for energy in energies]
        return torch.stack([*derived, form.correlate(inputs, outputs)]).double()

    torch.testing.assert_close(
        by_weight(torch.bfloat16), by_weight(torch.float32), atol=0.2, rtol=0
    )


def test_the_form_follows_from_shapes_type_and_device():
    batch = torch.empty(128, 1)
    small_kernel = Geometry(32, 64, (22, 22), (3, 3), (1, 1), (2, 2))
    strided = Geometry(48, 48, (10, 10), (7, 7), (2, 2), (12, 12))
    colour = Geometry(3, 32, (48, 48), (5, 5), (1, 1), (0, 0))
    chosen = [form_for(g, batch) for g in (THESIS_CONV1, THESIS_CONV2, small_kernel, strided)]
    assert list(map(type, chosen)) == [Strips, Spectral, Direct, Direct]
    assert [type(form_for(colour, batch, down)) for down in (False, True)] == [Direct, Strips]
    assert type(form_for(THESIS_CONV2, batch.to("meta"))) is Direct
    assert type(form_for(THESIS_CONV2, batch.bfloat16())) is Direct
    with torch.autocast("cpu"):
        assert type(form_for(THESIS_CONV2, batch)) is Direct


def test_transforms_first_made_for_inference_still_train():
    g = Geometry(2, 3, (5, 11), (4, 3), (1, 1), (0, 0))
    visible, weight, _ = operands(g, 2)
    with torch.inference_mode():
        Spectral(g).up(visible, weight)
    Spectral(g).up(visible, weight).sum().backward()
    assert weight.grad.abs().sum() > 0


def test_pooling_keeps_maps_where_they_lie():
    maps = torch.randn(3, 4, 7, 9)
    pooled = each_map(lambda m: F.max_pool2d(m, (2, 3)), LAYOUTS[2](maps))
    assert lies_by_position(pooled) and torch.equal(pooled, F.max_pool2d(maps, (2, 3)))
