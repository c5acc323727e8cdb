import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.datamodules.base import DataModule, Dataset
from lit_pretrain.datamodules.cache import cached, mapped, stamp
from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.datamodules.official import check_files
from lit_pretrain.errors import DataError, require

CLASSES = ["airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"]
SIDE, FOLDS = 96, 10
IMAGES = {"train": 5_000, "test": 8_000, "unlabeled": 100_000}
FOLD_FILE_BYTES = 47_794
RESIZED_AT_ONCE = 100


class STL10(DataModule):
    """STL-10: each official fold trains on 1,000 images, and validates on the other 4,000.

    Args:
        root: The folder that holds, or will hold, `stl10_binary`.
        download: Whether to fetch the files, 2.6 GB, if any that is needed is missing.
        size: The height and width to shrink the images to, from 96. It is done once, and cached.
        unlabelled: What to pretrain on: the 100,000 images of the unlabelled `file`, or the 5,000
            `train` images without their labels.
    """

    def __init__(
        self,
        root: str | Path = "data",
        download: bool = True,
        size: int = SIDE,
        unlabelled: Literal["file", "train"] = "file",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(1 <= size <= SIDE, f"STL10's size must be from 1 to {SIDE}, not {size}.")
        self.root, self.download = Path(root).expanduser(), download
        self.size, self.unlabelled = size, unlabelled

    @property
    def folder(self) -> Path:
        return self.root / "stl10_binary"

    def load(self) -> Dataset:
        self._check_files()
        train, test = (
            Examples(self._images(part), self._labels(part)) for part in ("train", "test")
        )
        unlabelled = Examples(self._images("unlabeled")) if self.unlabelled == "file" else train
        return Dataset(CLASSES, train, train[:0], test, unlabelled.without_labels())

    def divide(self, dataset: Dataset) -> Dataset:
        require(
            self.fold < FOLDS, f"STL-10 has {FOLDS} folds, counted from 0, so none is {self.fold}."
        )
        rows, others = self._fold_rows(), torch.ones(len(dataset.pool), dtype=torch.bool)
        others[rows] = False
        return replace(dataset, pool=dataset.pool[rows], val=dataset.pool[others])

    def _check_files(self) -> None:
        sizes = {f"{part}_X.bin": count * 3 * SIDE**2 for part, count in IMAGES.items()}
        sizes |= {f"{part}_y.bin": IMAGES[part] for part in ("train", "test")}
        sizes["fold_indices.txt"] = FOLD_FILE_BYTES
        unlabelled = self.folder / "unlabeled_X.bin"
        if self.unlabelled == "train":
            del sizes[unlabelled.name]
        elif (self.folder / "train_X.bin").exists() and not unlabelled.exists():
            raise DataError(
                f"{unlabelled} is missing. Delete {self.folder} and let it download again, or "
                "pretrain on the training images: --data.unlabelled train."
            )
        check_files(self.folder, sizes, self._fetch if self.download else None)

    def _fetch(self) -> None:
        from torchvision.datasets import STL10, utils  # It takes a second to import.

        utils.download_and_extract_archive(STL10.url, self.root, md5=STL10.tgz_md5)

    def _images(self, part: str) -> Tensor:
        path = self.folder / f"{part}_X.bin"
        images = mapped(path, (IMAGES[part], 3, SIDE, SIDE)).mT  # Stored column by column.
        if self.size == SIDE:
            return images
        size = self.size, self.size
        parts = (
            F.interpolate(batch.float(), size, mode="bilinear", antialias=True).round_()
            for batch in images.split(RESIZED_AT_ONCE)
        )
        return cached(stamp(path), (len(images), 3, *size), parts)

    def _labels(self, part: str) -> Tensor:
        path = self.folder / f"{part}_y.bin"
        labels = torch.from_numpy(np.fromfile(path, np.uint8)).long() - 1
        if labels.min() < 0 or labels.max() >= len(CLASSES):
            raise DataError(f"{path} is damaged: its labels aren't 1 to 10. Download it again.")
        return labels

    def _fold_rows(self) -> Tensor:
        path = self.folder / "fold_indices.txt"
        try:
            rows = np.loadtxt(path, np.int64).reshape(FOLDS, -1)[self.fold]
        except ValueError:
            rows = np.array([math.inf])
        if rows.min() < 0 or rows.max() >= IMAGES["train"]:
            raise DataError(f"{path} is damaged: it doesn't list ten folds. Download it again.")
        return torch.from_numpy(rows)
