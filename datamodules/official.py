"""The files of a standard data set: fetched if they are missing, and checked by their size."""

from collections.abc import Callable, Mapping
from pathlib import Path

from lit_pretrain.errors import DataError


def check_files(folder: Path, sizes: Mapping[str, int], fetch: Callable[[], object] | None) -> None:
    """Names the first file that is missing or hasn't its length in bytes."""
    missing = [folder / name for name in sizes if not (folder / name).exists()]
    if fetch and missing:
        try:
            fetch()
        except (RuntimeError, OSError) as error:
            raise DataError(
                f"{missing[0]} is missing, and could not be downloaded. Point --data.root at the "
                f"folder that holds the data set.\n{error}"
            ) from None
    way_out = f"Delete {folder} and let it download again, or set --data.root."
    for name, expected in sizes.items():
        path = folder / name
        if not path.is_file():
            raise DataError(f"{path} is missing. {way_out}")
        if (size := path.stat().st_size) != expected:
            raise DataError(
                f"{path} is truncated or damaged: it has {size:,} bytes, not {expected:,}. "
                + way_out
            )
