import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers import Competitive, Gradients
from lit_pretrain.layers.convolution import form_for
from lit_pretrain.noise import Noise
from lit_pretrain.rules.rule import UpdateRule


class SoftHebb(UpdateRule):
    """Moves the winning filter towards each patch, and the others away (Journé et al., 2023).

    It needs no labels and no backward pass. The paper's plan is SGD with a `momentum` of 0, in
    batches of 10. A step changes no weight by more than `lr` times √|length − 1| of its filter.

    Args:
        sharpness: What the filters' sums are multiplied by before their softmax.
    """

    layer_kind = Competitive

    def __init__(self, sharpness: float = 1.0) -> None:
        super().__init__()
        require(sharpness > 0, f"SoftHebb's sharpness must be above 0, not {sharpness}.")
        self.sharpness = sharpness

    def gradients(self, layer: Competitive, inputs: Tensor, noise: Noise) -> Gradients:
        """Minus the mean over the batch of Σ y·(x − u·w), where only the winner's y is positive."""
        with torch.enable_grad():  # Only then do the statistics follow the batch.
            patches = layer.standardised(inputs).detach()
        with torch.no_grad():
            sums = layer.weighted_sums(patches).movedim(1, -1)
            shares = (self.sharpness * sums).softmax(-1)
            winners = sums.max(-1, keepdim=True).indices
            shares.scatter_(-1, winners, -shares.gather(-1, winners))
            form = form_for(layer.geometry, patches)
            pushes = form.correlate(patches, shares.movedim(-1, 1))
            decays = (shares * sums).sum((0, 1, 2)).view(-1, 1, 1, 1)
            return {"weight": (pushes - decays * layer.weight).to(layer.weight.dtype) / len(inputs)}

    @torch.no_grad()
    def before_update(self, layer: Competitive) -> None:
        """Not before now, since the largest change is that of all ranks' sum."""
        if (change := layer.weight.grad) is not None:
            lengths = torch.linalg.vector_norm(layer.weight, dim=(1, 2, 3), keepdim=True)
            largest = change.abs().max().clamp(min=torch.finfo(change.dtype).tiny)
            change.div_(largest).mul_((lengths - 1).abs().sqrt())
