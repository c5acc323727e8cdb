from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.optim import SGD, Optimizer

from lit_pretrain.callbacks.needs import needs
from lit_pretrain.errors import require
from lit_pretrain.layers import Init
from lit_pretrain.layers.initialisation import SMALL_NORMAL
from lit_pretrain.modules import LinearProbe, Stage
from lit_pretrain.noise import Noise


class Reinitialisation(Callback):
    """Gives layers fresh weights and clears their optimiser state.

    With the bottom layer alone, this is White's low-level reinitialisation. Done before the first
    epoch, it also lets that layer take input of another shape than it was pretrained on.

    Args:
        layers: Their names. The output layer is `head`.
        init: The fresh weights. By default normal, with a deviation of 0.01.
        epoch: It happens before this epoch, counted from 0.
    """

    def __init__(self, layers: list[str], init: Init | None = None, epoch: int = 0) -> None:
        require(epoch >= 0, f"Reinitialisation's epoch counts from 0, and can't be {epoch}.")
        self.layers, self.init, self.epoch = layers, init or SMALL_NORMAL, epoch

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit" and self.epoch == 0:
            needs(self, Stage, pl_module).replaced_layers.update(self.layers)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        network = needs(self, Stage, pl_module).network
        for name in self.layers:
            network.part(name)
            require(
                name == "head" or self.epoch == 0 or not isinstance(pl_module, LinearProbe),
                f"A probe computes its features once, so {name} can only be reset at epoch 0.",
            )

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch != self.epoch:
            return
        stage = needs(self, Stage, pl_module)
        for member, seed in zip(stage.members, stage.noise.seeds, strict=True):
            member.reinitialise(self.layers, self.init, Noise(seed).fork("reset", self.epoch))
        for name in self.layers:
            for optimizer in trainer.optimizers:
                for parameter in stage.network.part(name).parameters():
                    _forget(optimizer, parameter)


def _forget(optimizer: Optimizer, parameter: Tensor) -> None:
    velocity = optimizer.state.get(parameter, {}).get("momentum_buffer")
    if isinstance(optimizer, SGD) and velocity is not None:
        velocity.zero_()  # Fused SGD expects a velocity for all parameters or for none.
    else:
        optimizer.state.pop(parameter, None)
