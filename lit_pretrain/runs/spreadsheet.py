"""CSV files that a spreadsheet opens without running or garbling any of the user's text."""

import re
from pathlib import Path

import pandas as pd

from lit_pretrain.runs.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    frame = frame.rename(columns=_as_text)
    words = frame.select_dtypes(exclude="number").map(_as_text)
    is_ascii = all(str(cell).isascii() for cell in (*frame.columns, *words.to_numpy().flat))
    with replacing(path) as partial:
        frame.assign(**words).to_csv(
            partial,
            index=False,
            float_format="%.7g",
            lineterminator="\n",
            encoding="utf-8" if is_ascii else "utf-8-sig",  # Excel needs the mark to know UTF-8.
        )


def _as_text(value: object) -> object:
    if (
        isinstance(value, str)
        and value.startswith(FORMULA_STARTS)
        and not PLAIN_NUMBER.fullmatch(value)
    ):
        return f"'{value}"
    return value
