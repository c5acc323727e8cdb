import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.callbacks.needs import needs
from lit_pretrain.errors import DataError, require
from lit_pretrain.layers import RBM
from lit_pretrain.layers.precision import widest
from lit_pretrain.modules import Pretrainer
from lit_pretrain.noise import Noise
from lit_pretrain.rules import GradientRule

FLIPS = 8


class Monitor(Callback):
    """Logs how well the layer in pretraining models its data, each where it has a meaning:

    - `pseudo_likelihood_NAME`, in nats per training example, for binary visible units;
    - `free_energy_gap_NAME`, validation less training, which grows as the layer overfits;
    - `stuck_share_NAME`, the share of units that are off or saturated for every example.

    Every look has the same examples and the same noise, and leaves training as it was.

    Args:
        every: The fewest steps between looks, which come at the ends of epochs and of a layer.
        batches: Of each split, for the gap. A batch is 256 examples, or fewer if they are large.
    """

    def __init__(self, every: int = 200, batches: int = 8) -> None:
        require(every >= 1 and batches >= 1, "Monitor's counts start at 1.")
        self.every, self.batches = every, batches

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        stage = self._stage = needs(self, Pretrainer, pl_module)
        self._val: list[Tensor] = []
        with torch.random.fork_rng(devices=[]):  # A user's loader may draw from it.
            self._train = stage.feeds[0].samples(stage.training_split, self.batches)
            # A source has no validation set: the target's would only show how the domains differ.
            if stage.training_split not in ("source", "mixed"):
                with suppress(DataError):  # It has none.
                    self._val = stage.feeds[0].samples("val", self.batches)

    @torch.no_grad()
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        stage = self._stage
        epochs = max(math.ceil(self.every / trainer.num_training_batches), 1)
        if stage.finishing_layer or (stage.local_epoch + 1) % epochs == 0:
            for name, value in self._measures():
                pl_module.log(f"{name}_{stage.layer_name}", value)

    def _measures(self) -> Iterator[tuple[str, Tensor]]:
        stage = self._stage
        layer = stage.layer_of(stage.members[0])

        def visible(raw: Tensor) -> Tensor:
            return layer.as_visible(stage.layer_input(stage.members[0], raw))

        few = visible(self._train[0])
        yield "stuck_share", stuck_share(layer, few)
        if not isinstance(stage.rule_of[stage.layer_name], GradientRule):
            return  # The layer is no RBM, and its energy means nothing.
        if layer.visible.binary:
            yield "pseudo_likelihood", pseudo_likelihood(layer, few, Noise(0))
        if self._val:
            val, train = (_free_energy(layer, visible, raw) for raw in (self._val, self._train))
            yield "free_energy_gap", val - train


def pseudo_likelihood(layer: RBM, means: Tensor, noise: Noise) -> Tensor:
    """Σᵢ log p(vᵢ | the rest), estimated from a few i of each example. Grey values are drawn."""
    visible = layer.visible.sample_around(means.contiguous(), noise).flatten(1)
    count, size = visible.shape
    energy = layer.free_energy(visible.view(means.shape))
    logs = []
    for draws in noise.uniform(visible.new_empty(FLIPS, count)):
        places = (draws * size).long().unsqueeze(1)
        flipped = visible.scatter(1, places, 1 - visible.gather(1, places))
        logs.append(F.logsigmoid(layer.free_energy(flipped.view(means.shape)) - energy))
    return size * torch.cat(logs).mean()


def stuck_share(layer: RBM, visible: Tensor) -> Tensor:
    """A filter counts as one unit."""
    alive = ~layer.hidden.stuck(layer.hidden_mean(visible))
    return (layer.total(alive.to(layer.weight.dtype)) == 0).float().mean()


def _free_energy(layer: RBM, visible: Callable[[Tensor], Tensor], batches: list[Tensor]) -> Tensor:
    return widest(torch.cat([layer.free_energy(visible(batch)) for batch in batches])).mean()
