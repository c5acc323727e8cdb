"""Annealed importance sampling (Neal, 2001; Salakhutdinov and Murray, 2008), in both directions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from lit_pretrain.generative.exact import visible_log_partition
from lit_pretrain.generative.progress import in_progress
from lit_pretrain.layers import RBM
from lit_pretrain.noise import Noise


@dataclass(frozen=True)
class Estimate:
    """A figure, and its standard error."""

    value: float
    stderr: float = 0.0

    @classmethod
    def mean(cls, values: Tensor) -> "Estimate":
        spread = float(values.std()) if len(values) > 1 else 0.0
        return cls(float(values.mean()), spread / math.sqrt(len(values)))

    @classmethod
    def log_mean_exp(cls, logs: Tensor) -> "Estimate":
        """Its error is the jackknife's, which shows it if one chain outweighs the rest."""
        count = len(logs)
        nothing = logs.new_full((1,), -math.inf)
        before = torch.cat([nothing, logs.logcumsumexp(0)[:-1]])
        after = torch.cat([logs.flip(0).logcumsumexp(0).flip(0)[1:], nothing])
        stderr = float(before.logaddexp(after).std(correction=0)) * math.sqrt(count - 1)
        return cls(float(logs.logsumexp(0)) - math.log(count), stderr)


@dataclass(frozen=True)
class Path:
    """RBMs from one of independent visible units, at β = 0, to the layer itself, at β = 1.

    Attributes:
        base: The field of each visible unit at β = 0.
    """

    layer: RBM
    base: Tensor

    def start(self, chains: int, noise: Noise) -> Tensor:
        """Exact samples at β = 0."""
        return self.layer.visible.sample(self.base.expand(chains, *self.base.shape[1:]), noise)

    def step(self, field: Tensor, beta: float, noise: Noise) -> Tensor:
        """One Gibbs step at β: from the layer's own hidden field to the next visible state."""
        hidden = self.layer.hidden.sample(beta * field, noise)
        tempered = self.base.lerp(self.layer.visible_field(hidden), beta)
        return self.layer.visible.sample(tempered, noise)

    def base_log_partition(self) -> float:
        layer = self.layer
        silent = torch.zeros_like(layer.hidden_field(self.base))
        hidden = layer.hidden.log_partition(silent).double().sum()
        return float(hidden + visible_log_partition(layer, self.base, self.base.double()))

    def log_weights(self, visible: Tensor, betas: Iterable[float], noise: Noise) -> Tensor:
        """Each chain's estimate of log Z at the last β, less that at the first."""
        layer, total = self.layer, visible.new_zeros(len(visible), dtype=torch.float64)
        # In this gap, only the terms with a bias are left, and those are linear in the state.
        slope = (layer.visible_bias - self.base) / layer.visible.sigma**2
        zero = torch.zeros_like(self.base)
        gap = layer.visible.energy(zero, self.base) - layer.visible.energy(zero, layer.visible_bias)
        at_zero = float(gap.sum())
        for old, new in pairwise(betas):
            field = layer.hidden_field(visible)
            gain = layer.hidden.log_partition(new * field) - layer.hidden.log_partition(old * field)
            total += layer.over_units(gain)
            total += (new - old) * (layer.over_units(slope * visible) + at_zero)
            visible = self.step(field, new, noise)
        return total


def schedule(temperatures: int) -> list[float]:
    """β from 0 to 1. A trained RBM's chains mix slowly only near 1, so most steps are there."""
    return [1 - (1 - index / temperatures) ** 3 for index in range(temperatures + 1)]


def forward(path: Path, chains: int, temperatures: int, noise: Noise, progress: bool) -> Estimate:
    """AIS's log Z, which tends to be too low."""
    betas = in_progress(schedule(temperatures), "AIS", progress)
    logs = path.log_weights(path.start(chains, noise), betas, noise)
    return Estimate.log_mean_exp(path.base_log_partition() + logs)


def reverse(
    path: Path, starts: Tensor, are_exact: bool, temperatures: int, noise: Noise, progress: bool
) -> Estimate:
    """Reverse AIS's log Z, which tends to be too high.

    Chains that start at exact samples of the model estimate 1 / Z together. Chains that start at
    data each estimate their own example's probability (Burda et al., 2015), so their logarithms
    are averaged, which errs further on the safe side.
    """
    # The first step, at β = 1, mirrors the last of a forward run.
    betas = in_progress([1.0, *reversed(schedule(temperatures))], "Reverse AIS", progress)
    logs = path.log_weights(starts, betas, noise) - path.base_log_partition()
    inverse = Estimate.log_mean_exp(logs) if are_exact else Estimate.mean(logs)
    return Estimate(-inverse.value, inverse.stderr)
