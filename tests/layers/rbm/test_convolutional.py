import itertools
import math

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Bernoulli, Convolutional, Dense, Gaussian, NoisyReLU


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def starts(size, kernel, stride, padding):
    """Where the filter begins along one axis, at each of its positions."""
    if padding == "valid":
        return range(0, size - kernel + 1, stride)
    if padding == "full":
        return range(1 - kernel, size, stride)
    count = math.ceil(size / stride)
    before = max((count - 1) * stride + kernel - size, 0) // 2
    return range(-before, count * stride - before, stride)


def equivalent_matrix(weight, shape, stride, padding):
    """Each tap of each filter, put in its place: (filters, rows, columns, *shape)."""
    (_, height, width), kernel = shape, weight.shape[2:]
    tops = starts(height, kernel[0], stride[0], padding)
    lefts = starts(width, kernel[1], stride[1], padding)
    placed = torch.zeros(len(tops), len(lefts), height, width, *kernel, dtype=torch.float64)
    taps = itertools.product(enumerate(tops), enumerate(lefts), *map(range, kernel))
    for (row, top), (column, left), i, j in taps:
        if 0 <= top + i < height and 0 <= left + j < width:
            placed.numpy()[row, column, top + i, left + j, i, j] = 1
    return torch.einsum("fcij,rsyxij->frscyx", weight, placed)


@pytest.mark.parametrize("padding", ["valid", "same", "full"])
@settings(max_examples=30, derandomize=True, database=None, deadline=None)
@given(st.tuples(st.integers(1, 3), st.integers(4, 9), st.integers(4, 9)), pairs(1, 4), pairs(1, 5))
@example((3, 17, 23), (4, 3), (2, 3))
@example((3, 17, 23), (2, 4), (1, 1))
def test_a_convolution_equals_its_dense_matrix(built, padding, shape, kernel, stride):
    layer = built(Convolutional(2, kernel, stride, padding), shape)
    matrix = equivalent_matrix(layer.weight, shape, stride, padding)
    v, h = torch.randn(3, *shape).double(), torch.randn(3, *matrix.shape[:3]).double()
    up = torch.einsum("frscyx,ncyx->nfrs", matrix, v)
    down = torch.einsum("frscyx,nfrs->ncyx", matrix, h)
    (correlation,) = torch.autograd.grad((h * up).sum(), layer.weight)
    assert_close(layer.hidden_field(v), up + layer.hidden_bias[:, None, None])
    assert_close(layer.visible_field(h), down + layer.visible_bias)
    assert_close(layer.correlate(v, h), correlation)
    assert_close(layer.correlate(v, h, onto=torch.ones_like(correlation)), correlation + 1)
    assert layer.output_shape == matrix.shape[:3]
    assert layer.positions == matrix.shape[1] * matrix.shape[2]


@pytest.mark.parametrize("units", [Bernoulli(), Gaussian(0.6), Gaussian(0.6, energy="denoising")])
def test_free_energy_and_reconstruction_equal_those_of_the_dense_rbm(built, units):
    shape = (2, 5, 7)
    layer = built(Convolutional(3, 2, 2, "same", visible=units), shape)
    matrix = equivalent_matrix(layer.weight, shape, (2, 2), "same")
    dense = built(Dense(3 * 3 * 4, units), shape)
    tensors = {
        "weight": matrix.reshape(dense.weight.shape),
        "hidden_bias": layer.hidden_bias.repeat_interleave(3 * 4),
        "visible_bias": layer.visible_bias.expand(shape).flatten(),
    }
    dense.load_state_dict(tensors)
    v = torch.rand(3, *shape).double()
    assert_close(layer.free_energy(v), dense.free_energy(v.flatten(1)))
    assert_close(layer.reconstruct(v).flatten(1), dense.reconstruct(v.flatten(1)))


@pytest.mark.parametrize("hidden", [Bernoulli, NoisyReLU, Gaussian])
@pytest.mark.parametrize(("pooling", "reduce"), [("max", torch.amax), ("average", torch.mean)])
@pytest.mark.parametrize(
    ("pool", "pool_stride"),
    [((1, 1), None), ((2, 2), None), ((3, 3), (2, 2)), ((2, 5), (3, 2)), ((1, 1), (2, 2))],
)
def test_the_output_pools_the_activation(built, hidden, pooling, reduce, pool, pool_stride):
    layer = Convolutional(
        2, 3, pool=pool, pool_stride=pool_stride, pooling=pooling, hidden=hidden()
    )
    images = torch.randn(2, 3, 17, 23).double()
    maps = built(layer, (3, 17, 23)).hidden_mean(images)
    step = pool_stride or pool
    expected = reduce(maps.unfold(2, pool[0], step[0]).unfold(3, pool[1], step[1]), dim=(4, 5))
    assert_close(layer(images), expected)
    assert layer.output_shape == expected.shape[1:]


def test_haavistos_maps_go_from_28_to_10_to_8(built):
    first = built(Convolutional(48, 9, pool=2), (1, 28, 28))
    second = built(Convolutional(48, 7, padding="full", pool=2), first.output_shape)
    assert (first.positions, first.output_shape) == (20 * 20, (48, 10, 10))
    assert (second.positions, second.output_shape) == (16 * 16, (48, 8, 8))


@pytest.mark.parametrize(
    ("changes", "shape", "message"),
    [
        ({}, (64,), "Use a dense layer"),
        ({"kernel": (3, 9)}, (1, 8, 8), "3×9 kernel is larger"),
        ({"pool": 7}, (1, 8, 8), "7×7 pool is larger than its 6×6"),
        ({"filters": 0}, (1, 8, 8), "filters"),
        ({"stride": (1, 0)}, (1, 8, 8), "stride"),
        ({"pool_stride": 0}, (1, 8, 8), "pool_stride"),
        ({"padding": "wrap"}, (1, 8, 8), "padding"),
        ({"pooling": "median"}, (1, 8, 8), "pooling"),
    ],
)
def test_impossible_geometry_is_refused(changes, shape, message):
    with pytest.raises(ConfigError, match=message):
        Convolutional(**{"filters": 2, "kernel": 3} | changes).build(shape)


@pytest.mark.parametrize(("stride", "expected"), [(2, [1, 1, 3, 3, 0]), (1, [1, 2, 4, 6, 7])])
def test_unpooling_spreads_each_output_over_its_window(stride, expected):
    layer = Convolutional(1, 1, pool=(1, 2), pool_stride=(1, stride))
    layer.build((1, 1, 5))
    outputs = torch.tensor([1.0, 3, 5, 7])[: layer.output_shape[2]].view(1, 1, 1, -1)
    assert layer.unpool(outputs).flatten().tolist() == expected
