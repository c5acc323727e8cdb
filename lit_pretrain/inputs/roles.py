"""What each column of a table is, judged by its name and by a sample of its values."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lit_pretrain.inputs.numbers import Numbers, are_missing
from lit_pretrain.inputs.sheets import text
from lit_pretrain.layers.input_format import Column

ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid|guid)$|^id[\s_])|[a-z](Id|ID)$")
INDEX_NAME = re.compile(r"(?i)^(index|unnamed: \d+|__index_level_\d+__|\(column 1\))$")
# A table with gaps is often saved with 1.0 for 1.
WHOLE_WITH_ZEROS = r"^(-?\d+)[.,]0+$"
MOST_CATEGORIES = 100
# Up to this many different values can be categories, however seldom each occurs.
FEW_VALUES = 20
# With this share of numbers, the other cells are taken for mistakes, and are named.
MOSTLY = 0.7
WORDS_IN_A_SENTENCE = 4


def judge(
    name: str, sample: pa.Array, labels: pd.Series, numbers: Numbers, forced: str | None
) -> Column:
    """`labels` has the label of each labelled row, by its place in the sample."""
    words = categories_of(sample).drop_null().to_pandas()
    counts = words.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    categories = Column(name, "category", sorted(counts.index[:MOST_CATEGORIES]))
    if forced == "category" and len(counts):
        return categories
    if not forced and (ID_NAME.search(name) or INDEX_NAME.search(name)) and len(counts):
        return Column(name, "ID", repeats=len(counts) < len(words))
    values, strays = numbers.read(name, sample)
    could_be_codes = len(counts) <= min(FEW_VALUES, len(words) / 2)
    tolerated = 0 if could_be_codes else (1 - MOSTLY) * len(words)
    is_numeric = strays.sum() <= tolerated
    if forced == "number":
        is_numeric = True
    elif len(counts) == 0 or (len(counts) == 1 and len(words) == len(sample)):
        return Column(name, "constant")
    elif is_numeric and _are_serial(values, labels):
        return Column(name, "ID")
    if is_numeric:
        return Column(name, "number", has_gaps=bool(np.isnan(values).any()))
    word_count = words.str.count(" ").mean() + 1
    if len(counts) == len(words) > FEW_VALUES and word_count == 1:
        return Column(name, "ID")
    are_sentences = word_count >= WORDS_IN_A_SENTENCE and len(counts) > MOST_CATEGORIES
    seldom_repeat = len(counts) > max(FEW_VALUES, len(words) / 2)
    return Column(name, "text") if are_sentences or seldom_repeat else categories


def categories_of(column: pa.Array) -> pa.Array:
    """The values in one spelling: `Red` is `red`, and `2.0` is `2`. A missing one is null."""
    words = pc.replace_substring_regex(pc.utf8_lower(text(column)), WHOLE_WITH_ZEROS, r"\1")
    return pc.if_else(pc.and_(are_missing(words), pc.not_equal(words, "none")), None, words)


def _are_serial(values: np.ndarray, labels: pd.Series) -> bool:
    """Whole, and hardly repeating: they follow the rows, leave few gaps, or sort the labels."""
    series = pd.Series(values)
    if (
        len(series) <= FEW_VALUES
        or series.nunique() < 0.95 * len(series)
        or (series % 1 != 0).any()
    ):
        return False
    in_order = series.is_monotonic_increasing or series.is_monotonic_decreasing
    ordered = labels.iloc[values[labels.index].argsort()]
    runs, classes = (ordered != ordered.shift()).sum(), ordered.nunique()
    sorts_labels = 1 < classes <= len(labels) / 3 and runs <= 2 * classes - 1
    return bool(in_order or np.median(np.diff(np.sort(values))) <= 2 or sorts_labels)
