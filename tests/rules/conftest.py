import pytest

from lit_pretrain.noise import Noise


@pytest.fixture(scope="session")
def built():
    """Builds a layer for an input shape, with random float64 weights and biases."""

    def build(layer, input_shape):
        layer.build(input_shape)
        for parameter in layer.double().parameters(recurse=False):
            parameter.data.normal_(std=0.3)
        return layer

    return build


class RecordedNoise(Noise):
    """Keeps its draws in order, so that a reference can be given the same ones."""

    def __init__(self, seeds):
        super().__init__(seeds)
        self.uniforms, self.normals = [], []

    def uniform(self, like):
        self.uniforms.append(super().uniform(like))
        return self.uniforms[-1].clone()

    def normal(self, like):
        self.normals.append(super().normal(like))
        return self.normals[-1].clone()


@pytest.fixture
def noise():
    return RecordedNoise(0)
