"""Distributions of fresh weights."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.noise import Noise


@dataclass(frozen=True)
class Init:
    """How fresh weights are drawn. Biases start at zero.

    Args:
        distribution: The shape of the distribution, which is centred on zero.
        scale: The deviation of `normal`, or the bound of `uniform`. Without it, the variance is
            2 / fan-in (He et al., 2015).
    """

    distribution: Literal["normal", "uniform"] = "normal"
    scale: float | None = None

    def __post_init__(self) -> None:
        require(self.scale is None or self.scale >= 0, "An initial scale can't be negative.")
        require(
            self.distribution in ("normal", "uniform"),
            f"Unknown distribution {self.distribution!r}: choose normal or uniform.",
        )

    def draw(self, like: Tensor, fan_in: int, noise: Noise) -> Tensor:
        # Drawn on the CPU in single precision, so that a seed gives one network everywhere.
        template = like.detach().cpu().float().contiguous()
        if self.distribution == "normal":
            unit, he_scale = noise.normal(template), math.sqrt(2 / fan_in)
        else:
            unit, he_scale = 2 * noise.uniform(template) - 1, math.sqrt(6 / fan_in)
        return (unit * (he_scale if self.scale is None else self.scale)).to(like)


SMALL_NORMAL = Init("normal", 0.01)
