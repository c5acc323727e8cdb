"""One way for a module to read any data module: ours, or one in lightning-bolts' convention."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.utils.data import DataLoader

from lit_pretrain.datamodules.base import DataModule, Replicas, Split
from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.datamodules.loader import permutation
from lit_pretrain.errors import DataError, require
from lit_pretrain.layers import Network
from lit_pretrain.layers.batches import examples_at_once
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.part import Shape
from lit_pretrain.metrics import Metric
from lit_pretrain.noise import derive_seed

Batch = tuple[Tensor, Tensor]
"""Inputs, and their labels, which are −1 where there is none."""

ENOUGH_VALUES = 2**26


class DataAdapter(ABC):
    """A data module's splits, by name."""

    def __init__(self, data: Any) -> None:
        self.data = data

    @property
    def classes(self) -> list[str]:
        names = getattr(self.data, "classes", None)
        return [str(name) for name in (range(self.data.num_classes) if names is None else names)]

    @property
    @abstractmethod
    def metric(self) -> Metric: ...

    @abstractmethod
    def shape(self, split: Split) -> Shape:
        """Of one example."""

    @abstractmethod
    def seed(self, split: Split) -> int: ...

    @abstractmethod
    def has(self, split: Split) -> bool: ...

    @abstractmethod
    def batches(self, split: Split) -> Iterator[Batch]: ...

    @abstractmethod
    def draw(self, split: Split, count: int) -> Batch:
        """Some examples, the same at every call. A split may be sorted by class."""

    def input_format(self, split: Split) -> InputFormat:
        return InputFormat(self.shape(split), "raw")

    def conform_to(self, network: Network) -> None:  # noqa: B027
        """Prepare the data as the network's was, if there is a choice in preparing it."""

    def check_shape(self, split: Split) -> None:
        found = tuple(next(self.inputs(split)).shape[1:])
        if found != self.shape(split):
            raise DataError(f"The data module's dims are {self.data.dims}, but it yields {found}.")

    def inputs(self, split: Split) -> Iterator[Tensor]:
        return (inputs for inputs, _ in self.batches(split))

    def labels(self, split: Split) -> Tensor:
        return torch.cat([labels for _, labels in self.batches(split)])

    def enough_inputs(self, split: Split) -> Iterator[Tensor]:
        """For statistics: all of a split, or an even spread of one that is very large."""
        return self.inputs(split)

    def samples(self, split: Split, batches: int) -> list[Tensor]:
        """Drawn inputs, in up to so many batches of 256, which are smaller if they are large."""
        size = max(16, min(256, examples_at_once(math.prod(self.shape(split)))))
        return list(self.draw(split, batches * size)[0].split(size))

    def sample(self, split: Split) -> Tensor:
        return self.samples(split, 1)[0]

    def _lacks(self, split: Split) -> DataError:
        return DataError(f"{type(self.data).__name__} has no {split} examples.")


class OwnAdapter(DataAdapter):
    """For a `DataModule`, whose examples can be taken in any order."""

    data: DataModule

    @property
    def metric(self) -> Metric:
        return self.data.metric

    def shape(self, split: Split) -> Shape:
        return self.data.split(split).shape

    def seed(self, split: Split) -> int:
        return self.data.seed_for(split)

    def has(self, split: Split) -> bool:
        return len(self.data.split(split)) > 0

    def batches(self, split: Split) -> Iterator[Batch]:
        return self._examples(split).batches()

    def draw(self, split: Split, count: int) -> Batch:
        examples = self._examples(split)
        drawn = examples[permutation(len(examples), "draw")[:count]]
        return drawn.inputs(), drawn.labels

    def input_format(self, split: Split) -> InputFormat:
        is_own = self.shape(split) == self.data.dims  # A source may have another shape.
        return self.data.input_format if is_own else super().input_format(split)

    def conform_to(self, network: Network) -> None:
        self.data.conform_to(network.input_format)

    def labels(self, split: Split) -> Tensor:
        return self.data.split(split).labels

    def enough_inputs(self, split: Split) -> Iterator[Tensor]:
        return (inputs for inputs, _ in self._examples(split).spread(ENOUGH_VALUES).batches())

    def _examples(self, split: Split) -> Examples:
        if not (examples := self.data.split(split)):
            raise self._lacks(split)
        return examples


class BoltsAdapter(DataAdapter):
    """For any other data module. It has three splits, and `unlabelled` means `train`."""

    def __init__(self, data: LightningDataModule | None) -> None:
        require(
            hasattr(data, "dims") and hasattr(data, "num_classes"),
            "Training needs a data module with dims (the shape of one example) and num_classes.",
        )
        super().__init__(data)

    @property
    def metric(self) -> Metric:
        return "error"

    def shape(self, split: Split) -> Shape:
        dims = self.data.dims
        return (dims,) if isinstance(dims, int) else tuple(dims)

    def seed(self, split: Split) -> int:
        return derive_seed(torch.initial_seed())

    def has(self, split: Split) -> bool:
        return is_overridden(_hook(split), self.data, LightningDataModule)

    def batches(self, split: Split) -> Iterator[Batch]:
        if not self.has(split):
            raise self._lacks(split)
        require(
            split in ("unlabelled", "train", "val", "test"),
            f"The {split} split needs a subclass of lit_pretrain.datamodules.DataModule.",
        )
        served = getattr(self.data, _hook(split))()
        several = isinstance(served, list | tuple) and all(
            isinstance(s, DataLoader) for s in served
        )
        return map(unpack, chain(*served) if several else served)

    def draw(self, split: Split, count: int) -> Batch:
        taken = []  # Of a foreign loader, only the start is within reach.
        for batch in self.batches(split):
            taken.append(batch)
            if sum(len(inputs) for inputs, _ in taken) >= count:
                break
        if not taken:
            raise self._lacks(split)
        inputs, labels = (torch.cat(parts)[:count] for parts in zip(*taken, strict=True))
        return inputs, labels


def adapter_of(data: LightningDataModule | None) -> DataAdapter:
    return OwnAdapter(data) if isinstance(data, DataModule) else BoltsAdapter(data)


def adapters_of(data: LightningDataModule | None) -> list[DataAdapter]:
    """One for each replica."""
    return list(map(adapter_of, data.members if isinstance(data, Replicas) else [data]))


def unpack(batch: Any) -> Batch:
    """From (inputs, labels, ...), or from inputs alone."""
    inputs, *rest = [batch] if isinstance(batch, Tensor) else batch
    return inputs, rest[0] if rest else torch.full((len(inputs),), -1, device=inputs.device)


def _hook(split: Split) -> str:
    return f"{split if split in ('val', 'test') else 'train'}_dataloader"
