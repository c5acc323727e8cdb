"""What a user would pick if this package didn't exist, run on a study's own splits."""

from lit_pretrain.rivals.rival import Rival
from lit_pretrain.rivals.shipped import (
    ExtraTrees,
    GradientBoosting,
    ImageNetProbe,
    LinearModel,
    RandomConvolutions,
)

__all__ = [
    "ExtraTrees",
    "GradientBoosting",
    "ImageNetProbe",
    "LinearModel",
    "RandomConvolutions",
    "Rival",
]
