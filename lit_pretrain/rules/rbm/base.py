"""What all rules for an RBM share: its visible state, its measures and its tests of failure."""

import math
from collections.abc import Iterator
from itertools import chain

from torch import Tensor, nn

from lit_pretrain.errors import require
from lit_pretrain.layers import RBM
from lit_pretrain.layers.initialisation import SMALL_NORMAL
from lit_pretrain.noise import Noise
from lit_pretrain.rules.rbm import collapse, measures
from lit_pretrain.rules.rule import Rule, SolvedRule, Training, UpdateRule

# A reconstruction error this many times the input's mean square is worse than any blind guess.
WORST_RECONSTRUCTION = 1e3
# σ is the noise that the hidden units leave unexplained, so it has no cause to outgrow the data.
WIDEST_SIGMA = 2.0
LOWEST_SIGMA = "lowest sigma"


class RBMRule(Rule):
    """Its methods take a batch as the layer's visible state."""

    layer_kind = RBM
    default_init = SMALL_NORMAL

    def arrange(self, layer: RBM, inputs: Tensor) -> Tensor:
        return layer.as_visible(inputs)

    def monitor(
        self, layer: RBM, train: Iterator[Tensor], val: Iterator[Tensor]
    ) -> dict[str, Tensor]:
        return {"stuck_share": measures.stuck_share(layer, layer.as_visible(next(train)))}

    def reconstructions(self, layer: RBM, inputs: Tensor) -> Tensor:
        return layer.reconstruct(layer.as_visible(inputs)).view(inputs.shape)


class GradientRule(RBMRule, UpdateRule):
    """Trains an RBM in small steps. Define `loss(layer, visible, noise)`, or else `gradients`.

    A loss is averaged over the batch and over `layer.positions`.

    Args:
        dropout: The probability that a hidden unit is left out of a step.

    Attributes:
        follows_likelihood: Whether it climbs the likelihood itself, so that a layer which ends
            worse than independent units has failed. CD's features can be good while it does.
        added_noise: The deviation of any that it adds to the data, which σ then models too.
    """

    follows_likelihood = False
    added_noise = 0.0

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        require(0 <= dropout < 1, f"dropout is a probability below 1, not {dropout}.")
        self.dropout = dropout

    def mask(self, hidden: Tensor, noise: Noise) -> Tensor | None:
        """A step's dropout mask, which keeps the hidden units' expected sum."""
        return noise.dropout_mask(hidden, self.dropout) if self.dropout else None

    def shared_parameters(self, layer: RBM) -> tuple[list[nn.Parameter], int]:
        return list(layer.visible.parameters()), layer.visible_bias.numel()

    def before_update(self, layer: RBM) -> None:
        if isinstance(sigma := layer.visible.sigma, Tensor):
            self.state[LOWEST_SIGMA] = sigma.minimum(self.state.get(LOWEST_SIGMA, sigma)).detach()

    def after_update(self, layer: RBM) -> None:
        layer.visible.constrain()

    def monitor(
        self, layer: RBM, train: Iterator[Tensor], val: Iterator[Tensor]
    ) -> dict[str, Tensor]:
        found = super().monitor(layer, iter([first := next(train)]), val)
        if layer.visible.binary:
            visible = layer.as_visible(first)
            found["pseudo_likelihood"] = measures.pseudo_likelihood(layer, visible, Noise(0))
        if held_out := list(val):
            own = measures.free_energy(layer, chain([first], train))
            found["free_energy_gap"] = measures.free_energy(layer, held_out) - own
        return found

    def fault(self, layer: RBM, inputs: Tensor, training: Training) -> str | None:
        if symptom := _runaway_reconstruction(layer, inputs) or self._runaway_sigma(layer, inputs):
            return training.diverged(symptom)
        if self.follows_likelihood and (symptom := collapse.shortfall(layer, inputs, training)):
            name = training.name
            return (
                f"Layer {name} failed: {symptom}. Its chains haven't kept up with its weights. "
                f"Lower {name}.lr, set {name}.schedule to linear, or raise the rule's steps."
            )
        return None

    def _runaway_sigma(self, layer: RBM, inputs: Tensor) -> str | None:
        """A σ that is still on its way down from a wide start has only had a short training."""
        if LOWEST_SIGMA not in self.state:
            return None
        sigma, lowest = float(layer.visible.sigma), float(self.state[LOWEST_SIGMA].max())
        scale = math.sqrt(float(inputs.square().mean()))
        if sigma <= WIDEST_SIGMA * max(lowest, math.hypot(scale, self.added_noise)):
            return None
        return (
            f"its sigma has grown from {lowest:.2g} to {sigma:.2g}, on input of scale {scale:.2g}"
        )


class ClosedFormRule(RBMRule, SolvedRule):
    """Solves for an RBM's weights. Define `accumulate(layer, visible)` and `solve`.

    The layer's energy then means nothing, so it isn't measured.
    """


def _runaway_reconstruction(layer: RBM, inputs: Tensor) -> str | None:
    error = float(layer.reconstruction_error(inputs))
    if error <= WORST_RECONSTRUCTION * (1 + float(inputs.square().mean())):
        return None
    return f"its reconstruction error has grown to {error:.2g}"
