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
MOST_CATEGORIES = 100
# Up to this many different values can be categories, however seldom each occurs.
FEW_VALUES = 20
# With this share of numbers, the other cells are taken for mistakes, and are named.
MOSTLY = 0.8
WORDS_IN_A_SENTENCE = 4


def judge(name: str, sample: pa.Array, numbers: Numbers, forced: str | None) -> Column:
    words = categories_of(sample).drop_null().to_pandas()
    counts = words.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    categories = Column(name, "category", sorted(counts.index[:MOST_CATEGORIES]))
    if forced == "category" and len(counts):
        return categories
    if not forced and (ID_NAME.search(name) or INDEX_NAME.search(name)) and len(counts):
        return Column(name, "ID")
    values, strays = numbers.read(name, sample)
    is_numeric = strays.sum() <= (1 - MOSTLY) * len(words) * (len(counts) > FEW_VALUES)
    if forced == "number":
        is_numeric = True
    elif len(counts) == 0 or (len(counts) == 1 and len(words) == len(sample)):
        return Column(name, "constant")
    elif is_numeric and _count_off(values):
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
    words = pc.replace_substring_regex(pc.utf8_lower(text(column)), r"^(-?\d+)[.,]0+$", r"\1")
    return pc.if_else(pc.and_(are_missing(words), pc.not_equal(words, "none")), None, words)


def _count_off(values: np.ndarray) -> bool:
    """Whether they are whole, all differ, and either follow the rows or leave hardly a gap."""
    series = pd.Series(values)
    if len(series) <= FEW_VALUES or not series.is_unique or (series % 1 != 0).any():
        return False
    in_order = series.is_monotonic_increasing or series.is_monotonic_decreasing
    return bool(in_order or np.median(np.diff(np.sort(values))) <= 2)
