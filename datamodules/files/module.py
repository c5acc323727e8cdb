import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from lit_pretrain.datamodules.base import DataModule, Dataset
from lit_pretrain.datamodules.examples import Examples, mask
from lit_pretrain.datamodules.files.splitter import Splitter
from lit_pretrain.datamodules.files.survey import Survey
from lit_pretrain.errors import DataError, require
from lit_pretrain.inputs import Options
from lit_pretrain.inputs.list_columns import AT_RANDOM
from lit_pretrain.inputs.lists import is_list
from lit_pretrain.inputs.reader import OFF, Case, Folders, LabelKind, Purpose
from lit_pretrain.layers.input_format import DateOrder, InputFormat
from lit_pretrain.layers.preprocessing.resize import LARGEST_SIDE

FIRST_FORMAT_WITH_GAPS = 5


class Files(DataModule):
    """Your own images, arrays or table. `--data PATH` is short for it.

    Without test data it is cross-validated: each fold tests its own share of the labels. The fold
    numbered `folds` holds no share out.

    Args:
        path: A folder with a subfolder for each class, or a .npy, .npz, CSV, Parquet or .xlsx file.
        unlabeled: More examples to pretrain on, of the same kind.
        test: Labelled examples to test on.
        source_path: Examples from a related domain.
        label: The labels' column, by default `label`. For arrays, their key or their own .npy file.
            A table that lists examples and their labels is taken as the first of `label_lists`.
        id: The column that names each row. By default it is recognised.
        ignore: Columns to leave out.
        roles: Columns to take as a `number` or as a `category`, whatever they look like.
        group: What must stay in one split: a column, a key, or a regular expression in file names.
            By default, any ID that repeats. `none` switches that off.
        decimal: A table's decimal mark, where its numbers don't show it.
        task: Whether the labels are `classes`, or a quantity for `regression`.
        image_size: The longer side that images are shrunk to, or a height and a width.
        folds: The number of folds of the cross-validation. A study sets it to its own.
        time: The column or key by which the data is split in blocks of time, `order` for the
            examples' own order, or `none`. By default it is recognised.
        copies: With `none`, copies and near-copies aren't kept in one split.
        missing_labels: The labels that mean unlabelled, besides an empty one.
        case: Whether to `keep` or to `ignore` the case of categories and labels.
        encoding: That of a CSV file which isn't UTF-8 or UTF-16. By default, Windows-1252.
        channels: Whether an array's examples have their channels `first` or `last`.
        exclude: Patterns of files and folders to skip in a tree of images.
        folders: With `classes`, no folder is taken for a split, and no file for a mask. With
            `splits`, none is taken for a class. With `none`, folders mean nothing.
        largest_side: Without `image_size`, images keep their own size up to this longer side.
        inner_validation: Whether a fifth of each fold's training labels go to validation. If not,
            all are trained on, and with test data each fold validates on its own share. A study
            turns it off unless a recipe needs it.
        label_lists: Tables that name examples and give their labels, such as `suggest` writes. A
            later one corrects an earlier one.
        label_pattern: A regular expression, whose brackets match the label in an image's name.
        header: Whether a table's first row names its columns. If not, they go by number, from 1.
        sheet: The one to read, of a workbook that has several.
        dates: Whether 03/04/2024 is `day-first` or `month-first`, where no other date shows it.
        signal: Whether an array, or a table's numbered columns, are a signal. By default their
            values decide.
    """

    incidental_settings = frozenset(
        {"path", "unlabeled", "test", "source_path", "inner_validation", "label_lists"}
    )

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
        task: LabelKind = "auto",
        image_size: int | tuple[int, int] | None = None,
        folds: int = 5,
        time: str | None = None,
        copies: Literal["auto", "none"] = "auto",
        missing_labels: list[str] | None = None,
        case: Case = "auto",
        encoding: str | None = None,
        channels: Literal["first", "last"] | None = None,
        exclude: list[str] | None = None,
        folders: Folders = "auto",
        largest_side: int | None = None,
        inner_validation: bool = True,
        label_lists: list[str] | None = None,
        label_pattern: str | None = None,
        header: bool = True,
        sheet: str | None = None,
        dates: DateOrder | None = None,
        signal: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        sides = np.atleast_1d(1 if image_size is None else image_size)
        require(
            1 <= sides.min() <= sides.max() <= LARGEST_SIDE,
            f"image_size must be from 1 to {LARGEST_SIDE:,}, not {image_size}.",
        )
        require(
            largest_side is None or 1 <= largest_side <= LARGEST_SIDE,
            f"largest_side must be from 1 to {LARGEST_SIDE:,}, not {largest_side}.",
        )
        given: dict[Purpose, str | Path | None] = {
            "data": path,
            "test": test,
            "unlabeled": unlabeled,
            "source": source_path,
        }
        self.paths = {purpose: Path(p).expanduser() for purpose, p in given.items() if p}
        lists = [*([str(label)] if is_list(label) else []), *(label_lists or ())]
        self.lists, label = (
            [Path(own).expanduser() for own in lists],
            None if is_list(label) else label,
        )
        self.options = Options(
            label=label, id=id, group=group, time=time, copies=copies, ignore=ignore or [],
            roles=roles or {}, case=case, missing_labels=missing_labels, task=task,
            decimal=decimal, encoding=encoding, image_size=image_size, channels=channels,
            exclude=exclude or [], folders=folders, largest_side=largest_side,
            label_pattern=label_pattern, header=header, sheet=sheet, dates=dates, signal=signal,
        )  # fmt: skip
        self.folds, self.inner_validation = folds, inner_validation
        self._wanted: InputFormat | None = None
        self._leaves_gaps = True

    @cached_property
    def survey(self) -> Survey:
        try:
            return Survey(self.paths, self.options, self._wanted, self.lists)
        except OSError as error:
            raise DataError(f"Can't read {error.filename}: {error.strerror}.") from None

    @property
    def input_format(self) -> InputFormat:
        return self.survey.format

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the data was read and split."""
        return [*self.survey.notes, *self.survey.ties.notes]

    @property
    def cross_validates(self) -> bool:
        return not self.dataset.test

    def conform_to(self, wanted: InputFormat) -> None:
        if self.options.image_size is None and wanted != (
            self.survey.format if "survey" in vars(self) else None
        ):
            self._wanted = wanted
            for name in ("survey", "dataset", "parts", "_train", "testable"):
                vars(self).pop(name, None)

    def split_as_format(self, version: int) -> None:
        """The first format found no groups or time by itself."""
        self._leaves_gaps, options = version >= FIRST_FORMAT_WITH_GAPS, self.options
        if version == 1:
            self.options = replace(options, group=options.group or OFF, time=options.time or OFF)
        super().split_as_format(version)

    def units_of(self, examples: Examples) -> Tensor:
        ties = self.survey.ties
        # Shorter blocks would share their labels' runs, and so wouldn't be independent.
        shortest = 2 * ties.timeline.reach if ties.timeline else 0
        return torch.from_numpy(ties.units_of(examples, self.folds, shortest))

    @property
    def most_independent_tests(self) -> float:
        timeline = self.survey.ties.timeline if self.cross_validates else None
        return 1 / timeline.reach if timeline and timeline.reach else math.inf

    @property
    def has_groups(self) -> bool:
        return bool(self.survey.ties.grouped_by or self.survey.ties.timeline)

    def are_typical(self, examples: Examples) -> Tensor:
        picked = self.survey.index["picked"].iloc[examples.rows.numpy()]
        return mask(picked.isin(["", AT_RANDOM]))

    @cached_property
    def testable(self) -> Examples:
        """The labelled examples that some fold holds out."""
        return self.dataset.pool[mask(self._splitter(self.dataset).test_folds() >= 0)]

    @property
    def reference_labels(self) -> Tensor | None:
        return self.testable.labels if self.cross_validates else None

    def name_of(self, row: int) -> str:
        return self.survey.names[row]

    def load(self) -> Dataset:
        survey, part = self.survey, self.survey.index["part"]
        placed = part.iloc[survey.labelled.rows.numpy()]
        pool, val, test = (survey.labelled[mask(placed == name)] for name in ("", "val", "test"))
        everything, no_label = Examples(survey.storage), survey.index["label"] == ""
        return Dataset(
            survey.target.classes,
            pool,
            val,
            test,
            unlabelled=everything[mask(no_label & (part == ""))],
            source=everything[mask(part == "source")] if "source" in self.paths else None,
            regression=survey.target.regression,
        )

    def divide(self, dataset: Dataset) -> Dataset:
        return self._splitter(dataset).parts()

    def _splitter(self, dataset: Dataset) -> Splitter:
        return Splitter(
            self.survey,
            dataset,
            folds=self.folds,
            fold=self.fold,
            seed=self.split_seed,
            cross_validates=self.cross_validates,
            inner_validation=self.inner_validation,
            leaves_gaps=self._leaves_gaps,
        )
