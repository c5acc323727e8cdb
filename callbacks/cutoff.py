from typing import Any

from pytorch_lightning import Callback, Trainer

from lit_pretrain.errors import require


class Cutoff(Callback):
    """Stops part of the way through a run, and leaves its schedule as it is.

    A study refits a model with it, up to the point at which the model validated best.

    Args:
        share: Of the run's updates.
    """

    def __init__(self, share: float) -> None:
        require(0 < share <= 1, f"Cutoff's share must be above 0 and at most 1, not {share}.")
        self.share = share

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        self._last_step = round(self.share * trainer.estimated_stepping_batches)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        trainer.should_stop |= trainer.global_step >= self._last_step
