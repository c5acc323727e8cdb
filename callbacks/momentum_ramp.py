from typing import Literal

from pytorch_lightning import Callback, LightningModule, Trainer

from lit_pretrain.errors import require
from lit_pretrain.modules import StageModule


class MomentumRamp(Callback):
    """Raises momentum (or Adam's first beta) epoch by epoch, afresh for each pretrained layer.

    Args:
        start: The momentum of the first epoch.
        end: The momentum once the ramp is over.
        epochs: The length of the ramp.
        shape: Whether each epoch multiplies it by one factor, or adds one amount.
    """

    takes_replicas = True

    def __init__(
        self,
        start: float = 0.5,
        end: float = 0.9,
        epochs: int = 150,
        shape: Literal["exponential", "linear"] = "exponential",
    ) -> None:
        require(0 <= start < 1 and 0 <= end < 1, "Momentum must be from 0 to below 1.")
        require(shape == "linear" or start * end > 0, "An exponential ramp can't reach or leave 0.")
        require(epochs >= 1, f"MomentumRamp needs 1 epoch or more, not {epochs}.")
        self.start, self.end, self.epochs, self.shape = start, end, epochs, shape

    def momentum(self, epoch: int) -> float:
        progress = min(epoch / self.epochs, 1.0)
        if self.shape == "linear":
            return self.start + (self.end - self.start) * progress
        return float(self.start * (self.end / self.start) ** progress)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch = (
            pl_module.local_epoch if isinstance(pl_module, StageModule) else trainer.current_epoch
        )
        for optimizer in trainer.optimizers:
            for group in optimizer.param_groups:
                if "betas" in group:
                    group["betas"] = (self.momentum(epoch), *group["betas"][1:])
                else:
                    require("momentum" in group, f"{type(optimizer).__name__} has no momentum.")
                    group["momentum"] = self.momentum(epoch)
