"""Fully connected layers."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers.part import Shape
from lit_pretrain.layers.rbm import RBM
from lit_pretrain.layers.units import Units

# From this many examples, a product is faster with the weight on the left.
LARGE_BATCH = 64


class Dense(RBM):
    """Every hidden unit sees the whole input, flattened. The weight is (hidden, visible).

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


def affine(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear`, which also takes a leading replica axis on every argument."""
    if weight.ndim == 2:
        is_plain = inputs.ndim != 2 or torch.compiler.is_compiling()
        if bias is None or is_plain or len(inputs) < LARGE_BATCH:
            return F.linear(inputs, weight, bias)
        return torch.addmm(bias.unsqueeze(1), weight, inputs.T).T
    # With the weight on the left, its gradient needs no copy, and shared inputs take one product.
    on_left = torch.is_grad_enabled() or inputs.stride(-1) != 1 or inputs.ndim == 2
    product = (weight @ inputs.mT).mT if on_left else inputs @ weight.mT
    return product if bias is None else product + bias
