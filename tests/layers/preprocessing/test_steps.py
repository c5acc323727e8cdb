import numpy as np
import pytest
import scipy.linalg
import torch
from torch.testing import assert_close

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Binarisation, ContrastNormalisation, Standardisation, ZCAWhitening

every_step = pytest.mark.parametrize("kind", [Standardisation, ContrastNormalisation, ZCAWhitening])


def fitted(step, data):
    step.build(tuple(data.shape[1:]))
    step.to(data.dtype).fit(iter(data.split(7)))  # one pass, with a short last batch
    return step


@pytest.fixture
def images():
    return (torch.randn(40, 12).double() @ torch.randn(12, 12).double() + 3).view(40, 2, 2, 3)


def test_standardisation_uses_the_training_statistics_of_each_column():
    table = torch.randn(40, 3).double() * torch.tensor([1e-4, 1, 1e4]) + 5
    unseen = torch.randn(4, 3).double()
    expected = (unseen - table.mean(0)) / table.std(0, correction=0)
    assert_close(fitted(Standardisation(), table)(unseen), expected)


@pytest.mark.parametrize(("floor", "share"), [(None, 0.3), (0.8, 0.8), (0, 0)])
def test_a_seldom_lit_pixel_is_divided_by_the_floor(images, floor, share):
    images[:, 0, 0, 0] = 0
    images[0, 0, 0, 0] = 0.01
    variance = images.var(0, correction=0)
    deviation = torch.maximum(variance.sqrt(), share * variance.mean().sqrt())
    expected = (images - images.mean(0)) / deviation
    assert_close(fitted(Standardisation(floor), images)(images), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_constant_column_is_only_centred(dtype):
    table = torch.randn(40, 2, dtype=dtype)
    table[:, 0] = 0.1
    step = fitted(Standardisation(), table)
    assert not step(table)[:, 0].any()
    assert_close(step(table + 2)[:, 0], torch.full((40,), 2, dtype=dtype))


def test_binarisation_keeps_only_what_is_above_the_threshold_and_leaves_nan_to_be_found():
    found = Binarisation()(torch.tensor([0, 127 / 255, 0.5, 128 / 255, 1, torch.nan]))
    assert found[:5].tolist() == [0, 0, 0, 1, 1] and found[5].isnan()


def test_a_large_offset_does_not_swallow_the_variance():
    table = torch.randn(40, 2).double() + 1e9
    assert_close(fitted(Standardisation(), table).deviation, (table - 1e9).std(0, correction=0))


def test_contrast_normalisation_uses_each_examples_own_statistics(images):
    variance, mean = torch.var_mean(images, (1, 2, 3), correction=0, keepdim=True)
    expected = (images - mean) / (variance + 0.5).sqrt()
    assert_close(fitted(ContrastNormalisation(0.5), images)(images), expected)


@pytest.mark.parametrize("count", [40, 5], ids=["full-rank", "fewer-examples-than-features"])
def test_zca_multiplies_by_the_inverse_root_of_the_covariance(images, count):
    rows = images.flatten(1).numpy()
    root = scipy.linalg.sqrtm(np.cov(rows[:count].T, bias=True) + 0.2 * np.eye(12))
    expected = torch.tensor((rows - rows[:count].mean(0)) @ np.linalg.inv(root))
    assert_close(fitted(ZCAWhitening(0.2), images[:count])(images), expected.view_as(images))


@every_step
@pytest.mark.parametrize("count", [1, 9])
def test_data_without_any_variation_becomes_zero(kind, count):
    flat = torch.full((count, 2, 2, 3), 0.5)
    assert_close(fitted(kind(), flat)(flat), torch.zeros_like(flat))


@every_step
def test_an_example_does_not_depend_on_its_batch(images, kind):
    step = fitted(kind(), images)
    assert_close(step(images[3:4]), step(images)[3:4])


@every_step
def test_the_data_is_left_as_it_was(images, kind):
    original = images.clone()
    fitted(kind(), images)(images)
    assert torch.equal(images, original)


def test_zca_refuses_input_whose_covariance_would_be_huge():
    with pytest.raises(ConfigError, match="3×96×96"):
        ZCAWhitening().build((3, 96, 96))


@every_step
def test_a_negative_floor_or_epsilon_is_refused(kind):
    with pytest.raises(ConfigError, match=kind.__name__):
        kind(-1)
