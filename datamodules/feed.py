"""One view of any data module, ours or in lightning-bolts' convention, for modules to read."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.utils.data import DataLoader

from lit_pretrain.datamodules.base import DataModule, Replicas, Split
from lit_pretrain.datamodules.loader import permutation
from lit_pretrain.errors import DataError, require
from lit_pretrain.layers import Network
from lit_pretrain.layers.batches import examples_at_once
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.metrics import Metric
from lit_pretrain.noise import derive_seed

ENOUGH_VALUES = 2**26


class Feed:
    """A foreign data module has three splits: every name but `val` and `test` means `train`."""

    def __init__(self, data: LightningDataModule) -> None:
        require(
            hasattr(data, "dims") and hasattr(data, "num_classes"),
            "Training needs a data module with dims (the shape of one example) and num_classes.",
        )
        self.data: Any = data

    @property
    def classes(self) -> list[str]:
        names = getattr(self.data, "classes", None)
        return [str(name) for name in (range(self.data.num_classes) if names is None else names)]

    @property
    def metric(self) -> Metric:
        return self.data.metric if isinstance(self.data, DataModule) else "error"

    def input_format(self, split: Split) -> InputFormat:
        shape = self.shape(split)
        if isinstance(self.data, DataModule) and shape == self.data.dims:
            return self.data.input_format
        return InputFormat(shape, "raw")

    def conform_to(self, network: Network) -> None:
        if isinstance(self.data, DataModule):
            self.data.conform_to(network.input_format)

    def shape(self, split: Split) -> tuple[int, ...]:
        if isinstance(self.data, DataModule):
            return self.data.split(split).shape
        dims = self.data.dims
        return (dims,) if isinstance(dims, int) else tuple(dims)

    def check_shape(self, split: Split) -> None:
        found = tuple(next(self.inputs(split)).shape[1:])
        if found != self.shape(split):
            raise DataError(f"The data module's dims are {self.data.dims}, but it yields {found}.")

    def seed(self, split: Split) -> int:
        if isinstance(self.data, DataModule):
            return self.data.seed_for(split)
        return derive_seed(torch.initial_seed())

    def has(self, split: Split) -> bool:
        if isinstance(self.data, DataModule):
            return len(self.data.split(split)) > 0
        return is_overridden(_hook(split), self.data, LightningDataModule)

    def batches(self, split: Split) -> Iterator[tuple[Tensor, Tensor]]:
        if not self.has(split):
            raise DataError(f"{type(self.data).__name__} has no {split} examples.")
        if isinstance(self.data, DataModule):
            return self.data.split(split).batches()
        require(
            split in ("unlabelled", "train", "val", "test"),
            f"The {split} split needs a subclass of lit_pretrain.datamodules.DataModule.",
        )
        served = getattr(self.data, _hook(split))()
        several = isinstance(served, list | tuple) and all(
            isinstance(s, DataLoader) for s in served
        )
        return map(unpack, chain(*served) if several else served)

    def inputs(self, split: Split) -> Iterator[Tensor]:
        return (inputs for inputs, _ in self.batches(split))

    def labels(self, split: Split) -> Tensor:
        if isinstance(self.data, DataModule):
            return self.data.split(split).labels
        return torch.cat([labels for _, labels in self.batches(split)])

    def enough_inputs(self, split: Split) -> Iterator[Tensor]:
        """For statistics: all of a split, or an even spread of one that is very large."""
        if isinstance(self.data, DataModule) and self.has(split):
            return (inputs for inputs, _ in self.data.split(split).spread(ENOUGH_VALUES).batches())
        return self.inputs(split)

    def draw(self, split: Split, count: int) -> tuple[Tensor, Tensor]:
        """Some inputs and labels, the same at every call. A split may be sorted by class."""
        if isinstance(self.data, DataModule) and self.has(split):
            examples = self.data.split(split)
            drawn = examples[permutation(len(examples), "draw")[:count]]
            return drawn.inputs(), drawn.labels
        taken = []  # Of a foreign loader, only the start is within reach.
        for batch in self.batches(split):
            taken.append(batch)
            if sum(len(inputs) for inputs, _ in taken) >= count:
                break
        if not taken:
            raise DataError(f"{type(self.data).__name__} has no {split} examples.")
        inputs, labels = (torch.cat(parts)[:count] for parts in zip(*taken, strict=True))
        return inputs, labels

    def samples(self, split: Split, batches: int) -> list[Tensor]:
        """Drawn inputs, in up to so many batches of 256, which are smaller if they are large."""
        size = max(16, min(256, examples_at_once(math.prod(self.shape(split)))))
        return list(self.draw(split, batches * size)[0].split(size))

    def sample(self, split: Split) -> Tensor:
        return self.samples(split, 1)[0]


def feeds_of(data: LightningDataModule) -> list[Feed]:
    """One for each replica."""
    return [Feed(member) for member in (data.members if isinstance(data, Replicas) else [data])]


def unpack(batch: Any) -> tuple[Tensor, Tensor]:
    """Inputs and labels from (inputs, labels, ...) or from inputs alone, whose labels are −1."""
    inputs, *rest = [batch] if isinstance(batch, Tensor) else batch
    return inputs, rest[0] if rest else torch.full((len(inputs),), -1, device=inputs.device)


def _hook(split: Split) -> str:
    return f"{split if split in ('val', 'test') else 'train'}_dataloader"
