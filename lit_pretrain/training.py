"""Runs one stage, and scores its network: all that `fit` and `compare` share."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.feed import Feed
from lit_pretrain.errors import ConfigError, TrainingError, require
from lit_pretrain.layers import Network
from lit_pretrain.layers.part import format_shape
from lit_pretrain.modules import Evaluator, Stage

SILENT: dict[str, Any] = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def train(
    stage: Stage, data: LightningDataModule, settings: dict[str, Any], resume: Path | None = None
) -> None:
    """Leaves the trained networks in `stage.members`, and any replica's fault in `failures`."""
    with _lightning():
        try:
            trainer = Trainer(**settings)
        except (TypeError, ValueError) as error:
            raise MisconfigurationException(error) from None
        trainer.fit(stage, datamodule=data, ckpt_path=resume, weights_only=True)
    for index, member in enumerate(stage.members):
        if index not in stage.failures and (member.untrained or trainer.current_epoch == 0):
            untrained = ", ".join(sorted(member.untrained)) or "the network"
            raise TrainingError(
                f"Training stopped early, and left {untrained} untrained. "
                "Raise the trainer's max_steps, max_epochs, max_time or limit_train_batches."
            )


def evaluate(
    network: Network, data: LightningDataModule, split: Literal["val", "test"], accelerator: Any
) -> dict[str, float]:
    """The network's scores on a split, or none if the data has no such split."""
    data.prepare_data()
    data.setup("test" if split == "test" else "validate")
    feed = Feed(data)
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
        trainer = Trainer(accelerator=accelerator, devices=1, inference_mode=False, **SILENT)
        run = trainer.test if split == "test" else trainer.validate
        [scores] = run(Evaluator(network), datamodule=data, verbose=False)
    # Scores are single precision: further digits would be noise.
    return {name: float(f"{value:.7g}") for name, value in scores.items()}


@torch.no_grad()
def logits(network: Network, examples: Examples) -> Tensor:
    """(examples, classes), on the CPU."""
    return torch.cat([network(inputs) for inputs, _ in examples.batches()]).cpu()


@contextmanager
def _lightning() -> Iterator[None]:
    """Without Lightning's banners and its advice on loaders, and with its refusals as ours."""
    logger = logging.getLogger("pytorch_lightning")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*`val_dataloader` but have no `validation_step`")
            warnings.filterwarnings("ignore", ".*LeafSpec")  # Lightning's own use of torch.
            yield
    except MisconfigurationException as error:
        raise ConfigError(f"Lightning refuses the trainer's settings: {error}") from None
    finally:
        logger.setLevel(level)
