"""Whether a row of a suggested list still means the example that it was written for.

A name alone doesn't show it: a table may have been sorted, and two folders may both hold 1.jpg.
"""

import numpy as np
from numpy.typing import NDArray

from lit_pretrain.inputs.list_columns import OWN_COLUMNS
from lit_pretrain.inputs.lists.label_list import Entries, cells_of
from lit_pretrain.inputs.reader import Reader, Rows
from lit_pretrain.inputs.tables import Table
from lit_pretrain.inputs.tables.dates import dates_in
from lit_pretrain.inputs.tables.sheets import key_of, text

# Among so many cells, one may have been mended since.
ENOUGH_CELLS = 4


def agree(entries: Entries, places: Rows, reader: Reader, rows: Rows) -> NDArray[np.bool_]:
    """For each place in the list and row of the reader. True where there is no way to tell."""
    if isinstance(reader, Table):
        return _cells_agree(entries.table, places, reader, rows)
    checks = entries.rows["check"].to_numpy()[places]
    return np.asarray((checks == "") | (checks == reader.checks(rows)))


def _cells_agree(own: Table, places: Rows, pool: Table, rows: Rows) -> NDArray[np.bool_]:
    """A spreadsheet may have rounded the numbers, and spelled the dates anew."""
    shared = [
        name
        for name, cells in pool.sheet.columns.items()
        if name in own.sheet.columns and key_of(name) not in (*OWN_COLUMNS, key_of(pool.label))
        if dates_in(cells[:100], name) is None
    ]
    differences = np.zeros(len(rows), int)
    for name in shared:
        cells = pool.sheet.columns[name].take(rows)
        ours = np.array(list(map(key_of, cells_of(own, name))))[places]
        numbers = own.numbers_of(own.sheet.columns[name])[places], pool.numbers_of(cells)
        is_same = (ours == list(map(key_of, text(cells)))) | np.isclose(*numbers, rtol=1e-3)
        differences += ~is_same & (ours != "")
    return differences <= (len(shared) >= ENOUGH_CELLS)
