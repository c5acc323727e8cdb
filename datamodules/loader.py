"""Batches in an order that depends only on the seed, the layer and the epoch."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import torch
from torch import Tensor

from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.noise import derive_seed
from lit_pretrain.runtime.ranks import Ranks

# Gathering this many values at once spreads its fixed cost over many small batches.
GATHERED_VALUES = 2**20


class Loader:
    """Yields (inputs, labels). With several sets of examples, both gain a leading replica axis.

    Args:
        replicas: Sets of examples, all of one length.
        batch_size: The last batch may be shorter.
        seeds: One for each set. Without them, the examples come in their own order.
        ranks: The processes that share the examples. Each takes `batch_size` of them in a step.
        smallest: A last batch that would give a rank fewer than this joins the one before.
    """

    def __init__(
        self,
        replicas: Sequence[Examples],
        batch_size: int,
        seeds: Sequence[int] | None = None,
        ranks: Ranks | None = None,
        smallest: int = 1,
    ) -> None:
        self.replicas, self.batch_size, self.seeds = list(replicas), batch_size, seeds
        self.ranks, self.smallest = ranks or Ranks(), smallest
        self.stream, self.epoch, self.start = "", 0, 0
        self.pinned = False

    def __len__(self) -> int:
        full, rest = divmod(len(self.replicas[0]), self.batch_size * self.ranks.count)
        return full + (rest >= self.ranks.count * self.smallest)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        own = [examples[self.ranks.index :: self.ranks.count] for examples in self._ordered()]
        start, self.start, self.epoch = self.start, 0, self.epoch + 1
        bounds = [*range(0, len(self) * self.batch_size, self.batch_size), len(own[0])]
        at_once = max(GATHERED_VALUES // (self.batch_size * math.prod(own[0].shape)), 1)
        axis = int(len(own) > 1)
        # A product's rounding depends on its input's place in memory, so resuming keeps the blocks.
        for first in range(start - start % at_once, len(self), at_once):
            edges = bounds[first : first + at_once + 1]
            parts = [examples[edges[0] : edges[-1]] for examples in own]
            gathered = [(part.inputs(), part.labels) for part in parts]
            pair = map(torch.stack, zip(*gathered, strict=True)) if axis else gathered[0]
            inputs, labels = (
                tensor.pin_memory() if self.pinned and tensor.is_cpu else tensor for tensor in pair
            )
            sizes = [end - begin for begin, end in pairwise(edges)]
            batches = zip(inputs.split(sizes, axis), labels.split(sizes, axis), strict=True)
            yield from islice(batches, max(start - first, 0), None)

    def share(self, batch: int) -> float:
        """This rank's part of a step's examples. The last step's may not divide evenly."""
        if batch + 1 < len(self):
            return 1 / self.ranks.count
        left = len(self.replicas[0]) - batch * self.batch_size * self.ranks.count
        return len(range(self.ranks.index, left, self.ranks.count)) / left

    def begin(self, stream: str, epoch: int, start: int = 0, pinned: bool = False) -> None:
        """Choose the next pass's order, the batch that it starts at, and its kind of memory."""
        self.stream, self.epoch, self.start, self.pinned = stream, epoch, start, pinned

    def state_dict(self) -> dict[str, str | int]:
        return {"stream": self.stream, "epoch": self.epoch}

    def load_state_dict(self, state: dict[str, str | int]) -> None:
        self.begin(str(state["stream"]), int(state["epoch"]))

    def _ordered(self) -> list[Examples]:
        if self.seeds is None:
            return self.replicas
        return [
            examples[permutation(len(examples), seed, self.stream, self.epoch)]
            for examples, seed in zip(self.replicas, self.seeds, strict=True)
        ]


def permutation(count: int, *seed_parts: object) -> Tensor:
    generator = torch.Generator().manual_seed(derive_seed("order", *seed_parts))
    return torch.randperm(count, generator=generator)
