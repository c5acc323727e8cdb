"""All that we use of Lightning beyond its public interface. Check it before raising its bound."""

from typing import Any

from pytorch_lightning import LightningDataModule, LightningModule, Trainer
from pytorch_lightning.core.optimizer import LightningOptimizer
from pytorch_lightning.strategies import DDPStrategy

# Lightning puts 1000 in place of a missing limit before a module can look.
UNSET_EPOCHS = (None, -1, 1000)


def attached_trainer(module: LightningModule) -> Trainer | None:
    return module._trainer


def data_module(trainer: Trainer) -> LightningDataModule | None:
    found: LightningDataModule | None = trainer.datamodule  # type: ignore[attr-defined]
    return found


def setting(trainer: Trainer, name: str) -> Any:
    """One of the trainer's arguments, which it keeps in an attribute that it doesn't declare."""
    return getattr(trainer, name)


def train_on_batches_of(module: LightningModule) -> None:
    """Lightning would prefer the data module's `train_dataloader` to the module's own."""
    module.trainer.fit_loop._data_source.instance = module


def take_batch(trainer: Trainer) -> Any:
    """Inside a training step: the next batch, which the loop then counts as trained on."""
    loop = trainer.fit_loop
    assert loop._data_fetcher is not None
    loop.epoch_loop.batch_progress.increment_by(1)
    loop.epoch_loop._batches_that_stepped += 1
    return next(loop._data_fetcher)[0]


def step_without_hooks(trainer: Trainer, wrapped: LightningOptimizer) -> None:
    """Inside a training step: torch's own update, which still counts in `global_step`."""
    wrapped.optimizer.step()
    trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.increment_by(1)


def batches_begun(trainer: Trainer) -> int:
    """In this epoch. After a burst, that is more than a hook's `batch_idx` says."""
    return trainer.fit_loop.epoch_loop.batch_progress.current.ready


def limit_epochs(trainer: Trainer, needed: int) -> int:
    """To what is needed, or to fewer if the user has said so. Returns the limit."""
    loop = trainer.fit_loop
    if setting(trainer, "fast_dev_run"):
        loop.max_epochs, loop.epoch_loop.max_steps = None, -1
    loop.max_epochs = (
        needed if loop.max_epochs in UNSET_EPOCHS else min(loop.max_epochs or 0, needed)
    )
    return loop.max_epochs


def starts_a_script_for_each_rank(trainer: Trainer) -> bool:
    return isinstance(trainer.strategy, DDPStrategy) and trainer.strategy._start_method == "popen"


def is_about_to_stop(trainer: Trainer) -> bool:
    """Under `min_epochs`, a request to stop may still be far from being met."""
    return trainer.should_stop and trainer.fit_loop._can_stop_early


def resumes_inside_an_epoch(trainer: Trainer) -> bool:
    return trainer.fit_loop.restarted_mid_epoch


def settle_resumed_loop(trainer: Trainer) -> int | None:
    """At the start of training: the next batch, if the loop goes on inside an epoch."""
    loop = trainer.fit_loop
    if loop.restarted_on_epoch_end:
        # With max_steps set, Lightning would repeat the saved epoch, without its start hooks.
        loop.epoch_progress.increment_completed()
        loop.on_iteration_done()
        loop.epoch_loop.restarting = False
        loop.epoch_loop.update_restart_stage()
    epochs: Any = loop.epoch_progress
    if loop.restarted_mid_epoch and epochs.total.completed == epochs.total.ready:
        # Saved after an epoch's last step. Lightning has moved on, but that epoch's end is due.
        for tracker in (epochs.current, epochs.total):
            tracker.processed -= 1
            tracker.completed -= 1
    return loop.epoch_loop.batch_progress.current.ready if loop.restarted_mid_epoch else None


def missed_plateau_step(trainer: Trainer) -> bool:
    """Lightning steps a plateau scheduler after an epoch's checkpoint, and not on resuming."""
    loop = trainer.fit_loop
    is_due = loop.epoch_progress.current.ready % (trainer.check_val_every_n_epoch or 1) == 0
    return is_due and (loop.resumed_on_epoch_end or loop.restarted_on_epoch_end)


def end_restart(trainer: Trainer) -> None:
    """After a step. An epoch that still counted as restarting would end without a plateau step."""
    if trainer.fit_loop.restarting:
        trainer.fit_loop.on_iteration_done()
