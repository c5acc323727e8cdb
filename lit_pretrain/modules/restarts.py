"""Where Lightning's loop, on resuming, would differ from an unbroken one."""

from pytorch_lightning import Trainer


def settle(trainer: Trainer) -> int | None:
    """At the start of training: the next batch, if the loop goes on inside an epoch."""
    loop = trainer.fit_loop
    if loop.restarted_on_epoch_end:
        # With max_steps set, Lightning would repeat the saved epoch, without its start hooks.
        loop.epoch_progress.increment_completed()
        loop.on_iteration_done()
        loop.epoch_loop.restarting = False
        loop.epoch_loop.update_restart_stage()
    return loop.epoch_loop.batch_progress.current.ready if loop.restarted_mid_epoch else None


def missed_plateau_step(trainer: Trainer) -> bool:
    """Lightning steps a plateau scheduler after an epoch's checkpoint, and not on resuming."""
    loop = trainer.fit_loop
    is_due = loop.epoch_progress.current.ready % (trainer.check_val_every_n_epoch or 1) == 0
    return is_due and (loop.resumed_on_epoch_end or loop.restarted_on_epoch_end)


def after_step(trainer: Trainer) -> None:
    """An epoch that still counted as restarting would end without its plateau step."""
    if trainer.fit_loop.restarting:
        trainer.fit_loop.on_iteration_done()
