"""The base of preprocessing, and the steps that act on a whole example."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers.part import Part, Shape, format_shape
from lit_pretrain.layers.precision import as_double

LARGEST_WHITENED = 8192


class Preprocessing(Part):
    """Maps a batch to another, each example on its own.

    Attributes:
        reversible: Whether it defines `inverse`, so that samples can have the data's own scale.
    """

    shape: Shape
    reversible = False

    @property
    def output_shape(self) -> Shape:
        return self.shape

    def build(self, shape: Shape) -> None:
        """Create the buffers for examples of this shape."""
        self.shape = shape

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Fill the buffers, in one pass over the data."""

    def inverse(self) -> Callable[[Tensor], Tensor]:
        """A function from outputs to input that gives them."""
        raise NotImplementedError(f"{type(self).__name__} can't be undone.")

    def log_stretch(self) -> float | None:
        """The logarithm of the factor by which it enlarges any volume of input, if there is one."""
        return None


class Binarisation(Preprocessing):
    """Makes each value 1 if it is above a threshold, and otherwise 0.

    Args:
        threshold: From 0 to below 1, so that values of 0 and 1 stay as they are.
    """

    reversible = True

    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__()
        require(0 <= threshold < 1, f"The threshold must be from 0 to below 1, not {threshold}.")
        self.threshold = threshold

    def forward(self, inputs: Tensor) -> Tensor:
        # A NaN stays, for the checks of the input to find.
        return (inputs > self.threshold).to(inputs.dtype).where(inputs == inputs, inputs)

    def inverse(self) -> Callable[[Tensor], Tensor]:
        return lambda outputs: outputs


class Standardisation(Preprocessing):
    """Gives each feature zero mean and unit deviation.

    Args:
        floor: The least deviation that a feature is divided by, as a share of the features' root
            mean square deviation. It keeps a pixel that is seldom lit from giving huge values.
            By default 0.3 for images, and 0 for flat input, whose columns may differ in scale.
        per_channel: Whether an image's pixels share their channel's statistics, as a convolution's
            positions share their weights.
    """

    mean: Tensor
    deviation: Tensor
    reversible = takes_replicas = True

    def __init__(self, floor: float | None = None, per_channel: bool = False) -> None:
        super().__init__()
        require(floor is None or floor >= 0, "Standardisation's floor can't be negative.")
        self.floor, self.per_channel = floor, per_channel

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))

    def fit(self, batches: Iterable[Tensor]) -> None:
        mean, variance = moments(batches, full=False)
        if self.per_channel:
            mean, variance = mean.view(self.shape[0], -1), variance.view(self.shape[0], -1)
            shared = variance.mean(1, keepdim=True) + mean.var(1, correction=0, keepdim=True)
            mean, variance = mean.mean(1, keepdim=True).expand_as(mean), shared.expand_as(mean)
        floor = (0.3 if len(self.shape) > 1 else 0.0) if self.floor is None else self.floor
        deviation = variance.sqrt().clamp(min=floor * variance.mean().sqrt())
        self.mean.copy_(mean.reshape(self.shape))
        self.deviation.copy_(deviation.where(deviation > 0, 1.0).reshape(self.shape))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean).div_(self.deviation)

    def inverse(self) -> Callable[[Tensor], Tensor]:
        return lambda outputs: outputs * self.deviation + self.mean

    def log_stretch(self) -> float:
        return -float(as_double(self.deviation).log().sum())


class ContrastNormalisation(Preprocessing):
    """Gives each example zero mean and unit deviation over its own features.

    Args:
        epsilon: Added to the variance, so that a flat image isn't turned into noise.
    """

    takes_replicas = True

    def __init__(self, epsilon: float = 1e-4) -> None:
        super().__init__()
        require(epsilon > 0, "ContrastNormalisation's epsilon must be above 0.")
        self.epsilon = epsilon

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.nn.functional.layer_norm(inputs, self.shape, eps=self.epsilon)


class ZCAWhitening(Preprocessing):
    """Decorrelates the features, and stays as close to the input as whitening can.

    Args:
        epsilon: Added to each eigenvalue of the covariance, so that noise isn't amplified.
    """

    mean: Tensor
    matrix: Tensor
    reversible = takes_replicas = True

    def __init__(self, epsilon: float = 0.1) -> None:
        super().__init__()
        require(epsilon > 0, "ZCAWhitening's epsilon must be above 0.")
        self.epsilon = epsilon

    def build(self, shape: Shape) -> None:
        super().build(shape)
        features = math.prod(shape)
        require(
            features <= LARGEST_WHITENED,
            f"ZCAWhitening takes at most {LARGEST_WHITENED:,} features, but the input is "
            f"{format_shape(shape)}. Shrink the input, or use Standardisation.",
        )
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("matrix", torch.eye(features))

    def fit(self, batches: Iterable[Tensor]) -> None:
        mean, covariance = moments(batches, full=True)
        self.mean.copy_(mean.view_as(self.mean))
        self.matrix.copy_(whitening_matrix(covariance, self.epsilon))

    def forward(self, inputs: Tensor) -> Tensor:
        centred = (inputs - self.mean).flatten(-len(self.shape))
        # Stacked replicas hold (replica, 1, features, features).
        matrix = self.matrix.squeeze(1) if self.matrix.ndim == 4 else self.matrix
        return (centred @ matrix).view(inputs.shape)

    def inverse(self) -> Callable[[Tensor], Tensor]:
        colouring = self.matrix.inverse()
        return lambda outputs: (outputs.flatten(1) @ colouring).reshape(outputs.shape) + self.mean

    def log_stretch(self) -> float:
        return float(as_double(self.matrix).logdet())


def whitening_matrix(covariance: Tensor, epsilon: float) -> Tensor:
    values, vectors = torch.linalg.eigh(covariance)
    matrix: Tensor = vectors * (values.clamp(min=0) + epsilon).rsqrt() @ vectors.T
    return matrix


def moments(batches: Iterable[Tensor], full: bool) -> tuple[Tensor, Tensor]:
    """The mean of flattened examples, and their covariance matrix (`full`) or its diagonal."""
    count, origin = 0, None
    first = second = torch.zeros((), dtype=torch.float64)
    for batch in batches:
        rows = batch.flatten(1).cpu().double()
        # Measuring from one example avoids cancellation, and keeps a constant's variance at 0.
        origin = rows[0] if origin is None else origin
        rows = rows - origin
        count += len(rows)
        first = first + rows.sum(0)
        second = second + (rows.T @ rows if full else rows.square().sum(0))
    assert origin is not None
    shift = first / count
    if full:
        return origin + shift, second / count - shift.outer(shift)
    return origin + shift, (second / count - shift.square()).clamp(min=0)
