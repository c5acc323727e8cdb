"""Kinds of unit. A unit's *field* is its total input: weighted sum plus bias."""

import math
from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers.part import Part
from lit_pretrain.noise import Noise

# Data whose root mean square is this many times the units' own noise overflows them.
LARGEST_SCALE = 20.0
# How far rounding may take a value out of its range.
SLACK = 1e-6


class Units(Part, ABC):
    """The conditional distribution of one side of an RBM.

    Attributes:
        support: The least and greatest value that a unit can take.
        weight_power: As visible units, they divide the hidden field's weighted sum by σ to this.
        bias_power: Likewise for the hidden bias.
        binary: Whether every state is 0 or 1, so that a few units' states can be listed.
        has_likelihood: Whether `sample` draws from the very distribution that `log_partition` and
            `energy` describe. Visible units then define `log_probability`.
    """

    support = (-math.inf, math.inf)
    binary = False
    has_likelihood = False
    weight_power = 0
    bias_power = 0

    def __init_subclass__(cls) -> None:
        """Units with another distribution than their base's must make their own promises."""
        super().__init_subclass__()
        if vars(cls).keys() & {"sample", "sample_around", "log_partition", "energy"}:
            for promise in {"binary", "has_likelihood"} - vars(cls).keys():
                setattr(cls, promise, False)

    @property
    def sigma(self) -> float | Tensor:
        """The scale of visible units."""
        return 1.0

    @abstractmethod
    def mean(self, field: Tensor) -> Tensor:
        """The noise-free activation, which must not decrease with the field."""

    @abstractmethod
    def sample_around(self, mean: Tensor, noise: Noise) -> Tensor:
        """A random state with the given noise-free activation."""

    def sample(self, field: Tensor, noise: Noise, mean: Tensor | None = None) -> Tensor:
        """A random state, given the field. Passing its `mean` saves computing that again."""
        return self.sample_around(self.mean(field) if mean is None else mean, noise)

    @abstractmethod
    def log_partition(self, field: Tensor) -> Tensor:
        """What each hidden unit takes off the free energy. Its derivative is `mean`."""

    def energy(self, state: Tensor, bias: Tensor) -> Tensor:
        """What each visible unit adds on its own. Its only term in both is −bias·state / σ²."""
        return (state / 2 - bias) * state

    def log_probability(self, state: Tensor, field: Tensor) -> Tensor:
        """Of each visible unit's state, or the logarithm of its density."""
        raise NotImplementedError(f"{type(self).__name__} units have no likelihood.")

    def field_for(self, mean: Tensor) -> Tensor:
        """A field that gives about this mean."""
        return mean

    def allows(self, state: Tensor) -> Tensor:
        """Which of a batch of binary states the units can be in."""
        return state.new_ones(len(state), dtype=torch.bool)

    def stuck(self, mean: Tensor) -> Tensor:
        """Where a unit is switched off or saturated, and so passes no gradient."""
        return torch.zeros_like(mean, dtype=torch.bool)

    def complaint(self, low: float, high: float, scale: float) -> str | None:
        """What these visible units expect, if data of this range and root mean square isn't it."""
        return None

    def constrain(self) -> None:
        """Bring learned parameters back into range after an update."""


class Bernoulli(Units):
    """Binary units, on with probability sigmoid(field)."""

    support = (0.0, 1.0)
    binary = has_likelihood = takes_replicas = True

    def mean(self, field: Tensor) -> Tensor:
        return field.sigmoid()

    def field_for(self, mean: Tensor) -> Tensor:
        return mean.logit(eps=1e-3)

    def sample_around(self, mean: Tensor, noise: Noise) -> Tensor:
        return noise.coins(mean)

    def log_partition(self, field: Tensor) -> Tensor:
        return -F.logsigmoid(-field)

    def energy(self, state: Tensor, bias: Tensor) -> Tensor:
        return -bias * state

    def log_probability(self, state: Tensor, field: Tensor) -> Tensor:
        return state * field - self.log_partition(field)

    def stuck(self, mean: Tensor) -> Tensor:
        return (mean < 1e-4) | (mean > 1 - 1e-4)

    def complaint(self, low: float, high: float, scale: float) -> str | None:
        if low < -SLACK or high > 1 + SLACK:
            return "input between 0 and 1. Rescale it, or standardise it and use Gaussian units"
        return None


