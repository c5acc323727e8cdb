import torch
from torch import Tensor, nn


class Familiarity(nn.Module):
    """How unlike the training data some features are: (batch, width) → (batch,), with 1 as limit.

    It is the squared Mahalanobis distance to the nearest of a few clusters, along the data's main
    directions, plus what those directions leave unexplained. It holds no training example.

    Args:
        width: The number of features.
        directions: The number of main directions.
        clusters: The number of clusters.
        of_top: Whether the features are the top layer's output, or the preprocessed input.
    """

    centre: Tensor
    scale: Tensor
    mean: Tensor
    basis: Tensor
    whitening: Tensor
    shifts: Tensor
    rest_weight: Tensor
    limit: Tensor

    def __init__(self, width: int, directions: int, clusters: int, of_top: bool) -> None:
        super().__init__()
        self.settings = {"width": width, "directions": directions, "clusters": clusters}
        self.of_top = of_top
        shapes = {
            "centre": (width,),
            "scale": (width,),
            "mean": (width,),
            "basis": (width, directions),
            "whitening": (directions, clusters * directions),
            "shifts": (clusters, directions),
            "rest_weight": (1,),
            "limit": (1,),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.empty(shape))

    def describe(self) -> dict[str, int]:
        return self.settings | {"of_top": self.of_top}

    def tamed(self, features: Tensor) -> Tensor:
        """With long tails drawn in, or a few ordinary extremes would set the limit."""
        scaled = (features - self.centre) / self.scale
        return scaled.sign() * (scaled.abs() + (scaled.square() + 1).sqrt()).log()

    def forward(self, features: Tensor) -> Tensor:
        centred = self.tamed(features.flatten(1)) - self.mean
        main = centred @ self.basis
        rest: Tensor = (centred - main @ self.basis.T).square().sum(1)
        misses = (main @ self.whitening).unflatten(1, self.shifts.shape) - self.shifts
        nearest: Tensor = misses.square().sum(2).amin(1)
        return (nearest + self.rest_weight * rest) / self.limit
