"""Batches in an order that depends only on the seed, the layer and the epoch."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.noise import derive_seed

# Gathering this many values at once spreads its fixed cost over many small batches.
GATHERED_VALUES = 2**18


class Loader:
    """Yields (inputs, labels). With several sets of examples, both gain a leading replica axis.

    Args:
        replicas: Sets of examples, all of one length.
        batch_size: The last batch may be shorter.
        seeds: One for each set. Without them, the examples come in their own order.
    """

    def __init__(
        self, replicas: Sequence[Examples], batch_size: int, seeds: Sequence[int] | None = None
    ) -> None:
        self.replicas, self.batch_size, self.seeds = list(replicas), batch_size, seeds
        self.stream, self.epoch = "", 0

    def __len__(self) -> int:
        return math.ceil(len(self.replicas[0]) / self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        ordered = self._ordered()
        self.epoch += 1
        batch_values = self.batch_size * math.prod(ordered[0].shape)
        chunk = self.batch_size * max(GATHERED_VALUES // batch_values, 1)
        for gathered in zip(*(examples.batches(chunk) for examples in ordered), strict=True):
            axis = int(len(gathered) > 1)
            inputs, labels = map(torch.stack, zip(*gathered, strict=True)) if axis else gathered[0]
            yield from zip(
                inputs.split(self.batch_size, axis),
                labels.split(self.batch_size, axis),
                strict=True,
            )

    def begin(self, stream: str, epoch: int) -> None:
        """Choose the order of the next pass."""
        self.stream, self.epoch = stream, epoch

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
