"""A user's own class of every kind."""

import torch
from pytorch_lightning import Callback
from torch import nn

from lit_pretrain.layers import Dense, Units
from lit_pretrain.rules import GradientRule


class Spin(Units):
    """Units of −1 or 1."""

    def mean(self, field):
        return field.tanh()

    def sample_around(self, mean, noise):
        return 2 * (2 * noise.uniform(mean) - 1 < mean).to(mean) - 1

    def log_partition(self, field):
        return torch.logaddexp(field, -field)


class Doubled(Dense):
    def __init__(self, half: int, visible: Units | None = None, hidden: Units | None = None):
        super().__init__(2 * half, visible, hidden)


class Chained(GradientRule):
    """Has a parameter and a chain of its own, and draws from torch's global generator."""

    def build(self, layer):
        self.gain = nn.Parameter(torch.ones(()))

    def loss(self, layer, visible, noise):
        chain = self.state.get("chain", torch.zeros_like(visible[:2]))
        self.state["chain"] = (layer.reconstruct(chain) + torch.randn_like(chain) / 9).detach()
        return (
            self.gain * (layer.free_energy(visible).mean() - layer.free_energy(chain).mean()) / 99
        )


class Shrink(Callback):
    def on_train_batch_start(self, trainer, module, *_):
        module.network.head.weight.data.mul_(0.99)
