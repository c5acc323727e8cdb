import math
from contextlib import suppress

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lit_pretrain.errors import DataError, require
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules import Pretrainer
from lit_pretrain.modules.sources import FOREIGN_SPLITS


class Monitor(Callback):
    """Logs the measures that the rule in pretraining brings. An RBM's rules have these:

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
        module = self._module = Pretrainer.for_callback(self, pl_module)
        self._val: list[Tensor] = []
        with torch.random.fork_rng(devices=[]):  # A user's loader may draw from it.
            self._train = module.adapters[0].samples(module.training_split, self.batches)
            # A source has no validation set: the target's would only show how the domains differ.
            if module.training_split not in FOREIGN_SPLITS:
                with suppress(DataError):  # It has none.
                    self._val = module.adapters[0].samples("val", self.batches)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = self._module
        epochs = max(math.ceil(self.every / trainer.num_training_batches), 1)
        if module.finishing_layer or (module.local_epoch + 1) % epochs == 0:
            member = module.members[0]
            train, val = (
                (module.layer_input(member, raw) for raw in own) for own in (self._train, self._val)
            )
            with looking(member):
                found = module.rule_of[module.layer_name].monitor(
                    module.layer_of(member), train, val
                )
            for name, value in found.items():
                pl_module.log(f"{name}_{module.layer_name}", value)
