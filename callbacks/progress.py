import math
import sys
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar
from tqdm.auto import tqdm

from lit_pretrain.modules import Pretrainer
from lit_pretrain.runtime.lightning_internals import batches_begun, resumes_inside_an_epoch


class Progress(ProgressBar):
    """One bar for each pretrained layer, or for a whole supervised run, with the time left."""

    allows_bursts = True

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: Any = None
        self._title = ""

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if resumes_inside_an_epoch(trainer):
            self.on_train_epoch_start(trainer, pl_module)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(pl_module, Pretrainer):
            name = pl_module.timetable[trainer.current_epoch][0]
            place = list(pl_module.plans).index(name) + 1
            title = f"Layer {name} ({place} of {len(pl_module.plans)})"
            total = pl_module.epochs[name] * trainer.num_training_batches
            done = pl_module.local_epoch * trainer.num_training_batches
        else:
            title, total = type(pl_module).__name__, trainer.estimated_stepping_batches
            done = trainer.global_step
        if title != self._title:
            self._close()
            known = 0 < total < math.inf
            self._title = title
            self._bar = tqdm(
                desc=title,
                total=total if known else None,
                initial=done if known else 0,
                unit="step",
                mininterval=refresh_seconds(),
                disable=not self._enabled,
            )

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        taken = batches_begun(trainer) - batch_idx
        accumulating = (batch_idx + 1) % trainer.accumulate_grad_batches
        if (trainer.is_last_batch or not accumulating) and self._bar.update(taken):
            self._bar.set_postfix(trainer.progress_bar_metrics, refresh=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._close()

    def on_exception(self, *_: Any) -> None:
        self._close()

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._title = None, ""


def refresh_seconds() -> float:
    """A log file keeps every redrawn bar, so it gets few."""
    return 0.3 if sys.stderr.isatty() else 10.0
