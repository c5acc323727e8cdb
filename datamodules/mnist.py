from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_pretrain.datamodules.base import DataModule, Dataset
from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.datamodules.official import check_files
from lit_pretrain.errors import DataError

# Each file's length in bytes: a header, then one byte per pixel or label.
FILE_SIZES = {
    "train-images-idx3-ubyte": 16 + 60_000 * 784,
    "train-labels-idx1-ubyte": 8 + 60_000,
    "t10k-images-idx3-ubyte": 16 + 10_000 * 784,
    "t10k-labels-idx1-ubyte": 8 + 10_000,
}


class MNIST(DataModule):
    """MNIST: the first 50,000 training images to train, the last 10,000 to validate.

    Args:
        root: The folder that holds, or will hold, `MNIST/raw`.
        download: Whether to fetch the files if any is missing.
        binarised: Whether each pixel is drawn as 0 or 1, with its brightness as the probability.
            It is drawn once, and is the same under every seed.
    """

    def __init__(
        self,
        root: str | Path = "data",
        download: bool = True,
        binarised: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.root, self.download, self.binarised = Path(root).expanduser(), download, binarised

    def load(self) -> Dataset:
        folder = self.root / "MNIST" / "raw"
        check_files(folder, FILE_SIZES, self._fetch if self.download else None)
        paths = tuple(folder / name for name in FILE_SIZES)
        return _read(paths, tuple(path.stat().st_mtime_ns for path in paths), self.binarised)

    def _fetch(self) -> None:
        from torchvision import datasets  # It takes a second to import.

        datasets.MNIST(self.root, download=True)


@lru_cache(maxsize=1)
def _read(paths: tuple[Path, ...], _modified: tuple[int, ...], binarised: bool) -> Dataset:
    train, test = _examples(*paths[:2]), _examples(*paths[2:])
    if binarised:
        train, test = _drawn_once(train, seed=0), _drawn_once(test, seed=1)
    return Dataset(list("0123456789"), train[:50_000], train[50_000:], test)


def _examples(images: Path, labels: Path) -> Examples:
    digits = _bytes(labels, dimensions=1)
    if digits.max() > 9:
        raise DataError(f"{labels} is damaged: it holds a label above 9. Download it again.")
    return Examples(_bytes(images, dimensions=3).view(-1, 1, 28, 28), digits)


def _drawn_once(digits: Examples, seed: int) -> Examples:
    # NumPy promises never to change this generator's stream.
    draws = np.random.RandomState(seed).randint(255, size=digits.storage.shape, dtype=np.uint8)
    lit = torch.from_numpy(draws) < digits.storage.index_select(0, digits.rows)
    return Examples(lit.byte().mul_(255), digits.labels)


def _bytes(path: Path, dimensions: int) -> Tensor:
    content = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8)
    if content[:4].tolist() != [0, 0, 8, dimensions]:
        raise DataError(f"{path} is damaged: it has no IDX header. Download it again.")
    return content[4 + 4 * dimensions :]
