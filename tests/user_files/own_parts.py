"""A user's own class of every kind."""

import math
import os
import signal
from pathlib import Path

import torch
from pytorch_lightning import Callback
from sklearn.svm import SVC
from torch import nn

from lit_pretrain import FineTuner
from lit_pretrain.layers import Dense, ModuleLayer, Units
from lit_pretrain.rivals import Rival
from lit_pretrain.rules import GradientRule, UpdateRule
from lit_pretrain.transforms import Jitter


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


class Normalised(ModuleLayer):
    """Has torch's own batch normalisation and dropout, and counts its downloads."""

    downloads = 0

    def __init__(self, pretrained: bool = False, dropout: float = 0.0):
        super().__init__()
        self.outside_weights, self.dropout = "ones" if pretrained else None, dropout

    def create(self, input_shape):
        linear = nn.Linear(math.prod(input_shape), 6)
        return nn.Sequential(nn.Flatten(), linear, nn.BatchNorm1d(6), nn.Dropout(self.dropout))

    def load_outside_weights(self, module):
        type(self).downloads += 1
        module[1].weight.copy_(torch.eye(*module[1].weight.shape))


class TwoViews(UpdateRule):
    """Makes each example's two views more alike than those of different examples."""

    views = [Jitter(0.1)], [Jitter(0.1)]
    smallest_batch = 2

    def build(self, layer):
        self.projector = nn.Linear(math.prod(layer.output_shape), 4)

    def loss(self, layer, inputs, noise):
        first, second = self.projector(layer(inputs).flatten(1)).chunk(2)
        assert len(first) >= 2
        return nn.functional.cross_entropy(first @ second.T, torch.arange(len(first)))


class Consistent(FineTuner):
    """Also learns from unlabelled batches."""

    drawn_splits = ("unlabelled",)

    def training_step(self, batch, batch_idx):
        guesses = self.network(self.draw("unlabelled", 8, batch_idx)).softmax(1)
        return super().training_step(batch, batch_idx) - guesses.amax(1).mean()


class Killer(Callback):
    """Kills its process as training starts, for as long as a file exists."""

    def __init__(self, marker: str):
        self.marker = marker

    def on_train_start(self, *_):
        if Path(self.marker).exists():
            os.kill(os.getpid(), signal.SIGKILL)


class Kernel(Rival):
    def candidates(self, data):
        yield SVC()
