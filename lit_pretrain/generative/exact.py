"""log Z, where Z is the sum or integral of exp(−F(v)), for the layers that allow it exactly."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.generative.stack import zeros
from lit_pretrain.layers import RBM, Gaussian, Units
from lit_pretrain.layers.batches import examples_at_once
from lit_pretrain.noise import Noise

MOST_UNITS = 20
MOST_GAUSSIANS = 8192


@dataclass(frozen=True)
class Enumeration:
    """Every state of one side of a layer, with its weight once the other side is summed out."""

    layer: RBM
    units: Units
    like: Tensor
    log_weight: Callable[[RBM, Tensor], Tensor]

    @classmethod
    def of(cls, layer: RBM) -> "Enumeration | None":
        """Of the smaller binary side, if it has few enough units."""
        visible = zeros(layer, 1)
        sides = [
            cls(layer, layer.visible, visible, _visible_log_weight),
            cls(layer, layer.hidden, layer.hidden_field(visible), _hidden_log_weight),
        ]
        small = [side for side in sides if side.units.binary and side.like.numel() <= MOST_UNITS]
        return min(small, key=lambda side: side.like.numel(), default=None)

    def log_weights(self) -> Tensor:
        """By the state's number, whose bits are the units."""
        visible = zeros(self.layer, 1)
        size = visible.numel() + self.layer.hidden_field(visible).numel()
        numbers = torch.arange(2 ** self.like.numel(), device=self.like.device)
        parts = numbers.split(examples_at_once(size))
        return torch.cat([self._weigh(self._states(part)) for part in parts])

    def sample(self, count: int, noise: Noise) -> Tensor:
        """Independent visible states from the model itself."""
        cumulative = self.log_weights().double().softmax(0).cumsum(0)
        draws = noise.uniform(cumulative.new_empty(count)) * cumulative[-1]
        states = self._states(torch.searchsorted(cumulative, draws, right=True))
        is_visible = self.log_weight is _visible_log_weight
        return states if is_visible else self.layer.sample_visible(states, noise)

    def _weigh(self, states: Tensor) -> Tensor:
        return self.log_weight(self.layer, states).where(self.units.allows(states), -math.inf)

    def _states(self, numbers: Tensor) -> Tensor:
        bits = numbers.unsqueeze(1) >> torch.arange(self.like.numel(), device=numbers.device) & 1
        return bits.to(self.like.dtype).view(-1, *self.like.shape[1:])


def log_partition(layer: RBM) -> float | None:
    """None if the layer is too large."""
    if isinstance(layer.visible, Gaussian) and isinstance(layer.hidden, Gaussian):
        return _gaussian_log_partition(layer)
    side = Enumeration.of(layer)
    return None if side is None else float(side.log_weights().double().logsumexp(0))


def visible_log_partition(layer: RBM, bias: Tensor, field: Tensor) -> Tensor:
    """The sum over visible states, of units with this bias that others' input takes to this field.

    At any one state, it is that state's weight over its probability. Zero needs no input's share.
    """
    zero = torch.zeros_like(field)
    units = layer.visible
    return -layer.over_units(units.energy(zero, bias) + units.log_probability(zero, field))


def _visible_log_weight(layer: RBM, visible: Tensor) -> Tensor:
    return -layer.free_energy(visible)


def _hidden_log_weight(layer: RBM, hidden: Tensor) -> Tensor:
    own = layer.over_units(hidden * layer.hidden_field(zeros(layer, 1)))
    return own + visible_log_partition(layer, layer.visible_bias, layer.visible_field(hidden))


def _gaussian_log_partition(layer: RBM) -> float:
    """With both sides Gaussian, F(v) = F(0) − ψ(0)ᵀv + vᵀPv / 2, and the score ψ shows P."""
    origin = zeros(layer, 1)
    size = origin.numel()
    require(
        size <= MOST_GAUSSIANS,
        f"With Gaussian units on both sides, a likelihood takes at most {MOST_GAUSSIANS:,} inputs.",
    )

    def score(visible: Tensor) -> Tensor:
        return layer.score(visible, layer.hidden_mean(visible)).flatten(1)

    axes = torch.eye(size).to(origin).view(size, *origin.shape[1:])
    precision = score(origin) - torch.cat([score(part) for part in axes.split(64)])
    root, failed = torch.linalg.cholesky_ex(precision)
    require(
        not failed,
        "The layer has no likelihood: its Gaussian units reinforce each other without bound.",
    )
    pull = torch.linalg.solve_triangular(root, score(origin).T, upper=False)
    spread = size * math.log(2 * math.pi) / 2 - root.diagonal().log().sum()
    return float(pull.square().sum() / 2 + spread - layer.free_energy(origin))
