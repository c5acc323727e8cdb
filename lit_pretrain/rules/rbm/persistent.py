import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.layers import RBM, Gradients
from lit_pretrain.noise import Noise
from lit_pretrain.rules.rbm.contrastive_divergence import ContrastiveDivergence
from lit_pretrain.rules.rbm.sparsity import Sparsity


class PersistentContrastiveDivergence(ContrastiveDivergence):
    """PCD-k (Tieleman, 2008): the Gibbs chains start at the first batch, and never start again.

    Args:
        steps: k, the Gibbs steps between updates.
        chains: How many each device keeps. By default, as many as its first batch has examples.
        centred: Whether to take the steps of an RBM whose units are measured from their means.
        sparsity: A target for each hidden unit's mean activation.
    """

    follows_likelihood = True

    def __init__(
        self,
        steps: int = 1,
        chains: int | None = None,
        centred: bool = False,
        sparsity: Sparsity | None = None,
    ) -> None:
        super().__init__(steps, "sample", centred=centred, sparsity=sparsity)
        require(chains is None or chains >= 1, f"chains must be 1 or more, not {chains}.")
        self.chains = chains

    @torch.no_grad()
    def gradients(self, layer: RBM, visible: Tensor, noise: Noise) -> Gradients:
        data = visible, layer.hidden_mean(visible)
        if "chains" not in self.state:
            starts = torch.arange(self.chains or len(visible), device=visible.device) % len(visible)
            self.state["chains"] = layer.sample_hidden(visible[starts], noise)
        # Keeping the hidden side of the chains spares each update a pass up.
        for _ in range(self.steps):
            fantasy = layer.sample_visible(self.state["chains"], noise)
            field = layer.hidden_field(fantasy)
            mean = layer.hidden.mean(field)
            self.state["chains"] = layer.hidden.sample(field, noise, mean)
        return self.contrast(layer, data, (fantasy, mean))
