"""A selection of rows from a tensor that is shared, and never copied."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from lit_pretrain.errors import DataError
from lit_pretrain.layers.batches import as_floats, examples_at_once

MOST_EVALUATED = 500
HASHED_AT_ONCE = 2**24

_storage_digests = WeakIdKeyDictionary()


class Joined:
    """Tensors of like rows, which are read as one without being copied into one."""

    def __init__(self, parts: Sequence["Tensor | Joined"]) -> None:
        self.parts = parts
        self.dtype: torch.dtype = parts[0].dtype
        self.device: torch.device = parts[0].device
        self.shape: tuple[int, ...] = (sum(map(len, parts)), *parts[0].shape[1:])

    def __len__(self) -> int:
        return int(self.shape[0])

    def index_select(self, dim: int, rows: Tensor) -> Tensor:
        if len(self.parts) == 1:
            return self.parts[0].index_select(0, rows)
        selected = torch.empty(len(rows), *self.shape[1:], dtype=self.dtype, device=self.device)
        for part in self.parts:
            inside = (rows >= 0) & (rows < len(part))
            selected[inside], rows = part.index_select(0, rows[inside]), rows - len(part)
        return selected


class Examples:
    """Inputs, with or without labels.

    Args:
        storage: (rows, ...). Bytes are pixels, and are served as floats in [0, 1].
        labels: The class index of each selected row, or its value if the target is a quantity.
        rows: The selected rows of `storage`. By default, all of them.
    """

    def __init__(
        self, storage: Tensor | Joined, labels: Tensor | None = None, rows: Tensor | None = None
    ):
        self.storage = storage if isinstance(storage, Joined) else torch.as_tensor(storage)
        self.rows = torch.arange(len(storage)) if rows is None else rows
        self._labels = None if labels is None else torch.as_tensor(labels)
        if self._labels is not None and not self._labels.is_floating_point():
            self._labels = self._labels.long()
        if labels is not None and tuple(labels.shape) != tuple(self.rows.shape):
            raise DataError(f"There are {len(self.rows)} examples but {len(labels)} labels.")

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: Tensor | slice) -> "Examples":
        labels = None if self._labels is None else self._labels[positions]
        return Examples(self.storage, labels, self.rows[positions])

    def __add__(self, other: "Examples") -> "Examples":
        labels = torch.cat([self.labels, other.labels])
        if self.storage is other.storage:
            return Examples(self.storage, labels, torch.cat([self.rows, other.rows]))
        if self.storage.dtype != other.storage.dtype:
            return Examples(torch.cat([self.inputs(), other.inputs()]), labels)
        rows = torch.cat([self.rows, len(self.storage) + other.rows])
        return Examples(Joined([self.storage, other.storage]), labels, rows)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one example."""
        return tuple(self.storage.shape[1:])

    @property
    def labels(self) -> Tensor:
        """−1 for an example without one."""
        return torch.full_like(self.rows, -1) if self._labels is None else self._labels

    def without_labels(self) -> "Examples":
        return Examples(self.storage, rows=self.rows)

    def inputs(self) -> Tensor:
        rows = self.rows.to(self.storage.device, non_blocking=True)
        return as_floats(self.storage.index_select(0, rows))

    @property
    def evaluation_batch(self) -> int:
        return min(MOST_EVALUATED, examples_at_once(math.prod(self.shape)))

    def batches(self, size: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        size = size or self.evaluation_batch
        for start in range(0, len(self), size):
            batch = self[start : start + size]
            yield batch.inputs(), batch.labels

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any input, label or position."""
        return _storage_digest(self.storage) + digest(self.rows, self.labels)

    def spread(self, values: int) -> "Examples":
        """Evenly spaced examples with about so many values in all, or all if they have no more."""
        if (count := max(values // math.prod(self.shape), 2)) >= len(self):
            return self
        return self[torch.linspace(0, len(self) - 1, count, dtype=torch.float64).long()]


def _storage_digest(storage: Tensor | Joined) -> str:
    if isinstance(storage, Joined):
        return "".join(map(_storage_digest, storage.parts))
    if storage not in _storage_digests:
        _storage_digests[storage] = digest(storage)
    return str(_storage_digests[storage])


def digest(*tensors: Tensor) -> str:
    hashed = hashlib.sha256()
    for tensor in tensors:
        hashed.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        if not (rows := torch.atleast_1d(tensor.detach())).numel():
            continue
        # In parts, since a file's mapping may be larger than memory.
        for part in rows.split(max(1, HASHED_AT_ONCE // max(math.prod(rows.shape[1:]), 1))):
            hashed.update(part.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()[:24]


def mask(flags: ArrayLike) -> Tensor:
    """To select examples by. It is a copy, as pandas' arrays can't be written to."""
    return torch.tensor(np.asarray(flags))


def interleave(labels: Tensor, order: Tensor) -> Tensor:
    """The positions in `order`, with the classes taking turns so that any prefix is balanced."""
    return order[turns(labels[order]).argsort(stable=True)]


def turns(labels: Tensor) -> Tensor:
    """How many of each one's class come before it."""
    found = torch.empty_like(labels)
    for label in labels.unique():
        members = labels == label
        found[members] = torch.arange(int(members.sum()))
    return found
