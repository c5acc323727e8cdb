"""A user's own data modules: one on our base class, and one in lightning-bolts' convention."""

import random
from dataclasses import replace

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, TensorDataset, random_split

from lit_pretrain.datamodules import DataModule, Dataset, Examples


def blobs(count, seed, side=6, classes=3):
    """Each class's pattern under heavy noise: (count, 1, side, side) in [0, 1], and the labels."""
    patterns = torch.rand(classes, 1, side, side, generator=torch.Generator().manual_seed(99))
    noise = torch.rand(count, 1, side, side, generator=torch.Generator().manual_seed(seed))
    labels = torch.arange(count) % classes
    return 0.35 * patterns.round()[labels] + 0.65 * noise, labels


class Toy(DataModule):
    def __init__(
        self,
        size: int = 60,
        side: int = 6,
        kinds: int = 3,
        gain: float = 1.0,
        flat: bool = False,
        scramble_test: bool = False,
        batch_size: int = 20,
        **kwargs,
    ):
        super().__init__(batch_size=batch_size, **kwargs)
        self.size, self.side, self.kinds, self.gain = size, side, kinds, gain
        self.flat, self.scramble_test = flat, scramble_test

    def load(self):
        def examples(count, seed, shift=0):
            inputs, labels = blobs(count, seed, self.side, self.kinds)
            inputs = inputs.flatten(1) if self.flat else inputs
            return Examples(self.gain * inputs, labels.roll(shift))

        test = examples(30, 3, shift=int(self.scramble_test))
        return Dataset(list("abcdef"[: self.kinds]), examples(self.size, 1), examples(45, 2), test)


class BoltsStyle(LightningDataModule):
    """As in bolts' `VisionDataModule`, only `setup("fit")` makes the validation set."""

    num_classes = 3

    def __init__(self, dims=(1, 6, 6), first_label=0):
        super().__init__()
        self.dims, self.first_label = dims, first_label

    def prepare_data(self):
        self.downloaded = [blobs(count, seed) for seed, count in enumerate((60, 45, 30), 1)]

    def setup(self, stage=None):
        sets = [TensorDataset(x, y + self.first_label) for x, y in self.downloaded]
        if stage in ("fit", None):
            self.train_set, self.val_set = sets[:2]
        if stage in ("test", None):
            self.test_set = sets[2]

    def train_dataloader(self):
        return DataLoader(self.train_set, batch_size=20, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.val_set, batch_size=20)

    def test_dataloader(self):
        return DataLoader(self.test_set, batch_size=20)


class Reshuffled(Toy):
    """Forgets to seed its shuffling."""

    def load(self):
        data = super().load()
        return replace(data, test=data.test[torch.tensor(random.sample(range(30), 30))])


class RandomlySplit(LightningDataModule):
    """Draws its split from torch's own generator, and notes each that it has drawn."""

    dims, num_classes, splits = (1, 6, 6), 3, []

    def setup(self, stage):
        if stage == "fit":
            self.own, self.held = random_split(TensorDataset(*blobs(60, 1)), [50, 10])
            self.splits.append(self.held.indices)

    def train_dataloader(self):
        return DataLoader(self.own, batch_size=20)

    def test_dataloader(self):
        return DataLoader(self.held, batch_size=20)
