"""The batches that a module trains on, which it makes itself from our data modules' splits."""

from collections.abc import Callable, Sequence

from torch import Tensor

from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.datamodules.base import Split
from lit_pretrain.datamodules.loader import Loader
from lit_pretrain.errors import require
from lit_pretrain.layers import Network
from lit_pretrain.layers.looking import looking
from lit_pretrain.noise import Noise
from lit_pretrain.runtime.ranks import Ranks

CACHE_BYTES = 2**30


class TrainingBatches(Loader):
    """A split of each replica's data, or the features that frozen layers make of it.

    Args:
        smallest: The fewest examples that one rank's batch may have.
    """

    def __init__(
        self, data: Sequence[DataModule], split: Split, noise: Noise, ranks: Ranks, smallest: int
    ) -> None:
        first, self._raw = data[0], [own.split(split) for own in data]
        require(
            type(first).train_dataloader is DataModule.train_dataloader,
            f"{type(first).__name__} overrides train_dataloader, but our modules make their own "
            "batches from its splits. Override load or divide, or subclass LightningDataModule.",
        )
        require(len(self._raw[0]) >= ranks.count, f"There are fewer {split} examples than devices.")
        require(
            min(first.batch_size, len(self._raw[0]) // ranks.count) >= smallest,
            f"This model needs batches of {smallest} or more on each device. Raise batch_size.",
        )
        seeds = noise.seeds if first.shuffle else None
        super().__init__(self._raw, first.batch_size, seeds, ranks, smallest)

    def serve(
        self, members: Sequence[Network], frozen: Callable[[Network, Tensor], Tensor], budget: int
    ) -> bool:
        """From now on what `frozen` makes of each example, if that fits in so many bytes."""
        self.replicas = list(self._raw)
        if not budget:
            return False
        with looking(*members):
            one = frozen(members[0], self._raw[0][:1].inputs())
            if one.nbytes * len(self._raw[0]) * len(self._raw) > budget:
                return False
            for place, (member, examples) in enumerate(zip(members, self._raw, strict=True)):
                storage, start = one.new_empty(len(examples), *one.shape[1:]), 0
                for inputs, _ in examples.batches():
                    storage[start : start + len(inputs)] = frozen(member, inputs)
                    start += len(inputs)
                self.replicas[place] = Examples(storage, examples.labels)
        return True
