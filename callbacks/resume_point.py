import signal
import time
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lit_pretrain.errors import Stopped
from lit_pretrain.modules import Pretrainer
from lit_pretrain.runs import checkpoint
from lit_pretrain.runtime import bursts
from lit_pretrain.runtime.lightning_internals import is_about_to_stop
from lit_pretrain.runtime.ranks import Ranks
from lit_pretrain.runtime.signals import Listener

SECONDS_BETWEEN_SAVES = 30.0
SECONDS_BETWEEN_LOOKS = 0.2


class ResumePoint(Checkpoint):
    """Saves what a run needs to go on exactly. On SIGTERM or Ctrl-C, it saves and then stops.

    As a `Checkpoint`, it runs after all other callbacks have ended a step or an epoch.

    Args:
        path: The one file that it keeps.
        seconds: How long may pass between saves.
        after_layers: Whether to save after each pretrained layer too.
        stop_file: Its appearance counts as SIGTERM.
    """

    incidental_settings = frozenset({"path", "stop_file"})

    def __init__(
        self,
        path: Path,
        seconds: float = SECONDS_BETWEEN_SAVES,
        after_layers: bool = True,
        stop_file: Path | None = None,
    ) -> None:
        self.path, self.seconds = Path(path), seconds
        self.after_layers, self.stop_file = after_layers, stop_file
        self._listener = Listener()

    @property
    def allows_bursts(self) -> bool:
        return self.seconds >= bursts.SECONDS

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._ranks = Ranks.of(trainer)
        self._saved = self._looked = time.monotonic()
        self._listener.start()  # In place of Lightning's, which exits without saving.

    def on_train_batch_end(self, trainer: Trainer, _: LightningModule, *step: Any) -> None:
        done = step[-1] + 1
        # After an epoch's last step, validation and the callbacks still have their turn.
        ends_epoch = trainer.is_last_batch or done == trainer.num_training_batches
        if not ends_epoch and done % trainer.accumulate_grad_batches == 0:
            self._save_if_due(trainer, is_due=False)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch + 1 != trainer.max_epochs:
            ends_layer = isinstance(pl_module, Pretrainer) and pl_module.finishing_layer
            self._save_if_due(trainer, is_due=self.after_layers and ends_layer)

    def on_train_end(self, *_: Any) -> None:
        self._listener.stop()

    def on_exception(self, *_: Any) -> None:
        self._listener.stop()

    def _save_if_due(self, trainer: Trainer, is_due: bool) -> None:
        now, stopping = time.monotonic(), self._listener.received
        if self.stop_file and now - self._looked >= SECONDS_BETWEEN_LOOKS:
            self._looked, stopping = now, stopping or signal.SIGTERM * self.stop_file.exists()
        due, stopping = self._ranks.greatest(is_due or now - self._saved >= self.seconds, stopping)
        if not (due or stopping) or trainer.global_step == trainer.max_steps:
            return
        if not is_about_to_stop(trainer):  # It then needs no save.
            state = _state_of(trainer)
            self._ranks.on_first(lambda: checkpoint.write(state, self.path))
            self._saved = time.monotonic()
            if stopping:
                raise Stopped(stopping)


class _InMemory(TorchCheckpointIO):
    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    def save_checkpoint(self, checkpoint: dict[str, Any], *_: Any, **__: Any) -> None:
        self.state = checkpoint


def _state_of(trainer: Trainer) -> dict[str, Any]:
    """Lightning's own write isn't always atomic, and hides some of its failures."""
    strategy, memory = trainer.strategy, _InMemory()
    usual, strategy.checkpoint_io = strategy.checkpoint_io, memory
    try:
        trainer.save_checkpoint("in memory", weights_only=False)
    finally:
        strategy.checkpoint_io = usual
    return memory.state
