"""Consecutive layers that one rule trains together."""

from collections.abc import Mapping

from torch import Tensor, nn

from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.layer import Layer
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise


class Block(Layer):
    """A view of some of a network's layers, as one. It shares their parameters, and isn't saved."""

    def __init__(self, layers: Mapping[str, Layer]) -> None:
        super().__init__()
        self.layers, self.stack = list(layers.values()), nn.ModuleDict(layers)
        self.input_shape = self.layers[0].input_shape
        self.output_shape = self.layers[-1].output_shape
        self.smallest_batch = max(layer.smallest_batch for layer in self.layers)

    def build(self, input_shape: Shape) -> None:
        """Its layers are built already."""

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self.layers:
            inputs = layer(inputs)
        return inputs

    def reset(self, init: Init, noise: Noise) -> None:
        for layer in self.layers:
            layer.reset(init, noise)

    def decayed_weights(self) -> list[nn.Parameter]:
        return [weight for layer in self.layers for weight in layer.decayed_weights()]

    def is_dead(self, outputs: Tensor) -> bool:
        return self.layers[-1].is_dead(outputs)

    def filter_images(self) -> Tensor | None:
        return self.layers[0].filter_images()