class NoisyReLU(Units):
    """Rectified units, sampled as max(0, field + ε) where ε has variance sigmoid(field)."""

    support = (0.0, math.inf)
    takes_replicas = True

    def mean(self, field: Tensor) -> Tensor:
        return field.relu()

    def sample(self, field: Tensor, noise: Noise, mean: Tensor | None = None) -> Tensor:
        return torch.addcmul(field, noise.normal(field), field.sigmoid().sqrt()).relu_()

    def sample_around(self, mean: Tensor, noise: Noise) -> Tensor:
        # A mean of zero doesn't tell how negative the field was, so those units stay off.
        return self.sample(mean, noise) * (mean > 0)

    def log_partition(self, field: Tensor) -> Tensor:
        return field.relu().square() / 2

    def stuck(self, mean: Tensor) -> Tensor:
        return mean == 0

    def complaint(self, low: float, high: float, scale: float) -> str | None:
        if low < 0 or scale > LARGEST_SCALE:
            return (
                "input that is never negative and of order 1. "
                "Rescale it, or standardise it and use Gaussian units"
            )
        return None


class Gaussian(Units):
    """Linear units with Gaussian noise.

    Args:
        sigma: The noise's standard deviation, or its starting value if it is learned.
        learn_sigma: Learn one σ for the layer, as a logarithm.
        min_sigma: The floor of a learned σ.
        energy: `classic` divides the visible state by σ (Haavisto's Eq. 12). `denoising` divides
            the whole energy by σ² (Eq. 20), which makes score matching an autoencoder.
    """

    has_likelihood = True

    def __init__(
        self,
        sigma: float = 1.0,
        learn_sigma: bool = False,
        min_sigma: float = 0.01,
        energy: Literal["classic", "denoising"] = "classic",
    ) -> None:
        super().__init__()
        require(sigma > 0 and min_sigma > 0, "Gaussian units need sigma and min_sigma above 0.")
        require(
            not learn_sigma or sigma >= min_sigma, "A learned sigma can't start below min_sigma."
        )
        require(energy in ("classic", "denoising"), f"Unknown energy {energy!r}.")
        self.initial_sigma, self.min_sigma = sigma, min_sigma
        self.centred = energy == "classic"
        self.weight_power, self.bias_power = (1, 0) if self.centred else (2, 2)
        self.log_sigma = nn.Parameter(torch.tensor(math.log(sigma))) if learn_sigma else None

    @property
    def takes_replicas(self) -> bool:
        return self.log_sigma is None

    @property
    def sigma(self) -> float | Tensor:
        return self.initial_sigma if self.log_sigma is None else self.log_sigma.exp()

    def mean(self, field: Tensor) -> Tensor:
        return field

    def sample_around(self, mean: Tensor, noise: Noise) -> Tensor:
        return mean + self.sigma * noise.normal(mean)

    def log_partition(self, field: Tensor) -> Tensor:
        return field.square() / 2

    def energy(self, state: Tensor, bias: Tensor) -> Tensor:
        unscaled = (state - bias).square() / 2 if self.centred else super().energy(state, bias)
        return unscaled / self.sigma**2

    def log_probability(self, state: Tensor, field: Tensor) -> Tensor:
        variance = torch.as_tensor(self.sigma, dtype=field.dtype) ** 2
        return -((state - field).square() / variance + (2 * math.pi * variance).log()) / 2

    def complaint(self, low: float, high: float, scale: float) -> str | None:
        if scale > LARGEST_SCALE * max(self.initial_sigma, 1.0):
            return "standardised input. Add Standardisation to the preprocessing"
        return None

    def constrain(self) -> None:
        if self.log_sigma is not None:
            self.log_sigma.data.clamp_(min=math.log(self.min_sigma))
