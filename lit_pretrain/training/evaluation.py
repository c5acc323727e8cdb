"""Scores a finished network."""

from collections.abc import Mapping
from typing import Any, Literal

from pytorch_lightning import LightningDataModule
from torchmetrics import Metric

from lit_pretrain.datamodules.adapters import adapter_of
from lit_pretrain.errors import require
from lit_pretrain.layers import Network
from lit_pretrain.layers.part import format_shape
from lit_pretrain.modules import Evaluator
from lit_pretrain.training.trainer import alone, new_trainer, quietly


def evaluate(
    network: Network,
    data: LightningDataModule,
    split: Literal["val", "test"],
    accelerator: Any,
    devices: Any = 1,
    metrics: Mapping[str, Metric] | None = None,
) -> dict[str, float]:
    """The network's scores on a split, or none if the data has no such split."""
    data.prepare_data()
    data.setup("test" if split == "test" else "validate")
    adapter = adapter_of(data)
    adapter.conform_to(network)
    if not adapter.has(split):
        return {}
    require(
        adapter.shape(split) == network.input_shape,
        f"The model takes {format_shape(network.input_shape)} input, but the data is "
        f"{format_shape(adapter.shape(split))}.",
    )
    require(
        network.classes in ([], adapter.classes),
        f"The model's classes are {network.classes}, but the data's are {adapter.classes}.",
    )
    with quietly():
        hardware = {"accelerator": accelerator, "devices": devices}
        trainer = new_trainer(alone() | hardware | {"inference_mode": False})
        run = trainer.test if split == "test" else trainer.validate
        [found] = run(Evaluator(network, adapter.metric, metrics), datamodule=data, verbose=False)
    # Scores are single precision: further digits would be noise.
    return {name: float(f"{value:.7g}") for name, value in found.items()}
