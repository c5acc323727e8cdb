import pytest
import torch


@pytest.fixture(scope="session")
def randomised():
    """Puts a module in float64, and moves every parameter, σ too, off its starting value."""

    @torch.no_grad()
    def randomise(module):
        for parameter in module.double().parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
        return module

    return randomise


@pytest.fixture(scope="session")
def built(randomised):
    """Builds a layer for an input shape, with random float64 parameters."""

    def build(layer, input_shape):
        layer.build(input_shape)
        return randomised(layer)

    return build
