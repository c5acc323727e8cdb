"""From users' files to tensors, for training and for `predict` alike. No Lightning."""

from pathlib import Path

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.arrays import Arrays
from lit_pretrain.inputs.images import IMAGE_SUFFIXES, Images
from lit_pretrain.inputs.reader import Options, Reader
from lit_pretrain.inputs.tables import Table

__all__ = ["Arrays", "Images", "Options", "Reader", "Table", "open_reader"]

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".pq")


def open_reader(path: Path, options: Options) -> Reader:
    name = path.name.lower()
    if not path.exists():
        raise DataError(f"{path} doesn't exist.")
    if path.is_dir() or name.endswith(IMAGE_SUFFIXES):
        return Images(path, options)
    if name.endswith((".npy", ".npz")):
        return Arrays(path, options)
    if name.endswith(TABLE_SUFFIXES):
        return Table(path, options)
    raise DataError(
        f"{path} isn't a folder of images, a .npy or .npz array, or a CSV or Parquet table. "
        "Save it as one of those."
    )
