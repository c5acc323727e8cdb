"""What the labels are: the names of classes, or a quantity."""

import re
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.reader import Task
from lit_pretrain.inputs.roles import WHOLE_WITH_ZEROS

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


def read_target(labelled: pd.DataFrame, name: str, task: Task, codes_are_usual: bool) -> Target:
    """From the labelled rows of an index.

    Args:
        labelled: With their `label`, `value` and `part`.
        name: What the user calls the labels.
        task: What they are, if the user has said.
        codes_are_usual: Whether this kind of file numbers its classes as a rule.
    """
    values, words = labelled["value"], labelled["label"]
    known = labelled["part"] != "test"
    if task == "regression" or (
        task == "auto" and _is_quantity(values[known], name, codes_are_usual)
    ):
        if values.isna().any():
            raise DataError(
                f"{name} is a quantity, but one of its values is {words[values.isna()].iloc[0]!r}. "
                "Mend or empty that cell."
            )
        return Target([name], torch.tensor(values.to_numpy(), dtype=torch.float32), True)
    words = words.str.replace(WHOLE_WITH_ZEROS, r"\1", regex=True)
    classes = sorted(words[known].unique(), key=_natural_order)
    _refuse_other_spellings(sorted(words.unique()))
    if unknown := set(words) - set(classes):
        raise DataError(
            f"The test data has the class {min(unknown)}, but no training example does."
        )
    if len(classes) == 1:
        raise DataError(f"Every label is {classes[0]}. It takes two classes to tell any apart.")
    return Target(classes, torch.tensor(pd.Index(classes).get_indexer(words)), False)


def _is_quantity(values: pd.Series, name: str, codes_are_usual: bool) -> bool:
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
    if not codes_are_usual:
        raise DataError(
            f"{name} has the whole numbers {counts.index.min():.0f} to {counts.index.max():.0f}, "
            "which could be classes or a quantity. Add --task classes or --task regression."
        )
    return False


def _refuse_other_spellings(classes: list[str]) -> None:
    """Single letters may well differ only in their case."""
    spelled: dict[str, str] = {}
    for name in classes:
        if len(name) > 1 and (other := spelled.setdefault(name.casefold(), name)) != name:
            raise DataError(
                f"The labels {other} and {name} differ only in case. Spell one class one way, "
                "or give two classes clearly different names."
            )


def _natural_order(name: str) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
