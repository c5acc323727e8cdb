"""Supervised training of a head, with or without the layers under it."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, LightningDataModule
from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import SGD, Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau
from torchmetrics import Metric

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.adapters import DataAdapter, unpack
from lit_pretrain.errors import ConfigError, require
from lit_pretrain.layers import Init, Layer, Network, Preprocessing
from lit_pretrain.layers.head import RegressionHead
from lit_pretrain.layers.initialisation import SMALL_NORMAL
from lit_pretrain.layers.replicas import separate, stack
from lit_pretrain.metrics import class_weights
from lit_pretrain.modules import health, torch_metrics
from lit_pretrain.modules.class_shares import class_offsets
from lit_pretrain.modules.optimisation import Schedule, add_decay, fuse, rate_factor
from lit_pretrain.modules.scores import Scores, checked, judged, scores
from lit_pretrain.modules.stage_module import STEPS_BETWEEN_CHECKS, StageModule
from lit_pretrain.noise import Noise
from lit_pretrain.runtime import lightning_internals


class Classifier(StageModule):
    """The base of `FineTuner` and `LinearProbe`, which differ in how much of the network is frozen.

    Args:
        layers: From the bottom up, by name. With `pretrained` they may be left out, and must
            otherwise match that run's. With none, `{}`, the model is linear.
        preprocessing: Likewise.
        pretrained: The run to start from. Without it, the layers are random.
        refit_preprocessing: Whether to fit that run's preprocessing to this data.
        statistics: The split that preprocessing is fitted on. By default the unlabelled one.
        split: The examples to train on: all the labels, or only the latest `increment`.
        init: The weights of layers that aren't pretrained. By default He's normal, or a
            `ModuleLayer`'s own.
        head_init: The weights of a new head. By default normal, with a deviation of 0.01.
        optimizer: Any torch optimiser. By default, AdamW.
        schedule: How the learning rate changes over the length of the run.
        lr_scheduler: Any torch scheduler, in place of `schedule`.
        lr_scheduler_interval: How often that scheduler steps.
        l1: Adds l1·|w| to the cost, for weights but not biases.
        l2: Adds l2·w²/2, likewise.
        label_smoothing: The share of each target that is spread over all classes.
        metrics: Any of torchmetrics' classes, by name. Each is logged and saved as `val_NAME` and
            `test_NAME`.

    Attributes:
        choices: What it has decided for itself in training, in words.
    """

    supervised = True
    scale_features = False

    def __init__(
        self,
        layers: dict[str, Layer] | None = None,
        preprocessing: list[Preprocessing] | None = None,
        pretrained: str | Path | None = None,
        refit_preprocessing: bool = False,
        statistics: Literal["unlabelled", "train"] = "unlabelled",
        split: Literal["train", "increment"] = "train",
        init: Init | None = None,
        head_init: Init | None = None,
        optimizer: OptimizerCallable | None = None,
        schedule: Schedule = "constant",
        lr_scheduler: LRSchedulerCallable | None = None,
        lr_scheduler_interval: Literal["step", "epoch"] = "epoch",
        l1: float = 0.0,
        l2: float = 0.0,
        label_smoothing: float = 0.0,
        metrics: dict[str, Metric] | None = None,
    ) -> None:
        super().__init__(layers, preprocessing, pretrained, refit_preprocessing, split, statistics)
        require(min(l1, l2) >= 0, "l1 and l2 can't be negative.")
        require(0 <= label_smoothing < 1, "label_smoothing is a share, from 0 to below 1.")
        require(
            schedule == "constant" or not lr_scheduler, "Set schedule or lr_scheduler, not both."
        )
        self.init, self.head_init = init, head_init
        # As the argument's default, AdamW would lend its weight decay to any other optimiser.
        self.make_optimizer, self.make_scheduler = optimizer or AdamW, lr_scheduler
        self.schedule, self.scheduler_interval = schedule, lr_scheduler_interval
        self.l1, self.l2, self.label_smoothing = l1, l2, label_smoothing
        self.metrics = dict(metrics or {})  # In a plain dict, they stay out of the checkpoint.
        torch_metrics.check_names(self.metrics)
        self.scores = Scores(self.metrics)
        self.choices: list[str] = []
        self._losses: list[Tensor] = []

    @abstractmethod
    def input_to_trained_part(self, network: Network, inputs: Tensor) -> Tensor:
        """What raw input has become when it reaches the part that is trained."""

    @abstractmethod
    def trained_part(self, network: Network) -> nn.Sequential:
        """The rest of the network, up to the logits."""

    @abstractmethod
    def training_logits(self, inputs: Tensor, noise: Noise) -> Tensor:
        """From a batch as the loader serves it, with whatever noise training adds."""

    def scores_of(self, network: Network, examples: Examples) -> Tensor:
        """(examples, outputs) of a network that it has trained, on the CPU."""
        return scores(network, examples)

    def fresh_weights(self, name: str) -> Init | None:
        return self.init

    def adapt(self, network: Network, adapter: DataAdapter, noise: Noise) -> None:
        regression, labels = adapter.metric == "squared_error", adapter.labels("train")
        if not regression:
            checked(labels, len(adapter.classes))
        is_new = (network.classes, network.regression) != (adapter.classes, regression)
        if is_new or (self.scale_features and network.feature_scaling is None):
            head = network.add_head(adapter.classes, self.scale_features, regression)
            network.reinitialise(["head"], self.head_init or SMALL_NORMAL, noise.fork("init"))
            if isinstance(head, RegressionHead):
                head.fit(labels)

    def replica_obstacle(self, callbacks: Iterable[Callback] = ()) -> str | None:
        """Replicas share one loss, one rate, and an optimiser that treats each weight alone."""
        if self.adapters[0].metric != "error":
            return "A quantity, or uneven classes,"
        optimizer, scheduler = self._optimizer_of([nn.Parameter(torch.zeros(1))])
        if scheduler is not None or type(optimizer) not in (SGD, Adam, AdamW):
            return type(scheduler or optimizer).__name__
        return super().replica_obstacle(callbacks)

    def prepare(self, data: LightningDataModule | None, callbacks: Iterable[Callback] = ()) -> None:
        super().prepare(data, callbacks)
        adapter, self._class_weights = self.adapters[0], None
        if adapter.metric == "balanced_error":
            self._class_weights = class_weights(adapter.labels("train"), len(adapter.classes))
        torch_metrics.try_out(self.metrics, len(adapter.classes), self.network.regression)
        # Before DDP wraps the module, since it waits for every gradient that it expects.
        self.network.unfreeze().preprocessing.requires_grad_(False)
        for part in self.frozen_parts():
            part.requires_grad_(False)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean cost of a batch: (examples, outputs) and (examples,) → a number."""
        if isinstance(head := self.network.head, RegressionHead):
            return ((outputs[:, 0] - labels) / head.spread).square().mean()
        if self._class_weights is None:
            return F.cross_entropy(outputs, labels.long(), label_smoothing=self.label_smoothing)
        each = F.cross_entropy(
            outputs, labels, reduction="none", label_smoothing=self.label_smoothing
        )
        self._class_weights = self._class_weights.to(each)
        return (each * self._class_weights[labels]).mean()

    def new_optimizer(self) -> tuple[Optimizer, Any]:
        """With its `lr_scheduler`, if there is one."""
        every = self.trained_part(self.network).parameters()
        parameters = [parameter for parameter in every if parameter.requires_grad]
        require(parameters, "Every layer and the head are frozen, so nothing could be trained.")
        return self._optimizer_of(parameters)

    def _optimizer_of(self, parameters: list[nn.Parameter]) -> tuple[Optimizer, Any]:
        try:
            optimizer = fuse(self.make_optimizer(parameters))
            scheduler = self.make_scheduler(optimizer) if self.make_scheduler else None
        except (TypeError, ValueError) as error:
            raise ConfigError(f"Bad setting in optimizer or lr_scheduler: {error}") from None
        return optimizer, scheduler

    def configure_optimizers(self) -> Any:
        optimizer, scheduler = self.new_optimizer()
        if scheduler is not None:
            watched = "val_error" if isinstance(scheduler, ReduceLROnPlateau) else None
            settings: dict[str, Any] = {"interval": self.scheduler_interval, "monitor": watched}
            if watched:  # It can only step when there is a new error to look at.
                settings |= {
                    "interval": "epoch",
                    "frequency": self.trainer.check_val_every_n_epoch or 1,
                }
            return [optimizer], [{"scheduler": scheduler, **settings}]
        if self.schedule == "constant":
            return optimizer
        steps, schedule = self.trainer.estimated_stepping_batches, self.schedule
        require(0 < steps < float("inf"), "A schedule needs trainer.max_steps or max_epochs.")
        scheduler = LambdaLR(optimizer, lambda step: rate_factor(schedule, step, int(steps)))
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.training_members, self._training_view = self.members, [self.network]
        if self.training_split == "increment":
            self._use_increments_statistics()

    @property
    def training_view(self) -> Network:
        """The network as training batches meet it. `training_members` are its replicas."""
        return self._training_view[0]  # In a list, it stays out of the checkpoint.

    def _use_increments_statistics(self) -> None:
        """An increment trains with statistics of its own (White's Appendix C)."""
        self.training_members = [
            m.with_preprocessing(separate(m.preprocessing)) for m in self.members
        ]
        for view, adapter in zip(self.training_members, self.adapters, strict=True):
            view.fit_preprocessing(partial(adapter.inputs, "increment"))
        own = stack([view.preprocessing for view in self.training_members])
        self._training_view = [self.network.with_preprocessing(own)]

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        super().on_save_checkpoint(saved)
        saved["val_error"] = self.trainer.callback_metrics.get("val_error")

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        super().on_load_checkpoint(saved)
        self._saved_error = saved.get("val_error")

    def on_train_start(self) -> None:
        scheduler, missed = (
            self.lr_schedulers(),
            lightning_internals.missed_plateau_step(self.trainer),
        )
        if missed and isinstance(scheduler, ReduceLROnPlateau) and self._saved_error is not None:
            scheduler.step(self._saved_error)
        super().on_train_start()

    def on_train_epoch_start(self) -> None:
        self.begin_epoch("supervised")

    def batch_loss(self, inputs: Tensor, labels: Tensor, batch_idx: int) -> Tensor:
        logits = self.training_logits(inputs, self.step_noise.at(batch_idx))
        # The sum of the replicas' mean losses gives each of them its own gradient.
        return len(self.members) * self.loss(logits.flatten(0, -2), labels.flatten())

    def running_measures(self) -> dict[str, Tensor]:
        """What is logged every `log_every_n_steps`."""
        return {"train_loss": torch.stack(self._losses).mean()}

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        loss = self.batch_loss(*unpack(batch), batch_idx)
        if self.ranks.count > 1:  # DDP takes the plain mean of the ranks' gradients.
            loss = loss * (self.ranks.count * self.share(batch_idx))
        if batch_idx == 0:  # Not at the end, or no checkpoint taken on the way would load.
            for member in self.members:
                member.untrained.clear()
        if self.trainer.loggers:
            self._losses.append(loss.detach())
        if (self.global_step + 1) % STEPS_BETWEEN_CHECKS == 0:
            self.check_weights()
        return loss

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        if self.l1 or self.l2:
            for weight in self.network.decayed_weights():
                add_decay(weight, self.l1, self.l2)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        lightning_internals.end_restart(self.trainer)
        # Logging costs as much as a small step, so the loss is averaged between entries.
        every = lightning_internals.setting(self.trainer, "log_every_n_steps")
        if self._losses and self.global_step % max(every, 1) == 0:
            for name, value in self.running_measures().items():
                self.log(name, value, prog_bar=name == "train_loss")
            self._losses.clear()

    def on_train_end(self) -> None:
        self.check_weights()
        self.inspect(self._death)
        for index, (member, adapter) in enumerate(zip(self.members, self.adapters, strict=True)):
            if index not in self.failures:
                scores_of = partial(self.scores_of, member)
                member.class_offsets = class_offsets(member, adapter.data, scores_of)

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        if self.scores.are_ours(self.trainer, batch_idx):
            prepared, labels = self.validation_batch(batch, batch_idx)
            outputs = self.trained_part(self.network)(prepared)
            self.scores.add(batch_idx, judged(self.network, outputs, labels))

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self.scores.log(self, "val", self.adapters[0].metric)

    def on_test_epoch_end(self) -> None:
        self.scores.log(self, "test", self.adapters[0].metric)

    def validation_batch(self, batch: Any, batch_idx: int) -> tuple[Tensor, Tensor]:
        inputs, labels = unpack(batch)
        return self.input_to_trained_part(self.network, inputs), labels

    def check_weights(self) -> None:
        """Fail any replica that has diverged."""
        self.inspect(self._explosion)

    def _explosion(self, network: Network, adapter: DataAdapter) -> str | None:
        symptom = health.explosion(network)
        return symptom and (
            f"The network diverged by step {self.global_step}: {symptom}. "
            "Lower optimizer.lr, or standardise the input."
        )

    def _death(self, network: Network, adapter: DataAdapter) -> str | None:
        name = health.first_dead_layer(network, adapter.sample("train"))
        return name and health.death_notice(name, "optimizer.lr")
