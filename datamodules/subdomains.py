from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from lit_pretrain.datamodules.base import DataModule, Dataset
from lit_pretrain.datamodules.examples import Examples, interleave
from lit_pretrain.errors import require


class Subdomains(DataModule):
    """Divides a labelled data set by class into a target task and an unlabelled source domain.

    Args:
        whole: The data set to divide.
        target_classes: The names of the classes to tell apart.
        source_classes: The names of the source's classes. By default, all the others.
        per_class: How many training examples to take of each class, from the start of the data.
        root: Where `whole` keeps its files, in place of its own setting.
    """

    def __init__(
        self,
        whole: DataModule,
        target_classes: Sequence[int | str] = (),
        source_classes: Sequence[int | str] | None = None,
        per_class: int | None = None,
        root: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(per_class is None or per_class >= 1, "per_class must be 1 or more.")
        require(
            self.source is None or not source_classes,
            "The source is either other data or some of the classes. Leave out one of the two.",
        )
        if root is not None:
            require(hasattr(whole, "root"), f"{type(whole).__name__} has no root to set.")
            vars(whole)["root"] = Path(root).expanduser()
        self.whole, self.per_class = whole, per_class
        self.target_classes = [str(name) for name in target_classes]
        self._source_classes = source_classes

    @property
    def source_classes(self) -> list[str]:
        if self._source_classes is None:
            return [name for name in self.whole.classes if name not in self.target_classes]
        return [str(name) for name in self._source_classes]

    @property
    def task(self) -> object:
        return self.source_classes, self.target_classes

    def load(self) -> Dataset:
        whole, source, target = self.whole.dataset, self.source_classes, self.target_classes
        for name in (*source, *target):
            require(
                name in whole.classes, f"No class is named {name}. Choose from {whole.classes}."
            )
            require([*source, *target].count(name) == 1, f"Class {name} is listed twice.")
        require(len(target) >= 2, "target_classes must name two classes or more.")
        return Dataset(
            classes=target,
            pool=self._pool(target),
            val=self._only(whole.val, target),
            test=self._only(whole.test, target),
            source=self._pool(source) if source else None,
        )

    def _only(self, examples: Examples, names: list[str]) -> Examples:
        """The examples of the named classes, labelled by place in that list."""
        places = [names.index(name) if name in names else -1 for name in self.whole.classes]
        labels = torch.tensor(places)[examples.labels]
        return Examples(examples.storage, labels, examples.rows)[labels >= 0]

    def _pool(self, names: list[str]) -> Examples:
        pool = self._only(self.whole.dataset.pool, names)
        pool = pool[interleave(pool.labels, torch.arange(len(pool)))]
        if self.per_class is None:
            return pool
        counts = pool.labels.bincount(minlength=len(names))
        require(
            counts.min() >= self.per_class,
            f"per_class is {self.per_class:,}, but class {names[counts.argmin()]} has only "
            f"{int(counts.min()):,} training examples.",
        )
        return pool[: self.per_class * len(names)]
