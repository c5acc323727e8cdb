"""The output layer."""

import math

import torch
from torch import Tensor, nn

from lit_pretrain.layers.affine import affine
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise


class Head(nn.Module):
    """Features to logits: (batch, *input_shape) → (batch, outputs)."""

    takes_replicas = True

    def __init__(self, input_shape: Shape, outputs: int) -> None:
        super().__init__()
        self.input_shape, self.fan_in = input_shape, math.prod(input_shape)
        self.weight = nn.Parameter(torch.zeros(outputs, self.fan_in))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        if len(self.input_shape) == 3 and self.weight.ndim == 2 and features.stride(-3) == 1:
            # The maps' channels lie last, and the weights are the cheaper of the two to reorder.
            weight = self.weight.unflatten(1, self.input_shape).movedim(1, -1).flatten(1)
            return affine(features.movedim(-3, -1).flatten(-3), weight, self.bias)
        return affine(features.flatten(-len(self.input_shape)), self.weight, self.bias)

    @torch.no_grad()
    def reset(self, init: Init, noise: Noise) -> None:
        self.weight.copy_(init.draw(self.weight, self.fan_in, noise))
        self.bias.zero_()


class RegressionHead(Head):
    """One linear output, in the target's own units. Its weights work on a standardised target."""

    centre: Tensor
    spread: Tensor

    def __init__(self, input_shape: Shape) -> None:
        super().__init__(input_shape, 1)
        self.register_buffer("centre", torch.zeros(1))
        self.register_buffer("spread", torch.ones(1))

    def fit(self, targets: Tensor) -> None:
        spread, centre = torch.std_mean(targets.double(), correction=0)
        self.centre.fill_(centre)
        self.spread.fill_(spread if spread > 0 else 1.0)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features) * self.spread + self.centre
