"""From users' data to tensors, for training and for `predict` alike. No Lightning."""

from pathlib import Path

import pyarrow as pa

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.arrays import Arrays
from lit_pretrain.inputs.images import IMAGE_SUFFIXES, Images
from lit_pretrain.inputs.objects import Content
from lit_pretrain.inputs.reader import Options, Reader
from lit_pretrain.inputs.tables import TABLE_SUFFIXES, Table

__all__ = ["Arrays", "Images", "Options", "Reader", "Table", "open_reader"]

IN_MEMORY = Path("the data")


def open_reader(source: Content, options: Options) -> Reader:
    """The reader of a path, or of what `objects.content_of` has made of a Python object."""
    if isinstance(source, pa.Table):
        return Table(IN_MEMORY, options, source)
    if isinstance(source, dict):
        return Arrays(IN_MEMORY, options, source)
    name = source.name.lower()
    if not source.exists():
        raise DataError(f"{source} doesn't exist.")
    if source.is_dir() or name.endswith(IMAGE_SUFFIXES):
        return Images(source, options)
    if name.endswith((".npy", ".npz")):
        return Arrays(source, options)
    if name.endswith(TABLE_SUFFIXES):
        return Table(source, options)
    raise DataError(
        f"{source} isn't a folder of images, a .npy or .npz array, or a CSV, Parquet or .xlsx "
        "table. Save it as one of those."
    )
