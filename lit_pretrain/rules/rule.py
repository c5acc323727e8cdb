"""What `Pretrainer` asks of a rule."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from lit_pretrain.errors import require
from lit_pretrain.layers import RBM, Gradients
from lit_pretrain.noise import Noise

Statistics = dict[str, Tensor]


class Rule(nn.Module):
    """A way to train one layer without labels. Subclass `GradientRule` or `ClosedFormRule`.

    Attributes:
        state: Tensors that last from step to step, such as persistent chains. Each rank has its
            own, and resuming restores them. A buffer would be overwritten with the first rank's.
        follows_likelihood: Whether it climbs the likelihood itself, so that a layer which ends
            worse than independent units has failed. CD's features can be good while it does.
        corruption: The deviation of any noise that it adds to the data, which σ then models too.
    """

    follows_likelihood = False
    corruption = 0.0

    def __init__(self) -> None:
        super().__init__()
        self.state: dict[str, Tensor] = {}

    def check(self, layer: RBM) -> None:
        """Raise `ConfigError` if the rule has no meaning for this kind of layer."""

    def build(self, layer: RBM) -> None:
        """Called once the layer's shapes are known: the place to create parameters."""

    def start(self, layer: RBM) -> None:
        """Called before the layer's first step, after any reinitialisation, and on resuming."""

    def takes_replicas(self, layer: RBM) -> bool:
        """Whether it can train this layer with a leading replica axis."""
        return False


class GradientRule(Rule):
    """Trains in small steps. Define `loss`, or else `gradients`.

    Args:
        dropout: The probability that a hidden unit is left out of a step.
    """

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        require(0 <= dropout < 1, f"dropout is a probability below 1, not {dropout}.")
        self.dropout = dropout

    def loss(self, layer: RBM, visible: Tensor, noise: Noise) -> Tensor:
        """The cost to minimise, averaged over the batch and the layer's positions."""
        raise NotImplementedError(f"{type(self).__name__} must define loss or gradients.")

    def gradients(self, layer: RBM, visible: Tensor, noise: Noise) -> Gradients:
        """By the names in `trained_parameters`. A parameter that is left out doesn't move."""
        parameters = self.trained_parameters(layer)
        with torch.enable_grad():
            loss = self.loss(layer, visible, noise)
            found = torch.autograd.grad(loss, list(parameters.values()), allow_unused=True)
        return {name: g for name, g in zip(parameters, found, strict=True) if g is not None}

    def trained_parameters(self, layer: RBM) -> dict[str, nn.Parameter]:
        """The layer's parameters, and the rule's own under `rule.`."""
        return dict(layer.named_parameters()) | dict(self.named_parameters("rule"))

    def mask(self, hidden: Tensor, noise: Noise) -> Tensor | None:
        """A step's dropout mask, which keeps the hidden units' expected sum."""
        return noise.dropout_mask(hidden, self.dropout) if self.dropout else None


class ClosedFormRule(Rule, ABC):
    """Sums statistics over the data, and then solves for the weights."""

    @abstractmethod
    def accumulate(self, layer: RBM, visible: Tensor) -> Statistics:
        """One batch's share of the statistics."""

    @abstractmethod
    def solve(self, layer: RBM, statistics: Statistics) -> None:
        """Set the layer's parameters from the sums over all batches."""
