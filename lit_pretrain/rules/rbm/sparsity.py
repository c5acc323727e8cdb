import math
from dataclasses import dataclass

import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers import RBM, ProbabilisticMaxPooling, Units


@dataclass(frozen=True)
class Sparsity:
    """Moves each hidden bias until its unit's mean activation is the target (Lee et al., 2009).

    Args:
        target: The mean over examples, and over a filter's positions before pooling.
        cost: The bias's gradient gains cost × (the batch's mean − target).
    """

    target: float
    cost: float = 1.0

    def __post_init__(self) -> None:
        require(self.target > 0 and self.cost > 0, "Sparsity needs a target and a cost above 0.")

    def check(self, layer: RBM) -> None:
        units = layer.hidden
        least, most = units.support
        require(least == 0, f"sparsity needs units that can be off, unlike {type(units).__name__}.")
        most /= _rivals(units)
        require(self.target < most, f"its units' sparsity target must be below {most:.3g}.")

    @torch.no_grad()
    def start(self, layer: RBM) -> None:
        """Put fresh binary units near the target. The fall from one half would ruin the weights."""
        if layer.hidden.binary and not layer.hidden_bias.any():
            off = 1 - _rivals(layer.hidden) * self.target
            layer.hidden_bias.fill_(math.log(self.target / off)).div_(layer.gains()[1])

    def gradient(self, layer: RBM, hidden: Tensor) -> Tensor:
        """By the hidden bias, given a batch's hidden means."""
        return self.cost * (layer.average(hidden) - self.target)


def _rivals(units: Units) -> int:
    """How many units share one chance to be on."""
    return math.prod(units.window) if isinstance(units, ProbabilisticMaxPooling) else 1
