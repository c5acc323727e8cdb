"""How well an RBM models its data, by what is cheap enough to watch during training."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.layers import RBM
from lit_pretrain.layers.precision import widest
from lit_pretrain.noise import Noise

FLIPS = 8


def pseudo_likelihood(layer: RBM, means: Tensor, noise: Noise) -> Tensor:
    """Σᵢ log p(vᵢ | the rest), estimated from a few i of each example. Grey values are drawn."""
    visible = layer.visible.sample_around(means.contiguous(), noise).flatten(1)
    count, size = visible.shape
    energy = layer.free_energy(visible.view(means.shape))
    logs = []
    for draws in noise.uniform(visible.new_empty(FLIPS, count)):
        places = (draws * size).long().unsqueeze(1)
        flipped = visible.scatter(1, places, 1 - visible.gather(1, places))
        logs.append(F.logsigmoid(layer.free_energy(flipped.view(means.shape)) - energy))
    return size * torch.cat(logs).mean()


def stuck_share(layer: RBM, visible: Tensor) -> Tensor:
    """A filter counts as one unit."""
    alive = ~layer.hidden.stuck(layer.hidden_mean(visible))
    return (layer.total(alive.to(layer.weight.dtype)) == 0).float().mean()


def free_energy(layer: RBM, batches: Iterable[Tensor]) -> Tensor:
    """The mean over batches of the layer's input."""
    return widest(torch.cat([layer.free_energy(layer.as_visible(b)) for b in batches])).mean()
