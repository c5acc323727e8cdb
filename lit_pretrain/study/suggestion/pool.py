"""The examples that may be suggested: unlabelled ones that copy no labelled one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lit_pretrain.datamodules import Examples, Files
from lit_pretrain.datamodules.base import ORDER
from lit_pretrain.datamodules.examples import Joined
from lit_pretrain.datamodules.files import copies
from lit_pretrain.datamodules.files.labelling import Labelling
from lit_pretrain.datamodules.loader import permutation
from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Images, Options, Reader, Table, open_reader
from lit_pretrain.inputs.lists import LabelList, Listing, options_beside
from lit_pretrain.inputs.objects import Content
from lit_pretrain.inputs.reader import Rows
from lit_pretrain.layers.input_format import InputFormat

# Without labels, a larger set of close examples can't be told from a class.
MOST_NEAR_COPIES = 8


class Pool:
    """A path, or data from Python.

    Args:
        studied: The data of the study that is to be improved. The pool may be one of its paths.

    Attributes:
        open: The rows that may be suggested, in the order in which a study would draw on them. One
            that a list leaves empty has been passed over by a person, and is not among them.
        labelled: The rows that have a label, but for those that the study knows of.
    """

    def __init__(
        self, content: Content, options: Options, lists: Sequence[Path], studied: Files | None
    ) -> None:
        opened = [LabelList(path, options) for path in lists]
        if studied is not None and len(own := _rows_of(content, studied)):
            self.reader = open_reader(content, _as_the_study_reads(options, studied))
            index = studied.survey.index.iloc[own].reset_index(drop=True)
            listing = Listing(opened, [self.reader], index)
            has_label, self.notes = ~listing.are_open(), listing.notes
            self.labelled = np.flatnonzero(has_label & (index["label"] == ""))
            # The study has the features of those that come first in this order.
            index, places = (
                listing.index,
                permutation(len(studied.survey.index), ORDER)[own].numpy(),
            )
        else:
            self.reader = _another(content, options_beside(opened, options), studied)
            labelling = Labelling([self.reader], opened)
            index, self.notes, self.labelled = labelling.index, labelling.notes, labelling.rows
            has_label, places = index["label"] != "", permutation(len(index), ORDER).numpy()
        rows = np.flatnonzero(~has_label & (index["part"] == "") & (index["picked"] == ""))
        self.open = rows[places[rows].argsort()]
        self._classes = pd.factorize(index["label"][self.labelled])[0]
        if not len(self.open):
            hint = " If its folders name no classes, add --folders none."
            raise DataError(
                f"Every example in {self.reader.path} has a label, was suggested before, or is "
                "set aside for testing." + hint * isinstance(self.reader, Images)
            )

    def read(self, wanted: InputFormat, rows: Rows) -> tuple[Examples, Examples]:
        """Those rows, and the labelled ones."""
        inputs = self.reader.read_rows(wanted, np.concatenate([rows, self.labelled]))
        return Examples(inputs[: len(rows)]), Examples(
            inputs[len(rows) :], torch.tensor(self._classes)
        )


def are_new(candidates: Examples, labelled: Examples, wanted: InputFormat) -> torch.Tensor:
    """Whether each is neither a copy nor a near-copy of a labelled example."""
    known = labelled.storage.index_select(0, labelled.rows)
    both = Joined([known, candidates.storage.index_select(0, candidates.rows)])
    first = Examples(both, labelled.labels, torch.arange(len(labelled)))
    return torch.tensor(copies.search(Examples(both), first, wanted)[0, len(labelled) :] < 0)


def are_first(candidates: Examples, wanted: InputFormat) -> torch.Tensor:
    """Whether each is the first of its copies."""
    inputs = candidates.storage.index_select(0, candidates.rows)
    alike = Examples(inputs, torch.zeros(len(inputs), dtype=torch.long))
    originals = copies.search(Examples(inputs), alike, wanted, MOST_NEAR_COPIES)[0]
    return torch.tensor(originals == np.arange(len(inputs)))


def _as_the_study_reads(options: Options, studied: Files) -> Options:
    return replace(options, columns=[column.name for column in studied.input_format.columns])


def _another(content: Content, options: Options, studied: Files | None) -> Reader:
    """It needn't have the labels that the study's flags name."""
    if studied is None:
        return open_reader(content, options)
    if "unlabeled" in studied.survey.index["purpose"][studied.survey.labelled.rows.numpy()].array:
        raise DataError(
            f"Some of the study's labels are for {studied.paths['unlabeled']}, and compare takes "
            "only one such pool. Add the new examples at its end, and give that as --data."
        )
    if studied.input_format.values != "table":
        return open_reader(content, replace(options, label=None, label_pattern=None))
    reader = open_reader(content, _as_the_study_reads(options, studied))
    if isinstance(reader, Table) and reader.sheet.find(reader.label) is None:
        reader.options = replace(reader.options, label=None)
    return reader


def _rows_of(content: Content, studied: Files) -> Rows:
    """Among the study's examples, if the pool is one of its paths."""
    purposes = [purpose for purpose, path in studied.paths.items() if _is_at(content, path)]
    return np.flatnonzero(studied.survey.index["purpose"].isin(purposes[:1]))


def _is_at(content: Content, path: Path) -> bool:
    return isinstance(content, Path) and content.exists() and content.samefile(path)
