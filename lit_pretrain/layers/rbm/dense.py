"""Fully connected layers."""

import math

from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers.affine import affine
from lit_pretrain.layers.part import Shape
from lit_pretrain.layers.rbm.rbm import RBM
from lit_pretrain.layers.rbm.units import Units
from lit_pretrain.layers.replicas import takes_replicas


class Dense(RBM):
    """Every hidden unit sees the whole input, flattened. The weight is (hidden, visible).

    It maps (batch, *any shape) to (batch, size): the hidden units' means.

    Args:
        size: The number of hidden units. Without it, the layer is as wide as its input.
        visible: The kind of input unit. Bernoulli by default.
        hidden: The kind of output unit. Bernoulli by default.
    """

    def __init__(
        self, size: int | None = None, visible: Units | None = None, hidden: Units | None = None
    ) -> None:
        super().__init__(visible, hidden)
        require(size is None or size >= 1, f"A dense layer's size must be 1 or more, not {size}.")
        self.size = size

    @property
    def takes_replicas(self) -> bool:
        return all(map(takes_replicas, self.children()))

    def build(self, input_shape: Shape) -> None:
        inputs = math.prod(input_shape)
        size = self.size or inputs
        self.input_shape, self.output_shape = input_shape, (size,)
        self.allocate((size, inputs), (inputs,), (size,))

    def as_visible(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(-len(self.input_shape))

    def up(self, visible: Tensor, bias: Tensor | None) -> Tensor:
        return affine(visible, self.weight, bias)

    def down(self, hidden: Tensor, bias: Tensor | None) -> Tensor:
        return affine(hidden, self.weight.mT, bias)

    def correlate(self, visible: Tensor, hidden: Tensor, onto: Tensor | None = None) -> Tensor:
        if onto is None:
            return hidden.mT @ visible
        accumulate = onto.addmm_ if onto.ndim == 2 else onto.baddbmm_
        return accumulate(hidden.mT.to(onto.dtype), visible.to(onto.dtype))

    def total(self, state: Tensor) -> Tensor:
        return state.sum(-2)
