"""Lightning's trainer as we run it: quiet, repeatable, and with its refusals as ours."""

import copy
import errno
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import LightningDataModule, Trainer

from lit_pretrain import logs
from lit_pretrain.errors import ConfigError, RunError, TrainingError, require
from lit_pretrain.modules import StageModule
from lit_pretrain.runtime.devices import choose
from lit_pretrain.runtime.ranks import Ranks, environment

LIGHTNINGS_LOGGERS = ("pytorch_lightning", "lightning_fabric")
SILENT: dict[str, Any] = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def alone() -> dict[str, Any]:
    """Settings for a silent trainer of one process, even inside a job of several."""
    return SILENT | {"devices": 1, "plugins": [LightningEnvironment()]}


def join_ranks(settings: dict[str, Any]) -> Ranks:
    """Start and meet the processes that the trainer's settings ask for."""
    hardware = {key: settings[key] for key in ("accelerator", "devices", "num_nodes", "strategy")}
    with quietly():
        return Ranks.join(new_trainer(copy.deepcopy(hardware) | SILENT))


def train(
    module: StageModule,
    data: LightningDataModule,
    settings: dict[str, Any],
    resume: Path | None = None,
) -> None:
    """Leaves the trained networks in `stage.members`, and any replica's fault in `failures`."""
    with quietly():
        trainer = new_trainer(settings)
        trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
    has_begun = trainer.current_epoch or trainer.global_step
    for index, member in enumerate(module.members):
        if index not in module.failures and (member.untrained or not has_begun):
            untrained = ", ".join(sorted(member.untrained)) or "the network"
            raise TrainingError(
                f"Training stopped early, and left {untrained} untrained. "
                "Raise the trainer's max_steps, max_epochs, max_time or limit_train_batches."
            )


def new_trainer(settings: dict[str, Any]) -> Trainer:
    settings = settings | {"accelerator": choose(settings.get("accelerator", "auto"))}
    try:
        trainer = Trainer(**_with_environment(settings))
    except (TypeError, ValueError, RuntimeError) as error:
        raise MisconfigurationException(error) from None
    require(
        trainer.precision != "64-true" or trainer.strategy.root_device.type != "mps",
        "Apple's GPUs have no double precision. Use trainer.accelerator cpu for 64-true.",
    )
    return trainer


def _with_environment(settings: dict[str, Any]) -> dict[str, Any]:
    """With our view of what has started the process, unless the settings have their own."""
    given = settings.get("plugins") or []
    plugins = given if isinstance(given, list) else [given]
    own = [*plugins, getattr(settings.get("strategy"), "cluster_environment", None)]
    if any(isinstance(part, ClusterEnvironment) for part in own) or not (started := environment()):
        return settings
    return settings | {"plugins": [*plugins, started]}


@contextmanager
def quietly() -> Iterator[None]:
    """Without Lightning's banners and its advice on loaders, and with its refusals as ours."""
    cudnn, was_deterministic = torch.backends.cudnn, torch.backends.cudnn.deterministic
    cudnn.deterministic = True  # Or a convolution's gradients would differ from run to run.
    try:
        with logs.only_from(logging.WARNING, *LIGHTNINGS_LOGGERS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*`val_dataloader` but have no `validation_step`")
            warnings.filterwarnings("ignore", ".*LeafSpec")  # Lightning's own use of torch.
            yield
    except MisconfigurationException as error:
        raise ConfigError(f"Lightning refuses the trainer's settings: {error}") from None
    except OSError as error:  # A logger's writes aren't ours.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG):
            raise
        raise RunError(f"Can't write {error.filename or 'the logs'}: {error.strerror}.") from None
    finally:
        cudnn.deterministic = was_deterministic
