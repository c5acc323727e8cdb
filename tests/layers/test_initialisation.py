import pytest
import torch

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import Init
from lit_pretrain.noise import Noise


@pytest.mark.parametrize(
    ("init", "variance", "kurtosis"),
    [
        (Init("normal"), 2 / 50, 3),
        (Init("uniform"), 2 / 50, 1.8),
        (Init("normal", 0.1), 0.1**2, 3),
        (Init("uniform", 0.1), 0.1**2 / 3, 1.8),
    ],
)
def test_moments(init, variance, kurtosis):
    standard = init.draw(torch.empty(2000, 50), 50, Noise(0)) / variance**0.5
    assert standard.mean().item() == pytest.approx(0, abs=0.015)
    assert standard.var().item() == pytest.approx(1, rel=0.02)
    assert standard.pow(4).mean().item() == pytest.approx(kurtosis, rel=0.05)


def test_a_scale_of_zero_gives_zeros():
    assert not Init(scale=0).draw(torch.ones(3, 4), 4, Noise(0)).any()


def test_a_seed_gives_the_same_weights_in_any_precision_and_layout():
    like = torch.empty(2, 3, 4, 5)
    other = Init().draw(like.to(torch.float64, memory_format=torch.channels_last), 60, Noise(0))
    assert other.dtype == torch.float64
    assert torch.equal(other, Init().draw(like, 60, Noise(0)).double())


@pytest.mark.parametrize("settings", [{"scale": -1}, {"distribution": "cauchy"}])
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Init(**settings)
