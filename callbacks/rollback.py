import math
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import nn

from lit_pretrain.errors import require
from lit_pretrain.layers.layer import learned_tensors
from lit_pretrain.layers.replicas import select
from lit_pretrain.modules import Classifier
from lit_pretrain.modules.weight_selection import Weights, WeightSelector

LONGEST_QUEUE = 200
QUEUE_BYTES = 2**29


@dataclass
class Record:
    """One replica's best weights so far, their validation errors, and when they were found."""

    errors: float = math.inf
    check: int = 0
    step: int = 0
    weights: Weights = field(default_factory=dict)


class Rollback(Callback):
    """Early stopping: at the end, restores the weights with the least validation error.

    A tie goes to the later weights, and the final weights are always checked. It validates by
    itself, whatever the trainer's own validation is set to.

    Args:
        every: How many batches or epochs pass between checks.
        unit: Which of the two.
        patience: Stop after this many checks in a row that neither beat nor tie the best.
        restore: Whether to restore the best weights. `undo` takes that back.
    """

    def __init__(
        self,
        every: int = 1,
        unit: Literal["batch", "epoch"] = "epoch",
        patience: int | None = None,
        restore: bool = True,
    ) -> None:
        require(every >= 1, f"Rollback's every must be 1 or more, not {every}.")
        require(patience is None or patience >= 1, "Rollback's patience must be 1 or more.")
        self.every, self.unit, self.patience, self.restore = every, unit, patience, restore
        self._start()

    @property
    def takes_replicas(self) -> bool:
        return self.patience is None  # They can't stop early one by one.

    def _start(self) -> None:
        self.records: list[Record] = []
        self._selectors: list[WeightSelector] = []
        self._trained: Weights = {}
        self._queue: Weights = {}
        self._capacity, self._has_buffers = 1, False
        self._last: list[Weights] = []
        self._waiting: list[int] = []
        self._checks, self._checked_step = 0, -1

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self._module = Classifier.for_callback(self, pl_module)
            self._start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self.unit == "batch" and trainer.global_step % self.every == 0:
            self._check(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.unit == "epoch" and (trainer.current_epoch + 1) % self.every == 0:
            self._check(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._check(trainer)
        self._settle()
        # Restoring would hide that training had gone on to diverge.
        self._module.check_weights()
        self._last = [_copy(weights) for weights in self._live_weights()]
        if self.restore:
            self._put([record.weights for record in self.records])
        for logger in trainer.loggers:
            best = self.records[0].errors / len(self._selectors[0].examples)
            logger.log_metrics({"best_val_error": best}, trainer.global_step)
        self._selectors, self._queue = [], {}

    def undo(self) -> None:
        """Put back the weights that training ended with."""
        require(self._last, "There is no rollback to undo before training has ended.")
        self._put(self._last)

    def state_dict(self) -> dict[str, Any]:
        self._settle()
        records = [asdict(record) for record in self.records]
        return {"records": records, "checks": self._checks, "step": self._checked_step}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.records = [Record(**record) for record in state_dict["records"]]
        self._checks, self._checked_step = state_dict["checks"], state_dict["step"]

    @torch.no_grad()
    def _check(self, trainer: Trainer) -> None:
        """Queue the current weights, since judging many at once spares most of the work."""
        if trainer.global_step == self._checked_step:
            return
        if not self._selectors:
            self._prepare()
        if self._has_buffers:  # A module may have replaced one, and not changed it in place.
            self._trained = learned_tensors(self._module.trained_part(self._module.network))
        for name, weight in self._trained.items():
            self._queue[name][len(self._waiting)] = weight
        self._checks += 1
        self._waiting.append(trainer.global_step)
        self._checked_step = trainer.global_step
        if len(self._waiting) == self._capacity:
            self._settle()
        if self.patience and self._checks - self.records[0].check >= self.patience:
            trainer.should_stop = True

    def _settle(self) -> None:
        if not self._waiting:
            return
        for index, (record, selector) in enumerate(zip(self.records, self._selectors, strict=True)):
            candidates = {
                name: queued[: len(self._waiting)] for name, queued in self._queue.items()
            }
            if len(self.records) > 1:
                candidates = {n: select(n, w, index, axis=1) for n, w in candidates.items()}
            if found := self._module.ranks.on_first(
                partial(selector.best, candidates, record.errors)
            ):
                slot, record.errors = found
                record.check = self._checks - len(self._waiting) + slot + 1
                record.step = self._waiting[slot]
                record.weights = {name: queued[slot].clone() for name, queued in candidates.items()}
        self._waiting = []

    def _prepare(self) -> None:
        module = self._module
        replicas = list(zip(module.members, module.adapters, strict=True))
        require(self.takes_replicas or len(replicas) == 1, "Replicas can't stop early one by one.")
        self._trained = learned_tensors(module.trained_part(module.network))
        self._has_buffers = not all(isinstance(t, nn.Parameter) for t in self._trained.values())
        fitting = QUEUE_BYTES // sum(weight.nbytes for weight in self._trained.values())
        self._capacity = 1 if self.patience else max(1, min(LONGEST_QUEUE, fitting))
        self._queue = {n: w.new_empty(self._capacity, *w.shape) for n, w in self._trained.items()}
        self._selectors = [WeightSelector(module, member, adapter) for member, adapter in replicas]
        self.records = self.records or [Record() for _ in self._selectors]

    def _live_weights(self) -> list[Weights]:
        module = self._module
        return [learned_tensors(module.trained_part(member)) for member in module.members]

    @torch.no_grad()
    def _put(self, replicas: list[Weights]) -> None:
        for live, weights in zip(self._live_weights(), replicas, strict=True):
            for name, parameter in live.items():
                parameter.copy_(weights[name])


def _copy(weights: Weights) -> Weights:
    return {name: weight.detach().clone() for name, weight in weights.items()}
