"""Which cells of a column are the same category."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lit_pretrain.inputs.labels import NO_VALUE, plain
from lit_pretrain.inputs.reader import Case
from lit_pretrain.inputs.tables.sheets import distinct, tidy
from lit_pretrain.layers.input_format import Column


@dataclass(frozen=True)
class Tally:
    """The different values of a column.

    Attributes:
        counts: From the commonest down. They are in lower case, unless they keep theirs.
        codes: The place of each cell there, or −1 if it is missing.
        twins: Some spellings that differ only in case, if there are any.
        marks: The words that were taken to mean that a value is missing.
    """

    counts: dict[str, int]
    codes: NDArray[np.intp]
    keeps_case: bool
    twins: list[str]
    marks: set[str]


def tally(cells: pa.ChunkedArray, case: Case) -> Tally:
    """`Red` is `red`, but by default a column of codes such as `AA` and `Aa` keeps its case."""
    words, places = distinct(cells)
    spellings = defaultdict(set)
    for word in set(words) - NO_VALUE:
        spellings[word.lower()].add(word)
    twins = sorted(sorted(own) for own in spellings.values() if len(own) > 1)
    are_codes = case == "keep" or (case == "auto" and not any(map(_are_one_word, twins)))
    keeps_case = case == "keep" or (bool(twins) and are_codes)
    names, counts = [_spelled(word, keeps_case) for word in words], Counter[str]()
    for name, count in zip(names, np.bincount(places, minlength=len(words)).tolist(), strict=True):
        counts[name] += count
    ranked = dict(sorted(((n, c) for n, c in counts.items() if n), key=lambda p: (-p[1], p[0])))
    codes = _codes(names, list(ranked))[places]
    return Tally(
        ranked, codes, keeps_case, twins[0] if twins else [], set(words[1:]) & NO_VALUE - {""}
    )


def encode(cells: pa.ChunkedArray, column: Column) -> NDArray[np.intp]:
    """Each cell's place among the column's categories, or −1."""
    words, places = distinct(cells)
    names = [_spelled(word, column.keeps_case) for word in words]
    return _codes(names, [plain(tidy(name)) for name in column.categories])[places]


def _codes(names: list[str], categories: list[str]) -> NDArray[np.intp]:
    code_of = {name: code for code, name in enumerate(categories)}
    return np.array([code_of.get(name, -1) for name in names], np.intp)


def _spelled(word: str, keeps_case: bool) -> str:
    return "" if word in NO_VALUE else plain(word if keeps_case else word.lower())


def _are_one_word(spellings: list[str]) -> bool:
    """People type a word in lower case, in capitals or with a capital, and a code exactly."""
    word = spellings[0].lower()
    usual = {word, word.upper(), word.capitalize(), word.title()}
    return len(set(filter(str.isalpha, word))) > 2 and usual.issuperset(spellings)
