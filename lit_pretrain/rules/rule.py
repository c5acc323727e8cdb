"""What `Pretrainer` asks of a rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lit_pretrain.layers import Gradients, Init, Layer
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.noise import Noise
from lit_pretrain.transforms import Transform

Statistics = dict[str, Tensor]
# A rule may narrow the kind of layer that its methods take to its `layer_kind`.
OwnLayer = Any


@dataclass(frozen=True)
class Training:
    """How a layer has been trained, for a rule's test of failure.

    Attributes:
        name: The layer's.
        epoch: Counted from 1.
        make_optimizer: Gives another layer an optimiser like this one's.
        rate_factor: From a step and the number of steps, to the share of the rate that it used.
    """

    name: str
    epoch: int
    steps: int
    make_optimizer: Callable[[Layer], Optimizer]
    rate_factor: Callable[[int, int], float]

    def diverged(self, symptom: str) -> str:
        return (
            f"Layer {self.name} diverged in epoch {self.epoch}: {symptom}. "
            f"Lower {self.name}.lr, or standardise its input."
        )


class Rule(nn.Module):
    """A way to train a layer without labels.

    For any layer, subclass `UpdateRule` or `SolvedRule`. For an RBM, `GradientRule` and
    `ClosedFormRule` add its visible state, its measures and its tests of failure.

    Attributes:
        layer_kind: The layers that it can train.
        default_init: The starting weights of its layer, if the plan gives none.
        smallest_batch: The fewest examples that it can learn from at once.
        views: For a rule that compares views, the transforms that make each of a raw batch. Its
            input then has them one after another: (views × batch, ...).
        state: Tensors that last from step to step, such as persistent chains. Each rank has its
            own, and resuming restores them. A buffer would be overwritten with the first rank's.
    """

    layer_kind: type[Layer] = Layer
    default_init: Init | None = None
    smallest_batch = 1
    views: Sequence[Sequence[Transform]] = ()

    def __init__(self) -> None:
        super().__init__()
        self.state: dict[str, Tensor] = {}

    def check(self, layer: OwnLayer) -> None:
        """Raise `ConfigError` if the rule has no meaning for this layer's settings."""

    def views_for(self, inputs: InputFormat) -> Sequence[Sequence[Transform]]:
        """Define it in place of `views` if they depend on what the raw input is."""
        return self.views

    def build(self, layer: OwnLayer) -> None:
        """Create any parameters, such as a projector's. torch's generator is seeded for it."""

    def start(self, layer: OwnLayer) -> None:
        """Called before the layer's first step, after any reinitialisation, and on resuming."""

    def arrange(self, layer: OwnLayer, inputs: Tensor) -> Tensor:
        """A batch of the layer's input, laid out as the rule's other methods take it."""
        return inputs

    def monitor(
        self, layer: OwnLayer, train: Iterator[Tensor], val: Iterator[Tensor]
    ) -> dict[str, Tensor]:
        """What `Monitor` logs, from batches of the layer's input. `val` may yield none."""
        return {}

    def reconstructions(self, layer: OwnLayer, inputs: Tensor) -> Tensor | None:
        """What the layer makes of a batch, in the same shape, if `Pictures` should draw that."""
        return None

    def fault(self, layer: OwnLayer, inputs: Tensor, training: Training) -> str | None:
        """Why the finished layer is of no use, if it isn't. Its weights are known to be finite."""
        return None


class UpdateRule(Rule):
    """Trains any layer in small steps. Define `loss`, or else `gradients`.

    Attributes:
        share: This rank's part of the step's examples, by which its gradients will be weighted.

    Example:
        >>> class Whitening(UpdateRule):
        ...     def loss(self, layer, inputs, noise):
        ...         covariance = layer(inputs).flatten(1).T.cov()
        ...         return (covariance - torch.eye(len(covariance))).square().mean()
    """

    latest_loss: Tensor | None = None
    share = 1.0

    def loss(self, layer: OwnLayer, inputs: Tensor, noise: Noise, /) -> Tensor:
        """(batch, ...) → the cost to minimise, as a mean over the batch."""
        raise NotImplementedError(f"{type(self).__name__} must define loss or gradients.")

    def gradients(self, layer: OwnLayer, inputs: Tensor, noise: Noise, /) -> Gradients:
        """By the names in `trained_parameters`. A parameter that is left out doesn't move."""
        parameters = self.trained_parameters(layer)
        with torch.enable_grad():
            loss = self.loss(layer, inputs, noise)
            # Weighted on the way, since shared batch statistics carry gradients to other ranks.
            found = torch.autograd.grad(
                self.share * loss, list(parameters.values()), allow_unused=True
            )
        self.latest_loss = loss.detach()
        pairs = zip(parameters, found, strict=True)
        return {n: g if self.share == 1 else g / self.share for n, g in pairs if g is not None}

    def trained_parameters(self, layer: OwnLayer) -> dict[str, nn.Parameter]:
        """The layer's parameters, and the rule's own under `rule.`."""
        every = dict(layer.named_parameters()) | dict(self.named_parameters("rule"))
        return {name: parameter for name, parameter in every.items() if parameter.requires_grad}

    def shared_parameters(self, layer: OwnLayer) -> tuple[list[nn.Parameter], int]:
        """Any that collect the gradients of so many units. SGD's rate is divided by that."""
        return [], 1

    def before_update(self, layer: OwnLayer) -> None:
        """Called once the gradients are in place."""

    def after_update(self, layer: OwnLayer) -> None:
        """The place to bring parameters back within their bounds."""


class SolvedRule(Rule, ABC):
    """Sums statistics over the data, and then solves for the weights."""

    @abstractmethod
    def accumulate(self, layer: OwnLayer, inputs: Tensor, /) -> Statistics:
        """One batch's share of the statistics."""

    @abstractmethod
    def solve(self, layer: OwnLayer, statistics: Statistics, /) -> None:
        """Set the layer's parameters from the sums over all batches."""
