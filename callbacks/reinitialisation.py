from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.optim import SGD, Optimizer

from lit_pretrain.errors import require
from lit_pretrain.layers import Init
from lit_pretrain.modules import LinearProbe, StageModule
from lit_pretrain.noise import Noise


class Reinitialisation(Callback):
    """Gives layers fresh weights and clears their optimiser state.

    With the bottom layer alone, this is White's (2014) low-level reinitialisation. Done before the
    first epoch, it also lets that layer take input of another shape than it was pretrained on.

    Args:
        layers: Their names. The output layer is `head`, and a part of a `ModuleLayer` has a dotted
            name, such as `resnet.conv1`.
        init: The fresh weights. By default normal, with a deviation of 0.01, but a `ModuleLayer`
            starts as its module does.
        epoch: It happens before this epoch, counted from 0.
    """

    takes_replicas = True

    def __init__(self, layers: list[str], init: Init | None = None, epoch: int = 0) -> None:
        require(epoch >= 0, f"Reinitialisation's epoch counts from 0, and can't be {epoch}.")
        self.layers, self.init, self.epoch = layers, init, epoch

    @property
    def resets_at_start(self) -> list[str]:
        """A module reads this as it builds its network, whose input these may then change."""
        return self.layers if self.epoch == 0 else []

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        network = StageModule.for_callback(self, pl_module).network
        for name in self.layers:
            network.part(name)
            require(
                name == "head" or self.epoch == 0 or not isinstance(pl_module, LinearProbe),
                f"A probe computes its features once, so {name} can only be reset at epoch 0.",
            )

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch != self.epoch:
            return
        module = StageModule.for_callback(self, pl_module)
        for member, seed in zip(module.members, module.noise.seeds, strict=True):
            member.reinitialise(self.layers, self.init, Noise(seed).fork("reset", self.epoch))
        for name in self.layers:
            for optimizer in trainer.optimizers:
                for parameter in module.network.part(name).parameters():
                    _forget(optimizer, parameter)


def _forget(optimizer: Optimizer, parameter: Tensor) -> None:
    velocity = optimizer.state.get(parameter, {}).get("momentum_buffer")
    if isinstance(optimizer, SGD) and velocity is not None:
        velocity.zero_()  # Fused SGD expects a velocity for all parameters or for none.
    else:
        optimizer.state.pop(parameter, None)
