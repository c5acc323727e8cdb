"""The output layer."""

import math

import torch
from torch import Tensor, nn

from lit_pretrain.layers.dense import affine
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise


class Head(nn.Module):
    """Features to logits: (batch, *input_shape) → (batch, outputs)."""

    def __init__(self, input_shape: Shape, outputs: int) -> None:
        super().__init__()
        self.input_shape, self.fan_in = input_shape, math.prod(input_shape)
        self.weight = nn.Parameter(torch.zeros(outputs, self.fan_in))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        return affine(features.flatten(-len(self.input_shape)), self.weight, self.bias)

    @torch.no_grad()
    def reset(self, init: Init, noise: Noise) -> None:
        self.weight.copy_(init.draw(self.weight, self.fan_in, noise))
        self.bias.zero_()
