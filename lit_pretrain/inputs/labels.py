"""The one rule for which labels mean "unlabelled", and the labels' own type."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.reader import LabelKind
from lit_pretrain.layers.input_format import LabelType
from lit_pretrain.wording import counted, listed

# Spelled exactly so: Na is sodium, and a defect of None or a test result of - may be a class.
NO_VALUE = frozenset({
    "", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "Null", "null",
    "?", "–", "—", ".",
})  # fmt: skip
MINUS_ONE = "-1"
# A table with gaps is often saved with 1.0 for 1.
WHOLE_WITH_ZEROS = re.compile(r"^[-−]?\d+([.,]00?)?$")
# As NumPy and MATLAB save a number. A code such as 1E5 has no sign in its exponent.
SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?[eE][-+]0[0-9]")
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
TYPES: dict[str, LabelType] = {"b": "boolean", "i": "integer", "u": "integer", "f": "float"}


def plain(word: str) -> str:
    """A whole number in one spelling, and any other text as it is."""
    if SCIENTIFIC.fullmatch(word) and float(word).is_integer():
        return str(int(float(word)))
    whole = WHOLE_WITH_ZEROS.match(word)
    return word.removesuffix(whole[1] or "").replace("−", "-") if whole else word


def settle(
    words: pd.Series, values: pd.Series, marks: Sequence[str] | None, task: LabelKind = "auto"
) -> tuple[pd.Series, str | None]:
    """The labels in one spelling, with empty text for none, and a note if marks were found.

    Args:
        words: Each label as text.
        values: Each as a number, or NaN.
        marks: The labels that mean unlabelled, if the user has said. An empty one always does.
        task: What the labels are, if the user has said.
    """
    words = words.map({word: plain(word) for word in words.unique()})
    if marks is None:
        marks = [*NO_VALUE, *[MINUS_ONE] * _minus_one_is_a_mark(words, values, task)]
    is_mark = words.isin([plain(mark) for mark in marks]) & (words != "")
    note = (
        f"{counted(int(is_mark.sum()), 'label')} of {listed(sorted(words[is_mark].unique()))} "
        "were taken to mean unlabelled. --missing-labels lists the labels that do, and "
        '--missing-labels "[]" makes each of them a real label.'
    )
    return words.mask(is_mark, ""), note if is_mark.any() else None


def _minus_one_is_a_mark(words: pd.Series, values: pd.Series, task: LabelKind) -> bool:
    """As in scikit-learn, unless it is one of the classes −1 and 1, or lies on a longer scale."""
    names = set(words.unique()) - NO_VALUE
    if (
        MINUS_ONE not in names
        or names == {MINUS_ONE, "1"}
        or (values[words != MINUS_ONE] < 0).any()
    ):
        return False
    if task == "regression":
        raise DataError(
            "−1 is the only label below 0, so it could be a value or mean unlabelled. Add "
            '--missing-labels "[]" if it is a value, or else --missing-labels -1.'
        )
    return True


def type_of(classes: Sequence[str], declared: LabelType | None) -> LabelType:
    """The first type that gives every class a value of its own: the declared one, if any does."""
    fitting: dict[LabelType, bool] = {
        "boolean": set(classes) <= {"False", "True"},
        "integer": all(map(INTEGER.fullmatch, classes)),
        "float": declared == "float",
        "text": True,
    }
    if declared and fitting[declared]:
        return declared
    return next(kind for kind, fits in fitting.items() if fits)


def typed(classes: Sequence[str], kind: LabelType) -> NDArray[Any]:
    """The classes' names, as values of the labels' own type."""
    names = np.array(classes)
    if kind == "boolean":
        return np.asarray(names == "True")
    return names.astype({"text": str, "integer": np.int64, "float": np.float64}[kind])


def declared_type(labels: NDArray[Any]) -> LabelType:
    """Whole numbers only become floats to make room for a gap."""
    has_room = labels.dtype.kind == "f" and np.isnan(labels).any()
    if has_room and (labels[~np.isnan(labels)] % 1 == 0).all():
        return "integer"
    return TYPES.get(labels.dtype.kind, "text")
