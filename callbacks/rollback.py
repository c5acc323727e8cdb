import copy
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lit_pretrain.callbacks.hardest_first import HardestFirst
from lit_pretrain.callbacks.needs import needs
from lit_pretrain.errors import require
from lit_pretrain.layers.replicas import select
from lit_pretrain.modules import Classifier

Weights = dict[str, Tensor]

MOST_WAITING = 64
WAITING_BYTES = 2**28


@dataclass
class Record:
    """One replica's best weights so far, their validation errors, and the check that found them."""

    errors: int
    check: int = 0
    weights: Weights = field(default_factory=dict)


class Rollback(Callback):
    """Early stopping: at the end, restores the weights with the fewest validation errors.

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

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self._module = needs(self, Classifier, pl_module)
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
            best = self.records[0].errors / len(self._validation[0])
            logger.log_metrics({"best_val_error": best}, trainer.global_step)
        self._validation = []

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

    def _start(self) -> None:
        self.records: list[Record] = []
        self._validation: list[HardestFirst] = []
        self._waiting: list[Weights] = []
        self._last: list[Weights] = []
        self._checks, self._checked_step = 0, -1

    def _check(self, trainer: Trainer) -> None:
        """Queue the current weights. Only patience needs their result at once."""
        if trainer.global_step == self._checked_step:
            return
        if not self._validation:
            self._prepare()
        self._checks, self._checked_step = self._checks + 1, trainer.global_step
        self._waiting.append(_copy(self._trained))
        if len(self._waiting) >= self._most_waiting:
            self._settle()
        if self.patience and self._checks - self.records[0].check >= self.patience:
            trainer.should_stop = True

    def _settle(self) -> None:
        """Judge the waiting weights, latest first: they set a record that the rest soon miss."""
        stacked = len(self.records) > 1
        for index, (record, validation) in enumerate(
            zip(self.records, self._validation, strict=False)
        ):
            for age, waiting in enumerate(reversed(self._waiting)):
                check = self._checks - age
                weights = (
                    {n: select(n, w, index) for n, w in waiting.items()} if stacked else waiting
                )
                limit = record.errors if check > record.check else record.errors - 1
                errors = validation.errors(self._judge_with(index, weights), limit)
                if errors is not None:
                    record.errors, record.check, record.weights = errors, check, _copy(weights)
        self._waiting = []

    @torch.no_grad()
    def _prepare(self) -> None:
        module = self._module
        require(
            not self.patience or len(module.members) == 1, "Replicas can't stop early one by one."
        )
        self._trained: Weights = dict(module.trained_part(module.network).named_parameters())
        size = sum(weight.nbytes for weight in self._trained.values())
        self._most_waiting = 1 if self.patience else min(MOST_WAITING, WAITING_BYTES // size)
        self._judges = []
        for member, feed in zip(module.members, module.feeds, strict=True):
            batches = [(module.frozen_part(member, x), y) for x, y in feed.batches("val")]
            inputs, labels = map(torch.cat, zip(*batches, strict=True))
            self._validation.append(HardestFirst(inputs, labels.to(inputs.device)))
            part = module.trained_part(member)
            shared = {id(p): torch.nn.Parameter(p.detach()) for p in part.parameters()}
            judge = copy.deepcopy(part, shared)
            self._judges.append((judge, dict(judge.named_parameters())))
        self.records = self.records or [Record(len(examples)) for examples in self._validation]

    def _judge_with(self, index: int, weights: Weights) -> torch.nn.Module:
        judge, parameters = self._judges[index]
        for name, parameter in parameters.items():
            parameter.data = weights[name]
        return judge

    def _live_weights(self) -> list[Weights]:
        module = self._module
        return [dict(module.trained_part(member).named_parameters()) for member in module.members]

    @torch.no_grad()
    def _put(self, replicas: list[Weights]) -> None:
        for live, weights in zip(self._live_weights(), replicas, strict=True):
            for name, parameter in live.items():
                parameter.copy_(weights[name])


def _copy(weights: Weights) -> Weights:
    return {name: weight.detach().clone() for name, weight in weights.items()}
