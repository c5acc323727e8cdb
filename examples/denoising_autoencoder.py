"""A rule of your own. Layer on layer, it makes a stacked denoising autoencoder.

From this folder: lit-pretrain compare --config denoising_autoencoder.yaml
"""

from torch import Tensor

from lit_pretrain.layers import RBM
from lit_pretrain.noise import Noise
from lit_pretrain.rules import GradientRule


class DenoisingAutoencoder(GradientRule):
    """Restores inputs of which some were set to zero, with tied weights (Vincent et al., 2008).

    Args:
        corruption: The probability that an input is set to zero.
    """

    def __init__(self, corruption: float = 0.3) -> None:
        super().__init__()
        self.corruption = corruption

    def loss(self, layer: RBM, visible: Tensor, noise: Noise) -> Tensor:
        kept = noise.uniform(visible) >= self.corruption
        restored = layer.reconstruct(visible * kept)
        return (restored - visible).square().sum() / (len(visible) * layer.positions)
