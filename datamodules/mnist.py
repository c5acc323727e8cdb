from functools import lru_cache
from pathlib import Path
from typing import Any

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
    """

    def __init__(self, root: str | Path = "data", download: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root, self.download = Path(root).expanduser(), download

    def load(self) -> Dataset:
        folder = self.root / "MNIST" / "raw"
        check_files(folder, FILE_SIZES, self._fetch if self.download else None)
        paths = tuple(folder / name for name in FILE_SIZES)
        return _read(paths, tuple(path.stat().st_mtime_ns for path in paths))

    def _fetch(self) -> None:
        from torchvision import datasets  # It takes a second to import.

        datasets.MNIST(self.root, download=True)


@lru_cache(maxsize=1)
def _read(paths: tuple[Path, ...], _modified: tuple[int, ...]) -> Dataset:
    train, test = _examples(*paths[:2]), _examples(*paths[2:])
    return Dataset(list("0123456789"), train[:50_000], train[50_000:], test)


def _examples(images: Path, labels: Path) -> Examples:
    digits = _bytes(labels, dimensions=1)
    if digits.max() > 9:
        raise DataError(f"{labels} is damaged: it holds a label above 9. Download it again.")
    return Examples(_bytes(images, dimensions=3).view(-1, 1, 28, 28), digits)


def _bytes(path: Path, dimensions: int) -> Tensor:
    content = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8)
    if content[:4].tolist() != [0, 0, 8, dimensions]:
        raise DataError(f"{path} is damaged: it has no IDX header. Download it again.")
    return content[4 + 4 * dimensions :]
