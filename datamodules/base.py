"""What all our data modules share: named splits, folds of labels and seeded loaders."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from lit_pretrain.datamodules.examples import Examples, interleave, turns
from lit_pretrain.datamodules.loader import Loader, permutation
from lit_pretrain.errors import ConfigError, DataError, require
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.metrics import Metric, are_surely_uneven, are_uneven, likely_shares
from lit_pretrain.noise import derive_seed
from lit_pretrain.runtime.ranks import Ranks

Split = Literal["unlabelled", "train", "increment", "source", "mixed", "val", "test"]
TrainingSplit = Literal["unlabelled", "train", "increment", "source", "mixed"]
Budget = int | Literal["all"]
"""A number of labels, or `all`, which takes in the validation examples too."""

# Seeds the order in which a part of the unlabelled examples is taken.
ORDER = "propagation"


@dataclass(frozen=True)
class Dataset:
    """A data set, divided once and for all: no seed moves an example between these parts.

    Attributes:
        classes: The name of each label.
        pool: The labelled examples that training sets are drawn from.
        unlabelled: What to pretrain on. By default the pool, without its labels.
        source: Examples from a related domain.
        regression: Whether the labels are a quantity. `classes` then holds only its name.
    """

    classes: Sequence[str]
    pool: Examples
    val: Examples
    test: Examples
    unlabelled: Examples | None = None
    source: Examples | None = None
    regression: bool = False

    def __post_init__(self) -> None:
        for name in ("pool", "val", "test"):
            part: Examples = getattr(self, name)
            labels = part.labels.float() if self.regression else part.labels.long()
            object.__setattr__(self, name, Examples(part.storage, labels, part.rows))
            strays = part.labels[
                (labels < -1) | (labels >= len(self.classes)) | (labels != part.labels)
            ]
            if len(strays) and not self.regression:
                raise DataError(
                    f"With {len(self.classes)} classes, labels run from 0 to "
                    f"{len(self.classes) - 1}, but {name} has the label {strays[0].item():g}."
                )


class DataModule(LightningDataModule, ABC):
    """The base of our data modules. A subclass supplies `load`.

    Args:
        labels: How many labelled examples to train on, balanced by class. By default, the whole
            pool. `all` adds the validation examples, and leaves none to validate on.
        fold: Which random draw of them. Within a fold, a smaller draw is part of a larger one.
        batch_size: For training.
        shuffle: Whether each epoch has an order of its own. Otherwise the classes take turns.
        split_seed: Seeds the draws of labels, which `seed_everything` leaves alone.
        earlier_labels: How many of the labels came before the `increment` split.
        source: Other data, whose unlabelled split becomes the `source` split.
        metric: What drives stopping, selection and the verdict. By default the error, which is
            balanced if the classes are uneven. A quantity always has its squared error.

    Attributes:
        seed: Seeds training. By default, torch's global seed when training starts.
        label_share: The share of each class's training labels that is kept, for a learning curve.
        inner_validation: Whether the `val` split may decide when a model stops and how it is tuned.
    """

    inner_validation = True
    label_share = 1.0

    # The data is known by its fingerprint, wherever it lies.
    incidental_settings = frozenset({"root", "download"})

    def __init__(
        self,
        labels: Budget | None = None,
        fold: int = 0,
        batch_size: int = 128,
        shuffle: bool = True,
        split_seed: int = 0,
        earlier_labels: int = 0,
        source: "DataModule | None" = None,
        metric: Literal["auto", "error", "balanced_error"] = "auto",
    ) -> None:
        super().__init__()
        require(batch_size >= 1, f"batch_size must be 1 or more, not {batch_size}.")
        require(fold >= 0, f"fold counts from 0, and can't be {fold}.")
        self.labels, self.fold, self.earlier_labels = labels, fold, earlier_labels
        self.batch_size, self.shuffle, self.split_seed = batch_size, shuffle, split_seed
        self.source, self._metric = source, metric
        self.seed: int | None = None

    @abstractmethod
    def load(self) -> Dataset:
        """Read the data, after downloading it if need be."""

    @cached_property
    def dataset(self) -> Dataset:
        try:
            return self.load()
        except OSError as error:
            raise DataError(f"{type(self).__name__} can't read its data: {error}") from None

    def divide(self, dataset: Dataset) -> Dataset:
        """The data as this fold sees it. Override it if folds differ in more than their draw."""
        return dataset

    @cached_property
    def parts(self) -> Dataset:
        return self.divide(self.dataset)

    @property
    def label_count(self) -> int:
        """How many labels `all` stands for."""
        return len(self.parts.pool) + len(self.parts.val)

    @property
    def classes(self) -> list[str]:
        return list(self.dataset.classes)

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def dims(self) -> tuple[int, ...]:
        return self.dataset.pool.shape

    @cached_property
    def metric(self) -> Metric:
        data = self.dataset
        if data.regression:
            return "squared_error"
        if self._metric != "auto":
            return self._metric
        known = data.pool + data.val
        typical = known.labels[self.are_typical(known)].bincount(minlength=self.num_classes)
        # Picked labels may be even where the data isn't, and a few typical ones uneven by chance.
        is_uneven = are_uneven(known.labels) or (
            typical.sum() < len(known) and are_surely_uneven(typical)
        )
        return "balanced_error" if is_uneven else "error"

    @property
    def input_format(self) -> InputFormat:
        are_bytes = self.dataset.pool.storage.dtype == torch.uint8
        return InputFormat(self.dims, "bytes" if are_bytes else "raw")

    @property
    def cross_validates(self) -> bool:
        """Whether each fold tests other examples, which the other folds train on."""
        return False

    def conform_to(self, wanted: InputFormat) -> None:
        """Prepare the data as a trained model's was, if there is a choice in preparing it."""

    def units_of(self, examples: Examples) -> Tensor:
        """A number for each labelled example, shared by those that aren't independent."""
        return examples.rows

    @property
    def has_groups(self) -> bool:
        """Whether examples come in groups, or in stretches of time, that are alike."""
        return False

    @property
    def most_independent_tests(self) -> float:
        """How many independent examples all folds' tests together can be worth."""
        return math.inf

    def are_typical(self, examples: Examples) -> Tensor:
        """Whether each labelled example is of a random sample, and wasn't picked for its worth."""
        return torch.ones(len(examples), dtype=torch.bool)

    @property
    def class_shares(self) -> Tensor:
        """In the data at large, as this fold's labels show them."""
        known = self.parts.pool + self.parts.val
        counts = known.labels.bincount(minlength=self.num_classes).clamp(min=1).double()
        if not (is_typical := self.are_typical(known)).all():
            # A few typical labels may miss a class, so the others count as one for each class.
            typical = known.labels[is_typical].bincount(minlength=self.num_classes)
            counts = typical + self.num_classes * counts / counts.sum()
        return likely_shares(counts)

    @property
    def reference_labels(self) -> Tensor | None:
        """Those whose variance or class shares weigh a test error, if a fold's own can't."""
        return None

    def name_of(self, row: int) -> str | None:
        """What the user calls a labelled example, if it has a name."""
        return None

    @property
    def task(self) -> object:
        """Sets this task's randomness apart from that of others with the same seed and fold."""
        return None

    @property
    def fingerprint(self) -> str:
        """Of all that `load` read, here and for the source."""
        parts = [part for part in vars(self.dataset).values() if isinstance(part, Examples)]
        source = "" if self.source is None else self.source.fingerprint
        return "".join(part.fingerprint for part in parts) + source

    def split_as_format(self, version: int) -> None:
        """From now on, as the stored runs of that format were split."""
        if self.source is not None:
            self.source.split_as_format(version)

    def variant(self, **settings: Budget | float | None) -> Self:
        """A copy with other labels, fold, batch size or seed, which shares the loaded data."""
        changed = copy.copy(self)
        vars(changed).update(settings, dataset=self.dataset)
        if settings.keys() & {"labels", "label_share", "fold", "split_seed"}:
            vars(changed).pop("_train", None)
            vars(changed).pop("parts", None)
        return changed

    def seed_for(self, split: Split) -> int:
        """The seed of training on a split. It never depends on the method."""
        seed = torch.initial_seed() if self.seed is None else self.seed
        step = self.earlier_labels if split == "increment" else 0
        return derive_seed(seed, self.fold, self.task, step)

    def split(self, name: Split) -> Examples:
        data = self.parts
        match name:
            case "unlabelled":
                return (data.unlabelled or data.pool).without_labels()
            case "train":
                return self._train
            case "increment":
                require(
                    0 <= self.earlier_labels < len(self._train),
                    f"earlier_labels must be below labels, {len(self._train):,}.",
                )
                return self._train[self.earlier_labels :]
            case "source":
                return self._source()
            case "mixed":
                return self._mixed()
            case "val":
                return data.val[:0] if self.labels == "all" else data.val
            case "test":
                return data.test

    def others(self, train: Examples) -> Examples:
        """The unlabelled examples but for these, in a random order that all folds share."""
        pool = self.split("unlabelled")
        if pool.storage is train.storage:
            pool = pool[~torch.isin(pool.rows, train.rows)]
        return pool[permutation(len(pool.storage), ORDER)[pool.rows].argsort()]

    def train_dataloader(self) -> Loader:
        """The labelled examples, for a module of another kind. Ours make their own batches."""
        seeds = [self.seed_for("train")] if self.shuffle else None
        return Loader([self.split("train")], self.batch_size, seeds, Ranks.of(self.trainer))

    def val_dataloader(self) -> Loader:
        return _evaluation_loader(self.split("val"))

    def test_dataloader(self) -> Loader:
        return _evaluation_loader(self.split("test"))

    @cached_property
    def _train(self) -> Examples:
        pool = self.parts.pool + self.parts.val if self.labels == "all" else self.parts.pool
        if not pool:
            raise DataError(
                "The data has no labels. They come from a subfolder for each class, a column named "
                "label or an array named y. Name another column or array with --label, or give it "
                "a CSV file that lists the labels. lit-pretrain suggest chooses what to label."
            )
        count = self.labels if isinstance(self.labels, int) else len(pool)
        require(
            count <= len(pool),
            f"{count:,} labels were asked for, but {type(self).__name__} has only {len(pool):,} "
            "to train on. Ask for fewer.",
        )
        require(
            count >= self.num_classes,
            f"{count} labels can't cover {self.num_classes} classes. Ask for more.",
        )
        order = permutation(len(pool), "fold", self.split_seed, self.fold)
        drawn = pool[(order if self.dataset.regression else interleave(pool.labels, order))[:count]]
        return drawn if self.label_share == 1 else self._thinned(drawn)

    def _thinned(self, drawn: Examples) -> Examples:
        classes = torch.zeros_like(drawn.rows) if self.dataset.regression else drawn.labels
        kept = (self.label_share * classes.bincount()).round().clamp(min=1)
        return drawn[turns(classes) < kept[classes]]

    def _source(self) -> Examples:
        if self.source is not None:
            return self.source.split("unlabelled")
        if self.parts.source is None:
            raise ConfigError(
                f"{type(self).__name__} has no source domain. Set data.source, or use Subdomains."
            )
        return self.parts.source.without_labels()

    def _mixed(self) -> Examples:
        source = self._source()
        require(source.shape == self.dims, "Source and target differ in shape, so can't be mixed.")
        both = (source + self._train).without_labels()
        return both[permutation(len(both), "mixed", self.split_seed, self.fold)]


class Replicas(LightningDataModule):
    """Data modules with splits of equal sizes, served together to one replica each."""

    def __init__(self, members: Sequence[DataModule]) -> None:
        super().__init__()
        self.members = list(members)


def _evaluation_loader(examples: Examples) -> Loader:
    return Loader([examples], examples.evaluation_batch)
