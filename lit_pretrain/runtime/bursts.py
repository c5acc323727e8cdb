"""Several small steps in one turn of Lightning's loop, whose own work is much of such a step."""

import time
from collections.abc import Iterable, Iterator

from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from pytorch_lightning.plugins import Precision
from pytorch_lightning.profilers import PassThroughProfiler
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor

from lit_pretrain.layers.part import declares
from lit_pretrain.runtime import lightning_internals

# The longest that a signal, a save or the progress bar waits. No result depends on it.
SECONDS = 0.1
MODULE_HOOKS = "train_dataloader", "configure_optimizers", "training_step"
STEP_HOOKS = "on_train_batch_start", "on_train_batch_end"
UPDATE_HOOK = "on_before_optimizer_step"
BATCH_HOOKS = "on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"


def go_unnoticed(module: LightningModule, base: type[LightningModule]) -> bool:
    """Whether nothing but the base class's `training_step` needs to see every batch and update."""
    trainer = module.trainer
    callbacks = lightning_internals.setting(trainer, "callbacks")
    strict = [own for own in callbacks if not declares(own, "allows_bursts")]
    return (
        _only_calls_the_optimizer(trainer)
        and not trainer.enable_validation
        and _inherits(module, base, [*MODULE_HOOKS, *STEP_HOOKS, *BATCH_HOOKS, UPDATE_HOOK])
        and _inherits(lightning_internals.data_module(trainer), LightningDataModule, BATCH_HOOKS)
        and all(_inherits(own, Callback, [UPDATE_HOOK]) for own in callbacks)
        and all(_inherits(own, Callback, STEP_HOOKS) for own in strict)
    )


def _only_calls_the_optimizer(trainer: Trainer) -> bool:
    """Whether its strategy, precision and profiler add nothing to the optimiser's `step`."""
    return (
        type(trainer.strategy) is SingleDeviceStrategy
        and type(trainer.precision_plugin) is Precision
        and isinstance(lightning_internals.setting(trainer, "profiler"), PassThroughProfiler)
    )


def _inherits(part: object, base: type, hooks: Iterable[str]) -> bool:
    """A hook may also be set on the instance, and be any callable."""
    return all(getattr(getattr(part, h), "__func__", None) is getattr(base, h) for h in hooks)


def steps(trainer: Trainer, first: Tensor, batch_idx: int) -> Iterator[tuple[Tensor, int]]:
    """The inputs and indices of this batch and of those after it, until the burst's time is up.

    The last step of an epoch or a run is left to Lightning, which has work to do after it.
    """
    began = time.monotonic()
    yield first, batch_idx
    left = trainer.num_training_batches - batch_idx - 1
    if trainer.max_steps >= 0:
        left = min(left, trainer.max_steps - trainer.global_step)
    device = trainer.strategy.root_device
    for index in range(batch_idx + 1, batch_idx + int(left)):
        if time.monotonic() - began >= SECONDS:
            return
        inputs, _ = lightning_internals.take_batch(trainer)
        yield inputs.to(device, non_blocking=device.type == "cuda"), index
