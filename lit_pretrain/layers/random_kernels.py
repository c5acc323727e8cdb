import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.layer import Layer
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.noise import Noise

WIDTH, MOST_DILATIONS = 9, 8
# Of a signal's channels, about so many feed one kernel.
CHANNELS_A_KERNEL = 3
MOST_FOR_THE_LEVELS = 64


class RandomKernels(Layer):
    """Fixed, random, dilated convolutions of a signal: (batch, channels, 1, steps) → features.

    Each kernel gives the share of steps at which it exceeds a level (Dempster, Petitjean and Webb,
    2020), and the root of its mean excess. A level is a random quantile of that kernel's outputs.

    Args:
        kernels: How many there are of each of up to 8 dilations, from 1 to the signal's length.
    """

    weight: Tensor
    levels: Tensor

    def __init__(self, kernels: int = 96) -> None:
        super().__init__()
        require(kernels >= 1, f"kernels must be 1 or more, not {kernels}.")
        self.kernels = kernels

    def build(self, input_shape: Shape) -> None:
        require(
            len(input_shape) == 3 and input_shape[1] == 1,
            f"it takes what AsSignal gives, but its input is {format_shape(input_shape)}.",
        )
        widest = max((input_shape[2] - 1) / (WIDTH - 1), 1)
        steps = (widest ** (place / (MOST_DILATIONS - 1)) for place in range(MOST_DILATIONS))
        self.dilations = sorted(set(map(math.floor, steps)))
        count = len(self.dilations)
        self.input_shape, self.output_shape = input_shape, (2 * count * self.kernels,)
        self.register_buffer("weight", torch.zeros(count, self.kernels, input_shape[0], WIDTH))
        self.register_buffer("levels", torch.zeros(count, self.kernels, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        features = []
        for place in range(len(self.dilations)):
            excess = (self._outputs(inputs, place) - self.levels[place]).relu()
            features += [excess.sign().mean(2), (excess.mean(2) + 1e-8).sqrt()]
        return torch.cat(features, 1)

    def reset(self, init: Init, noise: Noise) -> None:
        """Until the statistics are fitted, the levels hold their quantiles."""
        weight, chances = noise.normal(self.weight), noise.uniform(self.weight[..., :1])
        is_used = (chances * weight.shape[2] < CHANNELS_A_KERNEL) | (
            chances == chances.amin(2, keepdim=True)
        )
        # Every other kernel keeps its mean, and so sees the signal's own level.
        weight[:, ::2] -= weight[:, ::2].mean(3, keepdim=True)
        self.weight.copy_(weight * is_used)
        self.levels.copy_(noise.uniform(self.levels))

    def fit_statistics(self, inputs: Callable[[], Tensor]) -> None:
        sample = inputs()[:MOST_FOR_THE_LEVELS]
        for place, quantiles in enumerate(self.levels):
            outputs = self._outputs(sample, place).transpose(0, 1).flatten(1).sort(1).values
            ranks = (quantiles * (outputs.shape[1] - 1)).long()
            # A flat stretch gives one output many times, and rounding mustn't decide its side.
            quantiles.copy_(outputs.gather(1, ranks) + 1e-3 * outputs.std(1, keepdim=True))

    def filter_images(self) -> None:
        """They are noise."""

    def _outputs(self, inputs: Tensor, place: int) -> Tensor:
        dilation = self.dilations[place]
        padding = dilation * (WIDTH // 2)
        return F.conv1d(inputs[:, :, 0], self.weight[place], padding=padding, dilation=dilation)
