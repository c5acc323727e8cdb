"""A tree of image files, whose subfolders name the classes."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.inputs import pixels
from lit_pretrain.inputs.images import decoding, folders
from lit_pretrain.inputs.images.tree import Tree, as_text
from lit_pretrain.inputs.ranges import RangeCheck, span_of
from lit_pretrain.inputs.reader import OFF, Reader, Rows, evenly
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.wording import counted

T = TypeVar("T")

DECODED_AT_ONCE = 64
MOST_MEASURED = 1000
LIST_SUFFIXES = (".csv", ".tsv", ".xlsx")
LOSSES = {
    "colour": "in colour, which was turned grey, as the model's input is",
    "depth": "of over 8 bits, which were rounded to the 8 of the model's input",
}


@dataclass(frozen=True)
class Traits:
    """What one image says about the format that suits it."""

    shape: Shape
    bounds: tuple[float, float]
    is_deep: bool
    has_colour: bool


class Images(Reader):
    def __len__(self) -> int:
        return len(self._names)

    @property
    def files(self) -> list[Path]:
        return [path for _, path in self._tree.images]

    def names(self, wanted: InputFormat) -> list[str]:
        return self._names

    def keys(self) -> list[str]:
        return self._names

    def content_of(self, row: int) -> bytes:
        return self._tree.images[row][1].read_bytes()

    @property
    def tables(self) -> list[str]:
        """Those that lie among the images."""
        return [name for name in self._tree.others if name.lower().endswith(LIST_SUFFIXES)]

    def index(self) -> pd.DataFrame:
        index, options = self.plain_index(), self.options
        self.label_type, self.has_class_labels = "text", True
        if options.label_pattern:
            return self._by_pattern(index)
        if options.folders in ("splits", "none"):
            return index.assign(part=folders.parts(self._names) if options.folders != OFF else "")
        found = folders.places(self._names, self.path, options.folders == "classes")
        parts, labels = zip(*found, strict=True)
        self.note(folders.merged(self._names, labels))
        return index.assign(label=list(labels), part=list(parts))

    def _by_pattern(self, index: pd.DataFrame) -> pd.DataFrame:
        pattern = str(self.options.label_pattern)
        labels = _matches("--label-pattern", pattern, self._names)
        if not any(labels):
            raise DataError(
                f"--label-pattern {pattern} matches no name in {self.path}, such as "
                f"{self._names[0].rpartition('/')[2]}."
            )
        if others := [name for name, label in zip(self._names, labels, strict=True) if not label]:
            self.note(
                f"--label-pattern doesn't match {counted(len(others), 'image')}, such as "
                f"{others[0]}. They are unlabelled."
            )
        self.label_type, self.has_class_labels = None, self.options.task != "regression"
        values = pd.to_numeric(pd.Series(labels), errors="coerce").astype(float)
        parts = folders.parts(self._names) if self.options.folders != OFF else ""
        return index.assign(label=labels, value=values, part=parts)

    def plain_index(self) -> pd.DataFrame:
        if self.options.folders not in ("classes", OFF):
            folders.refuse_masks(self._names, self.path)
        return super().plain_index()

    def groups(self, name: str) -> NDArray[Any]:
        return np.array(_matches("--group", name, self._names), object)

    def propose(self, labelled: Rows, unlabelled: Rows) -> InputFormat:
        rows = labelled if len(labelled) else unlabelled
        rows = evenly(rows if len(rows) else np.arange(len(self._names)), MOST_MEASURED)
        traits = [one for batch in self._each(rows, _traits) for one in batch]
        height, width, bands = map(
            statistics.median_low, zip(*(t.shape for t in traits), strict=True)
        )
        if bands in pixels.GREY_OR_COLOUR:
            bands = 3 if any(one.has_colour for one in traits) else 1
        shape = bands, *self.working_size(height, width)
        span = span_of(*np.array([one.bounds for one in traits]).T)
        if not 0 <= span.low <= span.high <= 1:
            return InputFormat(shape, "raw", span=span)
        if any(one.is_deep for one in traits):
            return InputFormat(shape, "deep", span=span)
        return InputFormat(shape, "bytes")

    def read(self, wanted: InputFormat) -> Iterator[Tensor]:
        return self._read(wanted, np.arange(len(self)))

    def read_rows(self, wanted: InputFormat, rows: Rows) -> Tensor:
        return torch.cat(list(self._read(wanted, rows)))

    def _read(self, wanted: InputFormat, rows: Rows) -> Iterator[Tensor]:
        if len(wanted.shape) != 3 or (wanted.array and not wanted.are_pixels):
            numbers = f"{format_shape(wanted.shape)} numbers"
            kind = "a table" if wanted.values == "table" else numbers
            raise DataError(f"{self.path} holds images, but the model's input is {kind}.")
        check, losses = RangeCheck(self, wanted), Counter[str]()
        for batch in self._each(rows, partial(_prepared, wanted=wanted)):
            images, bounds, lost = zip(*batch, strict=True)
            check.add(bounds)
            losses.update(loss for own in lost for loss in own)
            yield torch.from_numpy(np.stack(images))
        for loss, count in losses.items():
            self.note(f"{self.path.name} has {counted(count, 'image')} {LOSSES[loss]}.")
        check.finish()

    @cached_property
    def _tree(self) -> Tree:
        tree = Tree(self.path, self.options.exclude)
        self.note(*tree.notes)
        if pattern := self.options.label_pattern:  # In the order that a tree of classes would have.
            labels = _matches("--label-pattern", pattern, [name for name, _ in tree.images])
            places = (f"{c}/{path.name}" for c, (_, path) in zip(labels, tree.images, strict=True))
            tree.images = [image for _, image in sorted(zip(places, tree.images, strict=True))]
        return tree

    @cached_property
    def _names(self) -> list[str]:
        return [name for name, _ in self._tree.images]

    def _each(self, rows: Rows, work: Callable[[Path], T]) -> Iterator[Sequence[T]]:
        files = [self._tree.images[row][1] for row in rows]
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            for start in range(0, len(files), DECODED_AT_ONCE):
                with decoding.quietly():
                    batch = list(threads.map(work, files[start : start + DECODED_AT_ONCE]))
                yield batch


def _matches(flag: str, pattern: str, names: Sequence[str]) -> list[str]:
    """What the pattern's brackets match in each name, or else what all of it does."""
    try:
        search = re.compile(as_text(pattern)).search
    except re.error as error:
        raise ConfigError(f"{flag} {pattern} isn't a regular expression: {error}.") from None
    found = (search(name if "/" in pattern else name.rpartition("/")[2]) for name in names)
    return ["/".join(match.groups("")) or match[0] if match else "" for match in found]


