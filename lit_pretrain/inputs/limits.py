"""How much the readers take. Each limit is checked before the work that it bounds."""

from pathlib import Path

from lit_pretrain.errors import DataError

MOST_COLUMNS = 65_536
MOST_ROWS = 20_000_000
# With the empty ones. They are read one by one, so these take a minute or two.
MOST_WORKBOOK_CELLS = 10_000_000
MOST_PIXELS, MOST_VALUES_IN_AN_IMAGE = 80_000_000, 240_000_000
DEEPEST_FOLDER = 64
# Links can lead to one folder along millions of ways.
MOST_FOLDERS_MET_AGAIN = 1000
# Real data seldom shrinks this much. A file that does may still unpack to the allowance.
MOST_PACKING, UNPACKED_ALLOWANCE = 30, 500_000_000
MOST_BYTES_MADE_DENSE = 2_000_000_000


def check_unpacked(path: Path, size: int) -> None:
    if size > max(UNPACKED_ALLOWANCE, MOST_PACKING * path.stat().st_size):
        raise DataError(
            f"{path} unpacks to over {UNPACKED_ALLOWANCE // 10**6} MB, and to over {MOST_PACKING} "
            "times its own size. If it really holds so much, save it without compression."
        )


def check_table(path: Path, rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(
            f"{path} has {columns:,} columns, and a table may have {MOST_COLUMNS:,}. Keep fewer, "
            "or save the numbers as a .npy array. If each column is an example, transpose it."
        )
    if rows > MOST_ROWS:
        raise DataError(f"{path} has {rows:,} rows, and a table may have {MOST_ROWS:,}. Split it.")


def check_workbook(path: Path, cells: int) -> None:
    if cells > MOST_WORKBOOK_CELLS:
        raise DataError(
            f"{path} spans over {MOST_WORKBOOK_CELLS // 10**6} million cells. Save it as CSV, or "
            "delete any stray cell far from the table."
        )


def check_image(path: Path, height: int, width: int, bands: int) -> None:
    if height * width > MOST_PIXELS or height * width * bands > MOST_VALUES_IN_AN_IMAGE:
        raise too_large_an_image(path)


def too_large_an_image(path: Path) -> DataError:
    return DataError(
        f"{path} has over {MOST_PIXELS // 10**6} million pixels, or over "
        f"{MOST_VALUES_IN_AN_IMAGE // 10**6} million values in all its bands. Shrink it."
    )
