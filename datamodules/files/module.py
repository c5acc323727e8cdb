from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from lit_pretrain.datamodules.base import DataModule, Dataset
from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.datamodules.files import folds as dealing
from lit_pretrain.datamodules.files.survey import Survey
from lit_pretrain.errors import DataError, require
from lit_pretrain.inputs import Options
from lit_pretrain.inputs.reader import Task
from lit_pretrain.layers.input_format import InputFormat

LARGEST_SIDE = 1024
# A quantity's error is measured against its variance, which takes a few examples to estimate.
FEWEST_FOR_A_VARIANCE = 3


class Files(DataModule):
    """Your own images, arrays or table. `--data PATH` is short for it.

    Without test data it is cross-validated: each fold tests its own share of the labels, and
    validates on a fifth of the rest. The fold numbered `folds` tests nothing.

    Args:
        path: A folder with a subfolder for each class, or a .npy, .npz, CSV or Parquet file.
        unlabeled: More examples to pretrain on, of the same kind.
        test: Labelled examples to test on.
        source_path: Examples from a related domain.
        label: The labels' column, by default `label`. For arrays, their key or their own .npy file.
        id: The column that names each row. By default it is recognised.
        ignore: Columns to leave out.
        roles: Columns to take as a `number` or as a `category`, whatever they look like.
        group: What must stay in one split: a column, a key, or a regular expression in file names.
        decimal: A table's decimal mark, where its numbers don't show it.
        task: Whether the labels are `classes`, or a quantity for `regression`.
        image_size: The longer side that images are shrunk to, or a height and a width.
        folds: The number of folds of the cross-validation. A study sets it to its own.
    """

    def __init__(
        self,
        path: str | Path,
        unlabeled: str | Path | None = None,
        test: str | Path | None = None,
        source_path: str | Path | None = None,
        label: str | None = None,
        id: str | None = None,
        ignore: list[str] | None = None,
        roles: dict[str, Literal["number", "category"]] | None = None,
        group: str | None = None,
        decimal: Literal[".", ","] | None = None,
        task: Task = "auto",
        image_size: int | tuple[int, int] | None = None,
        folds: int = 5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        sides = np.atleast_1d(1 if image_size is None else image_size)
        require(
            1 <= sides.min() <= sides.max() <= LARGEST_SIDE,
            f"image_size must be from 1 to {LARGEST_SIDE:,}, not {image_size}.",
        )
        given = {"data": path, "test": test, "unlabeled": unlabeled, "source": source_path}
        self.paths = {purpose: Path(p).expanduser() for purpose, p in given.items() if p}
        self.options = Options(
            label, id, group, ignore or [], roles or {}, decimal, image_size, task
        )
        self.folds = folds
        self._wanted: InputFormat | None = None

    @cached_property
    def survey(self) -> Survey:
        try:
            return Survey(self.paths, self.options, self._wanted)
        except OSError as error:
            raise DataError(f"Can't read {error.filename}: {error.strerror}.") from None

    @property
    def input_format(self) -> InputFormat:
        return self.survey.format

    @property
    def cross_validates(self) -> bool:
        return not self.dataset.test

    def conform_to(self, wanted: InputFormat) -> None:
        if self.options.image_size is None and wanted != (
            self.survey.format if "survey" in vars(self) else None
        ):
            self._wanted = wanted
            for name in ("survey", "dataset", "parts", "_train"):
                vars(self).pop(name, None)

    def units_of(self, examples: Examples) -> Tensor:
        places = torch.searchsorted(self.survey.labelled.rows, examples.rows)
        return torch.tensor(self.survey.units)[places]

    def name_of(self, row: int) -> str:
        return self.survey.names[row]

    def load(self) -> Dataset:
        survey, part = self.survey, self.survey.index["part"]
        placed = part.iloc[survey.labelled.rows.numpy()]
        pool, val, test = (survey.labelled[_mask(placed == name)] for name in ("", "val", "test"))
        everything, no_label = Examples(survey.storage), survey.index["label"] == ""
        return Dataset(
            survey.target.classes,
            pool,
            val,
            test,
            unlabelled=everything[_mask(no_label & (part == ""))],
            source=everything[_mask(part == "source")] if "source" in self.paths else None,
            regression=survey.target.regression,
        )

    def divide(self, dataset: Dataset) -> Dataset:
        pool, val, test = dataset.pool, dataset.val, dataset.test
        if not pool:
            return dataset
        if self.cross_validates:
            require(self.folds >= 2, "Cross-validation takes 2 folds or more. Or give --test.")
            require(self.fold <= self.folds, f"There is no fold {self.fold} of {self.folds}.")
            dealt = dealing.test_folds(*self._hand(pool), self.folds, self.split_seed)
            test = pool[_mask(dealt == self.fold)]
        pool, val = self._apart(pool, test), self._apart(val, test)
        if not dataset.val and pool:
            val = pool[_mask(dealing.validates(*self._hand(pool), self.split_seed, self.fold))]
        pool = self._apart(pool, val)
        self._check_split(dataset, pool, *([] if dataset.val else [val]))
        if self.cross_validates and self.fold < self.folds:
            self._check_split(dataset, test)
        assert dataset.unlabelled is not None
        unlabelled = pool.without_labels() + self._apart(dataset.unlabelled, test + val)
        source = dataset.source and self._apart(dataset.source, test + val)
        return replace(dataset, pool=pool, val=val, test=test, unlabelled=unlabelled, source=source)

    def _hand(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        classes = torch.zeros_like(examples.rows) if self.dataset.regression else examples.labels
        return self.units_of(examples).numpy(), classes.numpy()

    def _apart(self, examples: Examples, held: Examples) -> Examples:
        """Without the held examples, their copies and the other members of their groups."""
        return examples[~_mask(self.survey.tied_to(self.units_of(held).numpy()))[examples.rows]]

    def _check_split(self, dataset: Dataset, *parts: Examples) -> None:
        fewest = max(self.folds, 3) if self.cross_validates else 2
        for part in parts:
            if dataset.regression and len(part) < FEWEST_FOR_A_VARIANCE:
                # Validation gets the smallest share: a fifth of what the test leaves.
                self._refuse(
                    dataset.pool, "The data", 2 * dealing.VALIDATION_EVERY * FEWEST_FOR_A_VARIANCE
                )
            elif not dataset.regression:
                counts = part.labels.bincount(minlength=len(dataset.classes))
                if not counts.all():
                    label = int(counts.argmin())
                    members = dataset.pool[dataset.pool.labels == label]
                    self._refuse(members, f"Class {dataset.classes[label]}", fewest)

    def _refuse(self, members: Examples, subject: str, fewest: int) -> None:
        units = len(self.units_of(members).unique())
        found = f"{len(members):,} labelled example{'s' * (len(members) != 1)}"
        found += f", in {units:,} groups or sets of copies" if units < len(members) else ""
        fewer_folds = " use fewer --folds," if self.cross_validates and self.folds > 3 else ""
        raise DataError(
            f"{subject} is too small to split: it has {found}. Training, validation and every "
            f"test need some of their own, which takes {fewest} or more that share nothing with "
            f"the rest. Label more,{fewer_folds} or leave it out."
        )


def _mask(flags: Any) -> Tensor:
    return torch.tensor(np.asarray(flags))
