"""Runs one stage, and scores its network: all that `fit` and `compare` share."""

import copy
import errno
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from lightning_fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.feed import Feed
from lit_pretrain.devices import choose
from lit_pretrain.errors import ConfigError, RunError, TrainingError, require
from lit_pretrain.layers import Network
from lit_pretrain.layers.part import format_shape
from lit_pretrain.modules import Evaluator, Stage
from lit_pretrain.ranks import Ranks, environment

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
    with _lightning():
        return Ranks.join(_trainer(copy.deepcopy(hardware) | SILENT))


def train(
    stage: Stage, data: LightningDataModule, settings: dict[str, Any], resume: Path | None = None
) -> None:
    """Leaves the trained networks in `stage.members`, and any replica's fault in `failures`."""
    with _lightning():
        trainer = _trainer(settings)
        trainer.fit(stage, datamodule=data, ckpt_path=resume, weights_only=True)
    for index, member in enumerate(stage.members):
        if index not in stage.failures and (member.untrained or trainer.current_epoch == 0):
            untrained = ", ".join(sorted(member.untrained)) or "the network"
            raise TrainingError(
                f"Training stopped early, and left {untrained} untrained. "
                "Raise the trainer's max_steps, max_epochs, max_time or limit_train_batches."
            )


def evaluate(
    network: Network,
    data: LightningDataModule,
    split: Literal["val", "test"],
    accelerator: Any,
    devices: Any = 1,
) -> dict[str, float]:
    """The network's scores on a split, or none if the data has no such split."""
    data.prepare_data()
    data.setup("test" if split == "test" else "validate")
    feed = Feed(data)
    feed.conform_to(network)
    if not feed.has(split):
        return {}
    require(
        feed.shape(split) == network.input_shape,
        f"The model takes {format_shape(network.input_shape)} input, but the data is "
        f"{format_shape(feed.shape(split))}.",
    )
    require(
        network.classes in ([], feed.classes),
        f"The model's classes are {network.classes}, but the data's are {feed.classes}.",
    )
    with _lightning():
        hardware = {"accelerator": accelerator, "devices": devices}
        trainer = _trainer(alone() | hardware | {"inference_mode": False})
        run = trainer.test if split == "test" else trainer.validate
        [found] = run(Evaluator(network, feed.metric), datamodule=data, verbose=False)
    # Scores are single precision: further digits would be noise.
    return {name: float(f"{value:.7g}") for name, value in found.items()}


@torch.no_grad()
def scores(network: Network, examples: Examples) -> Tensor:
    """(examples, classes), on the CPU. The greatest of a row is its answer."""
    outputs = [network.scores(inputs).cpu() for inputs, _ in examples.batches()]
    return torch.cat(outputs) if outputs else torch.empty(0, len(network.classes))


def _trainer(settings: dict[str, Any]) -> Trainer:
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
def _lightning() -> Iterator[None]:
    """Without Lightning's banners and its advice on loaders, and with its refusals as ours."""
    levels = {logger: logger.level for logger in map(logging.getLogger, LIGHTNINGS_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.WARNING)
    cudnn, was_deterministic = torch.backends.cudnn, torch.backends.cudnn.deterministic
    cudnn.deterministic = True  # Or a convolution's gradients would differ from run to run.
    try:
        with warnings.catch_warnings():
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
        for logger, level in levels.items():
            logger.setLevel(level)
