"""What the labels are: the names of classes, or a quantity."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Options, Reader, Table, labels
from lit_pretrain.inputs.ranges import is_blurred
from lit_pretrain.inputs.reader import Case
from lit_pretrain.layers.input_format import LabelType

# Whole numbers with no more values than this are classes.
FEW_CLASSES = 20
# More are taken for a quantity, unless each occurs this often, or they count off from 0 or 1.
USUAL_CLASS = 5


@dataclass(frozen=True)
class Target:
    """The names of the outputs, and each labelled example's class index or value."""

    classes: list[str]
    labels: Tensor
    regression: bool
    label_type: LabelType


def read_target(labelled: pd.DataFrame, main: Reader, options: Options) -> Target:
    """From the labelled rows of an index, and the reader of the training labels."""
    values, words, task = labelled["value"], labelled["label"], options.task
    known, name = labelled["part"] != "test", main.label if isinstance(main, Table) else "label"
    is_open = task == "auto" and not main.has_class_labels
    if task == "regression" or (is_open and _is_quantity(values[known], name, main)):
        if (is_faulty := ~(values.abs() <= np.finfo(np.float32).max)).any():
            raise DataError(
                f"{name} is a quantity, but one of its values is {words[is_faulty].iloc[0]!r}. "
                "Mend or empty that cell."
            )
        if is_blurred(values.to_numpy()):
            raise DataError(
                f"The values of {name} differ only past their seventh digit, which isn't kept. "
                f"Subtract a constant from them, such as {values.min():.0f}."
            )
        return Target([name], torch.tensor(values.to_numpy(), dtype=torch.float32), True, "float")
    if np.isinf(values).any():
        raise DataError(f"{name} holds an infinity. Mend it, or make it NaN for unlabelled.")
    words = _in_one_case(words, options.case)
    classes = sorted(words[known].unique(), key=_natural_order)
    if unknown := set(words) - set(classes):
        raise DataError(
            f"The test data has the class {min(unknown)}, but no training example does."
        )
    if len(classes) == 1:
        fault = f"Every label is {classes[0]}. It takes two classes to tell any apart."
        raise DataError(" ".join([fault, *main.notes]))
    indices = torch.tensor(pd.Index(classes).get_indexer(words))
    return Target(classes, indices, False, labels.type_of(classes, main.label_type))


def _is_quantity(values: pd.Series, name: str, main: Reader) -> bool:
    counts = values.value_counts()
    if counts.empty or values.isna().mean() > 0.2:
        return False
    if (counts.index % 1 != 0).any():
        return True
    if len(counts) <= FEW_CLASSES:
        return False
    count_off = counts.index.max() - counts.index.min() + 1 == len(counts)
    if counts.min() < USUAL_CLASS and not (count_off and counts.index.min() in (0, 1)):
        return True
    if isinstance(main, Table):  # Arrays number their classes as a rule.
        raise DataError(
            f"{name} has the whole numbers {counts.index.min():.0f} to {counts.index.max():.0f}, "
            "which could be classes or a quantity. Add --task classes or --task regression."
        )
    return False


def _in_one_case(words: pd.Series, case: Case) -> pd.Series:
    """Single letters may well differ only in their case."""
    spelled: dict[str, str] = {}
    for name in words.value_counts().sort_index().sort_values(ascending=False, kind="stable").index:
        other = spelled.setdefault(name.casefold(), name)
        if other != name and len(name) > 1 and case == "auto":
            first, second = sorted([other, name])
            raise DataError(
                f"The labels {first} and {second} differ only in case. Add --case ignore if they "
                "are one class, or --case keep if they are two."
            )
    return words.str.casefold().map(spelled) if case == "ignore" else words


def _natural_order(name: str) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
