"""NumPy's .npy and .npz files."""

import math
import zipfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.reader import Reader, Rows, index_of
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.part import format_shape

INPUT_KEYS = ("x", "inputs", "images", "data", "features")
LABEL_KEYS = ("y", "label", "labels", "target", "targets")
PARTS = {
    "": "", "train": "", "unlabeled": "", "unlabelled": "", "val": "val", "valid": "val",
    "validation": "val", "test": "test",
}  # fmt: skip
# Resampling may take a pixel of 1 a little past it.
OVERSHOOT = 1.5
CHANNELS = (1, 3, 4)
VALUES_AT_ONCE = 2**22
LUMA = (0.299, 0.587, 0.114)


class Arrays(Reader):
    """The first axis counts the examples. A .npy file is mapped, and a .npz is read whole."""

    @property
    def files(self) -> list[Path]:
        beside = (self.options.label, self.options.group)
        return [self.path, *(Path(name) for name in beside if name and _is_file(name))]

    def names(self, wanted: InputFormat) -> list[str]:
        return [str(row) for row in range(sum(map(len, self._inputs.values())))]

    def index(self) -> pd.DataFrame:
        return pd.concat(map(self._index_of, self._inputs), ignore_index=True)

    def plain_index(self) -> pd.DataFrame:
        return pd.concat(map(self._groups_of, self._inputs), ignore_index=True)

    def propose(self, labelled: Rows, unlabelled: Rows) -> InputFormat:
        first = next(iter(self._inputs.values()))
        if first.ndim not in (3, 4):
            return InputFormat(first.shape[1:] or (1,), "raw")
        channels, height, width = self._as_images(first[:1], None).shape[1:]
        low, high, are_whole = self._range
        shape = channels, *self.working_size(height, width)
        if channels in CHANNELS and low >= 0 and high <= (255 if are_whole else 1):
            colours = min(channels, 3), *shape[1:]
            return InputFormat(colours, "bytes" if are_whole or self._fits_bytes() else "deep")
        # They may be signals and no pictures, so they are only resized on request.
        return InputFormat(shape if self.options.image_size else (channels, height, width), "raw")

    def read(self, wanted: InputFormat) -> Iterator[Tensor]:
        if wanted.values == "table":
            raise DataError(f"{self.path} has no column names, but the model's input is a table.")
        low, high, _ = self._range
        if wanted.are_pixels and (low < (1 - OVERSHOOT) or high > 255):
            raise DataError(
                f"{self.path} spans {low:.4g} to {high:.4g}, but the model's input is pixels, "
                "from 0 to 1 or from 0 to 255."
            )
        for batch in self._batches():
            is_image = len(wanted.shape) == 3 and batch.ndim in (3, 4)
            values = self._as_images(batch, wanted.shape[0]) if is_image else _tensor(batch)
            values = (values / self._white).clamp_(0, 1) if wanted.are_pixels else values
            values = _conformed(values, wanted) if is_image else values
            if values[0].numel() != math.prod(wanted.shape):
                raise DataError(
                    f"{self.path} holds examples of {format_shape(batch.shape[1:] or (1,))}, but "
                    f"the model's input is {format_shape(wanted.shape)}."
                )
            values = values.reshape(-1, *wanted.shape)
            yield (values * 255).round_().byte() if wanted.values == "bytes" else values

    @cached_property
    def _content(self) -> dict[str, np.ndarray]:
        return _load(self.path)

    @cached_property
    def _inputs(self) -> dict[str, np.ndarray]:
        """By the part that their key names, as `x_train` and `test_images` do."""
        found = {part: self._find(INPUT_KEYS, part) for part in PARTS}
        inputs = {part: array for part, array in found.items() if array is not None}
        wide = [a for a in self._content.values() if a.ndim > 1 or len(self._content) == 1]
        if not inputs and len(wide) != 1:
            raise DataError(
                f"{self.path} has the arrays {', '.join(self._content)}. Name the inputs x, and "
                "the labels y."
            )
        inputs = inputs or {"": wide[0]}
        used = {id(array) for array in inputs.values()}
        if unused := [
            k
            for k, a in self._content.items()
            if a.size > len(np.atleast_1d(a)) and id(a) not in used
        ]:
            self.notes.append(f"Arrays that aren't used: {', '.join(unused)}.")
        for array in inputs.values():
            if array.dtype.kind not in "buif" or not array.ndim or not array.size:
                raise DataError(f"{self.path} must hold numbers, with an example in each row.")
        return inputs

    def _find(self, stems: tuple[str, ...], part: str) -> np.ndarray | None:
        keys = {key.lower(): key for key in self._content}
        names = (n.strip("_") for s in stems for n in (f"{s}_{part}", f"{part}_{s}"))
        return next((self._content[keys[name]] for name in names if name in keys), None)

    def _beside(self, name: str | None, stems: tuple[str, ...], part: str) -> np.ndarray | None:
        """A value for each example, from the named key or file, or else from a usual key."""
        if name and _is_file(name):
            values: np.ndarray | None = next(iter(_load(Path(name)).values()))
        else:
            values = self._find((name.lower(),) if name else stems, part)
        count = len(self._inputs[part])
        if values is not None and values.shape not in ((count,), (count, 1)):
            raise DataError(
                f"{self.path} has {count:,} examples, so needs as many {name or 'labels'}, and "
                f"not {format_shape(values.shape)}. Give one value for each, not one-hot rows."
            )
        return None if values is None else values.reshape(count)

    def _groups_of(self, part: str) -> pd.DataFrame:
        groups = self._beside(self.options.group, (), part)
        return index_of(len(self._inputs[part]), group="" if groups is None else groups.astype(str))

    def _index_of(self, part: str) -> pd.DataFrame:
        labels = self._beside(self.options.label, (*LABEL_KEYS, "arr_1"), part)
        index = self._groups_of(part).assign(part=PARTS[part])
        if labels is None:
            return index
        if labels.dtype.kind in "uif":
            values = labels.astype(float)
            if self.options.task != "regression":
                values = without_minus_one(values)
            if marked := int((np.isnan(values) & (labels == -1)).sum()):
                self.notes.append(f"{marked:,} labels of −1 were taken to mean unlabelled.")
            return index.assign(
                label=np.where(np.isnan(values), "", labels.astype(str)), value=values
            )
        return index.assign(
            label=np.char.decode(labels) if labels.dtype.kind == "S" else labels.astype(str)
        )

    def _batches(self) -> Iterator[np.ndarray]:
        for array in self._inputs.values():
            step = max(1, VALUES_AT_ONCE // array[0].size)
            yield from (array[start : start + step] for start in range(0, len(array), step))

    @cached_property
    def _range(self) -> tuple[float, float, bool]:
        """The least and the greatest value, and whether all are whole."""
        low, high, are_whole, row = math.inf, -math.inf, True, 0
        for batch in self._batches():
            if not (finite := np.isfinite(batch)).all():
                row += np.argwhere(~finite)[0, 0]
                raise DataError(
                    f"{self.path} has NaN or an infinity in example {row}. Fill it in, or save "
                    "the data as a table, which may have gaps."
                )
            low, high = min(low, float(batch.min())), max(high, float(batch.max()))
            row += len(batch)
            are_whole &= batch.dtype.kind != "f" or bool((batch == batch.round()).all())
        return low, high, are_whole

    @property
    def _white(self) -> int:
        return 255 if self._range[1] > OVERSHOOT else 1

    def _fits_bytes(self) -> bool:
        scaled = (255 * batch.astype(np.float32) for batch in self._batches())
        return all(np.abs(batch - batch.round()).max() < 1e-3 for batch in scaled)

    def _as_images(self, batch: np.ndarray, channels: int | None) -> Tensor:
        """(examples, channels, height, width). The channels are the short axis at either end."""
        images = _tensor(batch)
        if images.ndim == 3:
            return images.unsqueeze(1)
        first, last = images.shape[1], images.shape[3]
        if first != last and channels in (first, last):
            return images.movedim(3, 1) if channels == last else images
        if first in CHANNELS and last in CHANNELS:
            raise DataError(
                f"{self.path} holds examples of {format_shape(batch.shape[1:])}, whose channels "
                "could be first or last. Flatten each example."
            )
        return images.movedim(3, 1) if last < first else images


def without_minus_one(labels: np.ndarray) -> np.ndarray:
    """−1 is scikit-learn's mark for no label, unless it is one of two classes, or of a quantity."""
    known = labels[~np.isnan(labels)]
    is_mark = (
        (known == known.round()).all() and known.min(initial=0) == -1 and set(known) != {-1, 1}
    )
    return np.where(is_mark & (labels == -1), np.nan, labels)


def _conformed(images: Tensor, wanted: InputFormat) -> Tensor:
    """With the format's size and, if they are pixels, its colours."""
    channels, *size = wanted.shape
    if wanted.are_pixels and images.shape[1] == 4:
        images = 1 + (images[:, :3] - 1) * images[:, 3:]
    if wanted.are_pixels and (images.shape[1], channels) == (3, 1):
        images = torch.einsum("nchw,c->nhw", images, torch.tensor(LUMA)).unsqueeze(1)
    if list(images.shape[2:]) != size:
        images = F.interpolate(images.contiguous(), size, mode="bilinear", antialias=True)
    is_grey = wanted.are_pixels and images.shape[1] == 1
    return images.expand(-1, channels, -1, -1) if is_grey else images


def _tensor(batch: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(batch, dtype=np.float32, order="C"))


def _is_file(name: str) -> bool:
    return name.lower().endswith(".npy")


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        return {"x": content} if isinstance(content, np.ndarray) else dict(content)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} can't be read as plain arrays: {error}") from None
