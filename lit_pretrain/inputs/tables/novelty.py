"""Notes on a table whose values are unlike those of training."""

from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lit_pretrain.inputs import ranges
from lit_pretrain.inputs.reader import Reader
from lit_pretrain.inputs.tables import categories
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.wording import counted, listed

# Of so many rows, a column that is this many times narrower than in training has other units.
FEWEST_FOR_A_RANGE, TIMES_NARROWER = 10, 200


def check_ranges(reader: Reader, wanted: InputFormat, values: NDArray[np.float32]) -> None:
    """A column is named if most of its rows are unlike training's, or any is far outside."""
    spans = [(c, c.span, own) for c, own in zip(wanted.inputs, values, strict=True) if c.span]
    named, general = [], 0
    for column, span, own in spans:
        known = own[~np.isnan(own)]
        is_flat = len(known) >= FEWEST_FOR_A_RANGE and wanted.signal is None
        is_flat = is_flat and 0 < np.ptp(known) < (span.high - span.low) / TIMES_NARROWER
        unlike = len(known) if is_flat else int(ranges.are_outside(known, known, span).sum())
        general += 2 * unlike > len(known)
        if unlike and (2 * unlike > len(known) or reader.options.purpose == "answers"):
            named.append(
                f"{column.name} spans {known.min():.5g} to {known.max():.5g}, against "
                f"{span.low:.5g} to {span.high:.5g} in training ({counted(unlike, 'row')})"
            )
    if named:
        more = f"; and {len(named) - 3:,} more columns" * (len(named) > 3)
        shown = "; ".join(islice(named, 3))
        complaint = f"{reader.path} has a range unlike training's: {shown}{more}."
        ranges.complain(reader, complaint, is_general=2 * general > len(spans) > 1)


def check_categories(
    reader: Reader, wanted: InputFormat, codes: NDArray[np.float32], cells: list[pa.ChunkedArray]
) -> None:
    """A column is named if most of its filled cells are categories that the model lacks."""
    named = []
    for column, own, words in zip(wanted.inputs, codes, cells, strict=True):
        if column.role == "category" and (own < 0).any():
            found = categories.tally(words, "keep")
            unknown = found.codes[(own < 0) & (found.codes >= 0)]
            if 2 * len(unknown) > sum(found.counts.values()):
                example, known = list(found.counts)[unknown[0]], listed(column.categories, 3)
                named.append(f"{column.name} has {example}, where training had {known}")
    if named:
        reader.note(
            f"Most of the categories in {reader.path.name} are unknown to the model, and tell it "
            f"nothing: {'; '.join(named[:3])}."
        )
