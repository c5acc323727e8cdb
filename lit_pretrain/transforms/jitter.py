from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.noise import Noise
from lit_pretrain.transforms.transform import Transform


@dataclass(frozen=True)
class Jitter(Transform):
    """Adds Gaussian noise to preprocessed input of any shape: a table's, a signal's or an image's.

    Args:
        deviation: Of the noise. Standardised input has a deviation of 1.
    """

    deviation: float = 0.1
    after_preprocessing: ClassVar[bool] = True
    takes_replicas: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(self.deviation >= 0, "Jitter's deviation can't be negative.")

    def __call__(self, batch: Tensor, noise: Noise) -> Tensor:
        return batch + self.deviation * noise.normal(batch)
