import time
from pathlib import Path

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from lit_pretrain.modules import Pretrainer
from lit_pretrain.runs.files import replacing


class ResumePoint(Checkpoint):
    """Saves what a run needs to go on: after each layer, and after an epoch once time has passed.

    As a `Checkpoint`, it runs after the module and all other callbacks have ended the epoch.
    """

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds = path, seconds
        self._saved = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        if last_epoch or trainer.should_stop or trainer.global_step == trainer.max_steps:
            return
        layer_done = isinstance(pl_module, Pretrainer) and pl_module.finishing_layer
        if layer_done or time.monotonic() - self._saved >= self.seconds:
            with replacing(self.path) as partial:
                trainer.save_checkpoint(partial, weights_only=False)
            self._saved = time.monotonic()