def _traits(path: Path) -> Traits:
    picture = decoding.decode(path)
    values = picture.values
    is_deep = not pixels.fits_bytes(values)
    return Traits(values.shape, picture.bounds, is_deep, pixels.has_colour(values))


def _prepared(
    path: Path, wanted: InputFormat
) -> tuple[pixels.Pixels, tuple[float, float], list[str]]:
    """The image in the format, its range before that, and what it has lost."""
    picture = decoding.decode(path)
    values, channels = picture.values, wanted.shape[0]
    if picture.has_white and not wanted.are_pixels:
        raise DataError(
            f"{path} is a picture, from black to white, but the model's input is measurements, "
            "such as a TIFF of floats holds. Give one kind only."
        )
    is_grey = channels == 1 and values.shape[2] == 3 and not pixels.has_colour(values)
    values = values[..., :1] if is_grey else values
    if not pixels.can_become(values.shape[2], wanted):
        raise DataError(
            f"{path} has {counted(values.shape[2], 'band')}, but the model's input has {channels}. "
            "Give every image the same bands, or skip it with --exclude."
        )
    lost = {
        "colour": values.shape[2] > channels,
        "depth": wanted.values == "bytes" and not pixels.fits_bytes(values),
    }
    return pixels.conformed(values, wanted), picture.bounds, [name for name in lost if lost[name]]
