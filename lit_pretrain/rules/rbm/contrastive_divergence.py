from typing import Literal

import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers import RBM, Convolutional, Dense, Gradients
from lit_pretrain.layers.rbm.rbm import Phase
from lit_pretrain.noise import Noise
from lit_pretrain.rules.rbm.base import GradientRule
from lit_pretrain.rules.rbm.centring import centre, track_offsets
from lit_pretrain.rules.rbm.sparsity import Sparsity


class ContrastiveDivergence(GradientRule):
    """CD-k (Hinton, 2002): statistics of the data against those after k Gibbs steps.

    Args:
        steps: k.
        reconstruction: Whether the chain's visible states are their `mean`, which is steadier, or
            a `sample`, which makes it a true Gibbs chain.
        dropout: The probability that a hidden unit is left out of a step, in both phases.
        centred: Whether to take the steps of an RBM whose units are measured from their means.
        sparsity: A target for each hidden unit's mean activation.
    """

    def __init__(
        self,
        steps: int = 1,
        reconstruction: Literal["mean", "sample"] = "mean",
        dropout: float = 0.0,
        centred: bool = False,
        sparsity: Sparsity | None = None,
    ) -> None:
        super().__init__(dropout)
        require(steps >= 1, f"Contrastive divergence takes 1 step or more, not {steps}.")
        require(reconstruction in ("mean", "sample"), f"Unknown reconstruction {reconstruction!r}.")
        self.steps, self.reconstruction = steps, reconstruction
        self.centred, self.sparsity = centred, sparsity

    def check(self, layer: RBM) -> None:
        require(
            self.reconstruction == "sample" or not isinstance(layer.visible.sigma, Tensor),
            "sigma can't be learned from mean-field reconstructions, which have no noise. "
            "Set the rule's reconstruction to sample, or fix sigma.",
        )
        require(
            not self.centred or isinstance(layer, Dense | Convolutional),
            "centred gradients need a dense or a convolutional layer.",
        )
        if self.sparsity:
            self.sparsity.check(layer)

    def start(self, layer: RBM) -> None:
        if self.sparsity:
            self.sparsity.start(layer)

    @property
    def takes_replicas(self) -> bool:
        return not (self.centred or self.sparsity)

    @torch.no_grad()
    def gradients(self, layer: RBM, visible: Tensor, noise: Noise) -> Gradients:
        field = layer.hidden_field(visible)
        mask = self.mask(field, noise)

        def thinned(hidden: Tensor) -> Tensor:
            return hidden if mask is None else hidden * mask

        mean = layer.hidden.mean(field)
        data = visible, thinned(mean)
        for _ in range(self.steps):
            hidden = layer.hidden.sample(field, noise, mean)
            fantasy = self._reconstruct(layer, thinned(hidden), noise)
            field = layer.hidden_field(fantasy)
            mean = layer.hidden.mean(field)
        return self.contrast(layer, data, (fantasy, thinned(mean)))

    def contrast(self, layer: RBM, data: Phase, model: Phase) -> Gradients:
        """The layer's own, centred and with the sparsity penalty if the rule has those."""
        gradients = layer.contrast(data, model)
        if self.centred:
            gradients = centre(layer, gradients, *track_offsets(self.state, layer, data))
        if self.sparsity:
            gradients["hidden_bias"] += self.sparsity.gradient(layer, data[1])
        return gradients

    def _reconstruct(self, layer: RBM, hidden: Tensor, noise: Noise) -> Tensor:
        if self.reconstruction == "mean":
            return layer.visible_mean(hidden)
        return layer.sample_visible(hidden, noise)
