"""Contrastive learning on two views of each example."""

import math

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers import Layer
from lit_pretrain.layers.batch_norm import BatchNorm
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise
from lit_pretrain.rules.rule import UpdateRule
from lit_pretrain.transforms import Augmentation, Transform
from lit_pretrain.transforms.transform import as_list
from lit_pretrain.transforms.views import strong_view

# Larger maps reach the projector as their means over positions.
MOST_PROJECTED = 4096


class Contrastive(UpdateRule):
    """Makes an example's two views more alike than those of any others (Chen et al., 2020).

    It trains any layer, a backbone too. Give it to each layer to train them greedily, or to the top
    one with `from_layer` to train them together. An example's rivals are the whole step's, on every
    rank, so batches of 128 or more work best.

    Args:
        augmentation: What makes a view. By default, a strong view that suits the input.
        temperature: What the views' cosines are divided by.
        width: Of the projector's inner layer.
        size: Of the projector's output. The projector isn't kept in the network.

    Example:
        >>> from lit_pretrain.layers import Dense
        >>> from lit_pretrain.testing import check_contract
        >>> check_contract(Dense(16), Contrastive(temperature=0.5))
    """

    smallest_batch = 2

    def __init__(
        self,
        augmentation: Augmentation | list[Transform] | None = None,
        temperature: float = 0.2,
        width: int = 256,
        size: int = 64,
    ) -> None:
        super().__init__()
        require(temperature > 0, f"temperature must be above 0, not {temperature}.")
        require(min(width, size) >= 1, "The projector's width and size must be 1 or more.")
        self.transforms, self.temperature = as_list(augmentation), temperature
        self.width, self.size = width, size

    def views_for(self, inputs: InputFormat) -> list[list[Transform]]:
        return [self.transforms or [strong_view(inputs)]] * 2

    def build(self, layer: Layer) -> None:
        self.projector = Projector(layer.output_shape, self.width, self.size)

    def loss(self, layer: Layer, inputs: Tensor, noise: Noise) -> Tensor:
        self.projector.norm.across_ranks = self.share < 1
        pairs = self.projector(layer(inputs)).unflatten(0, (2, -1))
        if self.share == 1:
            return pair_loss(pairs, self.temperature)
        # Each rank has the whole loss, and the gradient of its own part. Those must add up.
        whole = pair_loss(_with_all_ranks(pairs), self.temperature)
        return whole.detach() + (whole - whole.detach()) / self.share


class Projector(nn.Module):
    """(batch, *shape) → (batch, size). It takes up what views differ in, so the layer needn't."""

    def __init__(self, shape: Shape, width: int, size: int) -> None:
        super().__init__()
        self.averages = len(shape) > 1 and math.prod(shape) > MOST_PROJECTED
        self.inner = nn.Linear(shape[0] if self.averages else math.prod(shape), width, bias=False)
        self.norm, self.bias = BatchNorm(torch.zeros(width)), nn.Parameter(torch.zeros(width))
        self.outer = nn.Linear(width, size)

    def forward(self, outputs: Tensor) -> Tensor:
        features = outputs.flatten(2).mean(2) if self.averages else outputs.flatten(1)
        projected: Tensor = self.outer(self.norm(self.inner(features), self.bias).relu())
        return projected


def pair_loss(pairs: Tensor, temperature: float) -> Tensor:
    """The cross-entropy of picking each view's twin among all others, from (2, batch, size)."""
    units = F.normalize(pairs.flatten(0, 1), dim=1)
    places = torch.arange(len(units), device=units.device)
    cosines = (units @ units.T).masked_fill(places[:, None] == places, -math.inf)
    return F.cross_entropy(cosines / temperature, places.roll(pairs.shape[1]))


def _with_all_ranks(pairs: Tensor) -> Tensor:
    """This rank's pairs, and then the others' without gradients. Their numbers may differ."""
    rank, counts = distributed.get_rank(), pairs.new_zeros(distributed.get_world_size()).long()
    counts[rank] = pairs.shape[1]
    distributed.all_reduce(counts)
    every = pairs.new_zeros(2, int(counts.sum()), pairs.shape[2])
    parts = list(every.split(counts.tolist(), 1))
    parts.pop(rank).copy_(pairs.detach())
    distributed.all_reduce(every)
    return torch.cat([pairs, *parts], 1)
