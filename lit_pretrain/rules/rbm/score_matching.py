from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers import RBM, Gaussian
from lit_pretrain.noise import Noise
from lit_pretrain.rules.rbm.base import GradientRule
from lit_pretrain.rules.rbm.sparsity import Sparsity


class DenoisingScoreMatching(GradientRule):
    """DSM (Vincent, 2011): the model's score at a noisy point should lead back to the clean one.

    Args:
        noise: The standard deviation of the Gaussian corruption.
        dropout: The probability that a hidden unit is left out of a step.
        sparsity: A target for each hidden unit's mean activation, on the noisy input.
    """

    def __init__(
        self, noise: float = 0.4, dropout: float = 0.0, sparsity: Sparsity | None = None
    ) -> None:
        super().__init__(dropout)
        require(noise > 0, f"Score matching needs noise above 0, not {noise}.")
        self.deviation, self.sparsity = noise, sparsity
        self.added_noise = noise

    def check(self, layer: RBM) -> None:
        require(
            isinstance(layer.visible, Gaussian),
            f"score matching needs Gaussian visible units, not {type(layer.visible).__name__}. "
            "Change the units, or use ContrastiveDivergence.",
        )
        if self.sparsity:
            self.sparsity.check(layer)

    def start(self, layer: RBM) -> None:
        if self.sparsity:
            self.sparsity.start(layer)

    def loss(self, layer: RBM, visible: Tensor, noise: Noise) -> Tensor:
        noisy = visible + self.deviation * noise.normal(visible)
        hidden = layer.hidden_mean(noisy)
        mask = self.mask(hidden, noise)
        score = layer.score(noisy, hidden if mask is None else hidden * mask)
        way_back = (visible - noisy) / self.deviation**2
        loss = (score - way_back).square().sum() / (2 * len(visible) * layer.positions)
        if self.sparsity:
            return loss + (self.sparsity.gradient(layer, hidden.detach()) * layer.hidden_bias).sum()
        return loss
