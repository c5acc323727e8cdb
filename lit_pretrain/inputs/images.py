"""A tree of image files, whose subfolders name the classes."""

import os
import re
import statistics
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.inputs import decoding
from lit_pretrain.inputs.reader import Reader, Rows, evenly, index_of
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.part import format_shape

IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp",
    ".pbm", ".pgm", ".ppm",
)  # fmt: skip
# Skipping these would silently lose examples.
OTHER_IMAGE_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".nef")
SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "icon\r")
PARTS = {
    "train": "", "training": "", "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
UNLABELLED = ("unlabeled", "unlabelled")
DECODED_AT_ONCE = 64
MOST_MEASURED = 1000


class Images(Reader):
    @property
    def files(self) -> list[Path]:
        return list(self._by_name.values())

    def names(self, wanted: InputFormat) -> list[str]:
        return list(self._by_name)

    def index(self) -> pd.DataFrame:
        folders = [name.split("/")[:-1] for name in self._by_name]
        is_split = any(path and _part(path[0]) == "" for path in folders)
        parts, labels = zip(*(self._place(path, is_split) for path in folders), strict=True)
        return index_of(len(folders), list(labels), group=self._groups(), part=list(parts))

    def plain_index(self) -> pd.DataFrame:
        return index_of(len(self._by_name), group=self._groups())

    def propose(self, labelled: Rows, unlabelled: Rows) -> InputFormat:
        rows, files = labelled if len(labelled) else unlabelled, self.files
        with decoding.quietly():
            sizes = [decoding.upright_size(files[row]) for row in evenly(rows, MOST_MEASURED)]
            channels = 3 if any(decoding.has_colour(files[row]) for row in rows) else 1
            is_deep = any(decoding.is_deep(files[row]) for row in rows)
        height, width = map(statistics.median_low, zip(*sizes, strict=True))
        shape = channels, *self.working_size(height, width)
        return InputFormat(shape, "deep" if is_deep else "bytes")

    def read(self, wanted: InputFormat) -> Iterator[Tensor]:
        return self.read_only(np.arange(len(self._by_name)), wanted)

    def read_only(self, rows: Rows, wanted: InputFormat) -> Iterator[Tensor]:
        if not wanted.are_pixels or len(wanted.shape) != 3 or wanted.shape[0] not in (1, 3):
            kind = (
                "a table" if wanted.values == "table" else f"{format_shape(wanted.shape)} numbers"
            )
            raise DataError(f"{self.path} holds images, but the model's input is {kind}.")
        every, decode = self.files, partial(decoding.pixels, wanted=wanted)
        files = [every[row] for row in rows]
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            for start in range(0, len(files), DECODED_AT_ONCE):
                with decoding.quietly():
                    batch = list(threads.map(decode, files[start : start + DECODED_AT_ONCE]))
                yield torch.stack(batch)

    @cached_property
    def _by_name(self) -> dict[str, Path]:
        if self.path.is_file():
            return {_text(self.path.name): self.path}
        images, others = {}, []
        for name, path in _walk(self.path, "", frozenset()):
            if name.lower().endswith(OTHER_IMAGE_SUFFIXES):
                raise DataError(
                    f"{path} is in a format that can't be read. Save it as PNG or JPEG."
                )
            if name.lower().endswith(IMAGE_SUFFIXES):
                images[name] = path
            else:
                others.append(name)
        if not images:
            hint = f" To read a file such as {min(others)}, give its own path." if others else ""
            raise DataError(f"{self.path} holds no images.{hint}")
        if others:
            self.notes.append(
                f"Skipped as not images: {len(others):,} files, such as {min(others)}."
            )
        return dict(sorted(images.items()))

    def _place(self, folders: list[str], is_split: bool) -> tuple[str, str]:
        """An image's part and label, from the folders that it lies in."""
        part = ""
        if is_split and folders and folders[0].lower() not in UNLABELLED:
            if (named := _part(folders[0])) is None:
                raise DataError(
                    f"{self.path / folders[0]} lies beside train/, but isn't val/, test/ or "
                    "unlabeled/. Move it into one of them, or away."
                )
            part, folders = named, folders[1:]
        elif len(folders) > 1 and _part(folders[0]):
            raise DataError(
                f"{self.path / folders[0]} looks like a split, but no train/ lies beside it. "
                "Move the training classes into train/."
            )
        return part, folders[0] if folders and folders[0].lower() not in UNLABELLED else ""

    def _groups(self) -> str | list[str]:
        """What the pattern's brackets match in each name, or else what all of it does."""
        if (pattern := self.options.group) is None:
            return ""
        try:
            search = re.compile(_text(pattern)).search
        except re.error as error:
            raise ConfigError(f"--group {pattern} isn't a regular expression: {error}.") from None
        found = (search(n if "/" in pattern else n.rpartition("/")[2]) for n in self._by_name)
        return ["/".join(match.groups("")) or match[0] if match else "" for match in found]


def _part(folder: str) -> str | None:
    """What a name such as `train` or `Test_Set` stands for. Training's part is empty text."""
    return PARTS.get(re.sub(r"[ _-]?(set|data|images)$", "", folder.lower()))


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
    """Each visible file's name within the tree, and its path. A link back up isn't followed."""
    if (real := folder.resolve()) in above:
        return
    for entry in list(os.scandir(folder)):
        if not entry.name.startswith(".") and entry.name.lower() not in SYSTEM_NAMES:
            name = prefix + _text(entry.name)
            if entry.is_dir():
                yield from _walk(Path(entry), f"{name}/", above | {real})
            else:
                yield name, Path(entry)


def _text(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
