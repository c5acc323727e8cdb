import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers import RBM, Dense
from lit_pretrain.layers.precision import as_double, widest
from lit_pretrain.rules.rbm.base import ClosedFormRule
from lit_pretrain.rules.rule import Statistics


class MarginalisedDenoising(ClosedFormRule):
    """One layer of an mSDA (Chen et al., 2012).

    It is the linear map that best restores randomly deleted inputs, with the expectation over
    deletions taken exactly. The hidden units' activation is the nonlinearity between layers.

    Args:
        noise: The probability that an input is deleted.
        ridge: Added to the diagonal of the expected scatter matrix, except at the bias.
    """

    def __init__(self, noise: float = 0.5, ridge: float = 1e-5) -> None:
        super().__init__()
        require(0 <= noise < 1, f"Deletion noise is a probability below 1, not {noise}.")
        require(ridge > 0, f"The ridge must be above 0, not {ridge}.")
        self.deletion, self.ridge = noise, ridge

    def check(self, layer: RBM) -> None:
        require(isinstance(layer, Dense), "marginalised denoising needs a dense layer.")
        require(
            not isinstance(layer.visible.sigma, Tensor) and layer.visible.sigma == 1,
            "marginalised denoising has no sigma. Leave it fixed at 1.",
        )

    def build(self, layer: RBM) -> None:
        require(
            layer.output_shape == (layer.fan_in,),
            f"marginalised denoising needs a layer as wide as its input, {layer.fan_in}. "
            "Leave out its size.",
        )

    def accumulate(self, layer: RBM, visible: Tensor) -> Statistics:
        with_bias = F.pad(widest(visible), (0, 1), value=1.0)
        return {"scatter": with_bias.T @ with_bias}

    @torch.no_grad()
    def solve(self, layer: RBM, statistics: Statistics) -> None:
        scatter = as_double(statistics["scatter"])
        kept = torch.full_like(scatter[0], 1 - self.deletion)
        ridge = torch.full_like(kept, self.ridge)
        kept[-1], ridge[-1] = 1, 0
        noisy_noisy = scatter * kept.outer(kept)
        noisy_noisy.diagonal().copy_(scatter.diagonal() * kept + ridge)
        clean_noisy = scatter[:-1] * kept
        mapping = torch.linalg.solve(noisy_noisy, clean_noisy, left=False)
        layer.weight.copy_(mapping[:, :-1])
        layer.hidden_bias.copy_(mapping[:, -1])
        layer.visible_bias.zero_()  # It is no RBM now, and this is how `generative` can tell.
