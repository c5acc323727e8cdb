"""The examples that may be suggested: unlabelled ones that copy no labelled one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lit_pretrain.datamodules import Examples, Files
from lit_pretrain.datamodules.examples import Joined
from lit_pretrain.datamodules.files import copies
from lit_pretrain.datamodules.files.labelling import Labelling
from lit_pretrain.datamodules.loader import permutation
from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Images, Options, Reader, Table, open_reader
from lit_pretrain.inputs.lists import LabelList, options_beside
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
        open: The rows that may be suggested, in the order in which a study would draw on them.
        labelled: The rows that have a label.
    """

    def __init__(
        self, content: Content, options: Options, lists: Sequence[Path], studied: Files | None
    ) -> None:
        opened = [LabelList(path, options) for path in lists]
        self.reader = _reader(content, options_beside(opened, options), studied)
        labelling = Labelling([self.reader], opened)
        index, self.notes = labelling.index, labelling.notes
        places = permutation(len(index), "propagation").numpy()
        is_open = ((index["label"] == "") & (index["part"] == "")).to_numpy()
        if studied is not None and len(own := _rows_of(content, studied)) == len(index):
            # The study's lists have labelled some, and it has the features of the first others.
            is_open = is_open & (studied.survey.index["label"][own] == "").to_numpy()
            places = permutation(len(studied.survey.index), "propagation").numpy()[own]
        elif studied is not None and (earlier := studied.paths.get("unlabeled")):
            self.notes.append(
                f"compare takes one --unlabeled path, so these examples will take the place of "
                f"{earlier}, and of any labels for it. To keep both, join them and suggest again."
            )
        rows = np.flatnonzero(is_open)
        self.open, self.labelled = rows[places[rows].argsort()], labelling.rows
        self._classes = pd.factorize(index["label"][self.labelled])[0]
        if not len(self.open):
            hint = " If its folders name no classes, add --folders none."
            raise DataError(
                f"Every example in {self.reader.path} has a label, or is set aside for testing."
                + hint * isinstance(self.reader, Images)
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


def _reader(content: Content, options: Options, studied: Files | None) -> Reader:
    """Only the study's main path must have the labels that its flags name."""
    if studied is None or _is_at(content, studied.paths["data"]):
        return open_reader(content, options)
    wanted = studied.input_format
    if wanted.values != "table":
        return open_reader(content, replace(options, label=None, label_pattern=None))
    reader = open_reader(content, replace(options, columns=[own.name for own in wanted.columns]))
    if isinstance(reader, Table) and reader.sheet.find(reader.label) is None:
        reader.options = replace(reader.options, label=None)
    return reader


def _rows_of(content: Content, studied: Files) -> Rows:
    """Among the study's examples, if the pool is one of its paths."""
    purposes = [purpose for purpose, path in studied.paths.items() if _is_at(content, path)]
    return np.flatnonzero(studied.survey.index["purpose"].isin(purposes[:1]))


def _is_at(content: Content, path: Path) -> bool:
    return isinstance(content, Path) and content.exists() and content.samefile(path)
