"""NumPy's .npy and .npz files, and which of their arrays are the inputs and the labels."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import limits
from lit_pretrain.wording import listed

Named = dict[str, NDArray[Any]]

INPUT_KEYS = ("x", "inputs", "images", "data", "features")
LABEL_KEYS = ("y", "label", "labels", "target", "targets", "arr_1")
PARTS = {
    "": "", "train": "", "unlabeled": "", "unlabelled": "", "val": "val", "valid": "val",
    "validation": "val", "test": "test",
}  # fmt: skip


def load(path: Path) -> Named:
    """A .npy file is mapped, and a .npz is read whole."""
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {"x": content}
        with content:
            limits.check_unpacked(path, sum(info.file_size for info in content.zip.infolist()))
            return {key: np.asarray(array) for key, array in content.items()}
    except (MemoryError, OverflowError):
        raise DataError(
            f"{path} claims to hold an array that is larger than memory. If it really does, save "
            "it as a .npy file, which is mapped from disk."
        ) from None
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} can't be read as plain arrays: {error}") from None


def find(content: Mapping[str, Any], stems: tuple[str, ...], part: str) -> str | None:
    """The key of a part's array, such as `x_train` or `test_images`."""
    keys = {key.lower(): key for key in content}
    names = (name.strip("_") for stem in stems for name in (f"{stem}_{part}", f"{part}_{stem}"))
    return next((keys[name] for name in names if name in keys), None)


def input_keys(content: Named, path: Path) -> dict[str, str]:
    """By the part that they name."""
    found = {part: key for part in PARTS if (key := find(content, INPUT_KEYS, part))}
    wide = [key for key, array in content.items() if array.ndim > 1 or len(content) == 1]
    if not found and len(wide) != 1:
        raise DataError(
            f"{path} has the arrays {listed(list(content))}. Name the inputs x, and the labels y."
        )
    found = found or {"": wide[0]}
    for array in map(content.__getitem__, found.values()):
        if array.dtype.kind not in "buif" or not array.ndim or not array.size:
            raise DataError(f"{path} must hold real numbers, with an example in each row.")
    return found
