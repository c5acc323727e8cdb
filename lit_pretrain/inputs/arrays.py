"""Arrays, whose first axis counts the examples."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import archives, axes, labels, pixels, signals
from lit_pretrain.inputs.archives import LABEL_KEYS, PARTS, Named
from lit_pretrain.inputs.ranges import RangeCheck, span_of
from lit_pretrain.inputs.reader import Options, Reader, Rows, Times, index_of
from lit_pretrain.inputs.tables.dates import read_dates
from lit_pretrain.layers.input_format import ArrayLayout, InputFormat, is_long
from lit_pretrain.layers.part import format_shape
from lit_pretrain.wording import listed

VALUES_AT_ONCE = 2**22


class Arrays(Reader):
    """A .npy or .npz file, or named arrays in memory."""

    def __init__(self, path: Path, options: Options, content: Named | None = None) -> None:
        super().__init__(path, options)
        self._content = archives.load(path) if content is None else content
        self._keys = archives.input_keys(self._content, path)
        self._inputs = {part: self._content[key] for part, key in self._keys.items()}

    def __len__(self) -> int:
        return sum(map(len, self._inputs.values()))

    @property
    def files(self) -> list[Path]:
        beside = (self.options.label, self.options.group, self.options.time)
        return [self.path, *(Path(name) for name in beside if name and is_file(name))]

    def names(self, wanted: InputFormat) -> list[str]:
        return [str(row) for row in range(sum(map(len, self._examples(wanted))))]

    def content_of(self, row: int) -> bytes:
        for array in self._inputs.values():
            if row < len(array):
                break
            row -= len(array)
        return np.asarray(array[row], np.float32).tobytes()

    def index(self) -> pd.DataFrame:
        self.note(self._unused)
        return pd.concat(map(self._index_of, self._inputs), ignore_index=True)

    def groups(self, name: str) -> NDArray[Any] | None:
        if (values := self._joined(name)) is None:
            return None
        return np.array(list(map(labels.plain, _as_text(values))))

    def times(self, own: InputFormat) -> Iterator[tuple[str, Times]]:
        if not (name := self.options.named_time) or (values := self._joined(name)) is None:
            return
        if (known := pd.Series(values).infer_objects()).dtype.kind in "uifMm":
            yield name, known.rank(method="dense").to_numpy(float)
            return
        if (dates := read_dates(pa.chunked_array([_as_text(values)]))) is not None:
            yield name, dates

    def _joined(self, name: str) -> NDArray[Any] | None:
        """A value for each example, from a key or a file. A part that lacks the key has None."""
        found = {part: self._beside(name, (), part) for part in self._inputs}
        if all(values is None for values in found.values()):
            return None
        return np.concatenate(
            [np.full(len(self._inputs[p]), None) if v is None else v for p, v in found.items()]
        )

    def propose(self, labelled: Rows, unlabelled: Rows) -> InputFormat:
        array = next(iter(self._inputs.values()))  # Any other must be on the first's scale.
        example, has_floats = array.shape[1:], array.dtype.kind == "f"
        lows, highs = np.concatenate([_bounds(batch) for batch in self._batches(array)]).T
        if signal := signals.of_array(array, self.path, self.options):
            shape, span = (1, *example) if example[1:] else example, span_of(lows, highs)
            layout = ArrayLayout(example, has_floats=has_floats)
            return InputFormat(shape, "raw", array=layout, span=span, signal=signal)
        if len(example) not in (2, 3):
            layout = ArrayLayout(example, has_floats=has_floats)
            return InputFormat(example or (1,), "raw", array=layout, span=span_of(lows, highs))
        is_last = len(example) == 3 and axes.has_channels_last(example, self.path, self.options)
        channels, *size = (example[2], *example[:2]) if is_last else (1, *example)[-3:]
        is_stretched = is_long((channels, *size))
        could_be_pixels = channels in axes.USUAL_CHANNELS and lows.min() >= 0
        could_be_pixels &= not is_stretched or array.dtype == np.uint8
        are_whole = highs.max() <= 255 and all(_are_whole(b).all() for b in self._batches(array))
        are_pixels = could_be_pixels and (are_whole or highs.max() <= 1)
        white = 255 if are_pixels and highs.max() > 1 else 1
        if self.options.image_size or (are_pixels and not is_stretched):
            size = list(self.working_size(*size))
        are_bytes = are_pixels and (are_whole or all(map(pixels.fits_bytes, self._batches(array))))
        return InputFormat(
            (channels, *size),
            "bytes" if are_bytes else "deep" if are_pixels else "raw",
            array=ArrayLayout(example, is_last, white, has_floats),
            span=span_of(lows / white, highs / white),
        )

    def read(self, wanted: InputFormat) -> Iterator[Tensor]:
        for place, array in enumerate(self._examples(wanted)):
            yield from self._read(array, wanted, list(self._keys.values())[place] if place else "")

    def _read(self, array: NDArray[Any], wanted: InputFormat, key: str) -> Iterator[Tensor]:
        check = RangeCheck(self, wanted, wanted.array.white if wanted.array else 1, key)
        scales: set[float] = set()
        layout = wanted.array
        if wanted.are_pixels and _is_undeclared_binary(array, layout):
            self.note(f"{self.path.name} holds only 0 and 1, which were taken for black and white.")
            layout = ArrayLayout((), has_floats=False)
        for batch in self._batches(array):
            values = np.array(batch, dtype=np.float32, order="C")
            if wanted.are_pixels:
                whites = _whites(batch, layout)
                scales.update(whites[batch.reshape(len(batch), -1).any(1)].tolist())
                values /= whites.reshape(-1, *[1] * (batch.ndim - 1))
            check.add(_bounds(values))
            if values.shape[1:] != wanted.shape:
                values = self._conformed(values, wanted)
            elif wanted.are_pixels:
                values = values.clip(0, 1)
                values = pixels.as_bytes(values) if wanted.values == "bytes" else values
            yield torch.from_numpy(values)
        if len(scales) > 1:
            raise DataError(
                f"{self.path} could hold pixels from 0 to 1 or from 0 to 255. Save it as uint8, or "
                "divide it by 255."
            )
        check.finish()

    def _examples(self, wanted: InputFormat) -> list[NDArray[Any]]:
        if wanted.values == "table":
            raise DataError(f"{self.path} has no column names, but the model's input is a table.")
        return [axes.as_examples(a, wanted, self.path, self.options) for a in self._inputs.values()]

    def _conformed(self, batch: NDArray[Any], wanted: InputFormat) -> NDArray[Any]:
        images, channels = np.moveaxis(batch, 1, 3), batch.shape[1]
        # No array has settled what the model's channels are, so they are a picture's.
        if channels == 4 and wanted.shape[0] in pixels.GREY_OR_COLOUR and wanted.array is None:
            self.note(f"The fourth channel of {self.path.name} was taken for opacity.")
            images = pixels.on_white(images)
        if not pixels.can_become(images.shape[3], wanted):
            raise DataError(
                f"{self.path} holds images of {channels} channels, but the model's input has "
                f"{wanted.shape[0]}."
            )
        if wanted.shape[0] == 1 and pixels.has_colour(images):
            self.note(f"The colours of {self.path.name} were turned grey, as the model's input is.")
        return np.stack([pixels.conformed(image, wanted) for image in images])

    def _batches(self, array: NDArray[Any]) -> Iterator[NDArray[Any]]:
        step = max(1, VALUES_AT_ONCE // math.prod(array.shape[1:]))
        for start in range(0, len(array), step):
            batch = array[start : start + step]
            if batch.dtype.kind == "f":
                self._check_finite(batch, start)
            yield batch

    def _check_finite(self, batch: NDArray[Any], start: int) -> None:
        if not (fits := np.abs(_bounds(batch)).max(1) <= np.finfo(np.float32).max).all():
            raise DataError(
                f"{self.path} has NaN or an infinity in example {start + fits.argmin()}. Fill it "
                "in, or save the data as a table, which may have gaps."
            )

    @cached_property
    def _unused(self) -> str | None:
        options, used = self.options, set(self._keys.values())
        stems: list[tuple[str, ...]] = [
            (name.lower(),) for name in (options.group, options.time) if name
        ]
        stems.append((options.label.lower(),) if options.label else LABEL_KEYS)
        found = {archives.find(self._content, s, part) for s in stems for part in self._keys}
        unused = [key for key in self._content if key not in used | found]
        return f"Arrays that aren't used: {listed(unused)}." if unused else None

    def _beside(self, name: str | None, stems: tuple[str, ...], part: str) -> NDArray[Any] | None:
        """From the named key or file, or else from a usual key."""
        if name and is_file(name):
            values = next(iter(archives.load(Path(name)).values()))
        elif key := archives.find(self._content, (name.lower(),) if name else stems, part):
            values = self._content[key]
        else:
            return None
        count = len(self._inputs[part])
        if values.shape not in ((count,), (count, 1)):
            raise DataError(
                f"{self.path} has {count:,} examples, so needs as many {name or 'labels'}, and "
                f"not {format_shape(values.shape)}. Give one value for each: not one-hot rows, "
                "several labels or masks."
            )
        return values.reshape(count)

    def _index_of(self, part: str) -> pd.DataFrame:
        found, count = self._beside(self.options.label, LABEL_KEYS, part), len(self._inputs[part])
        if found is None:
            return index_of(count, part=PARTS[part])
        self.label_type = self.label_type or labels.declared_type(found)
        values = found.astype(float) if found.dtype.kind in "uif" else np.nan
        return index_of(count, _as_text(found), values, PARTS[part])


def is_file(name: str) -> bool:
    return name.lower().endswith(".npy")


def _is_undeclared_binary(array: NDArray[Any], layout: ArrayLayout | None) -> bool:
    """Whether it has integers that end at 1, for a model that has settled no white for integers."""
    is_open = layout is None or (layout.has_floats and layout.white == 1)
    return is_open and array.dtype.kind in "ui" and bool(array.max() == 1)


def _whites(batch: NDArray[Any], layout: ArrayLayout | None) -> NDArray[np.float32]:
    """What divides each example: training's white, if the array has training's kind of type."""
    kind = batch.dtype.kind
    if kind != "b" and layout is not None and layout.has_floats == (kind == "f"):
        return np.full(len(batch), layout.white, np.float32)
    are_bytes = _are_whole(batch) & ((_bounds(batch)[:, 1] > 1) | (kind in "ui"))
    return np.where(are_bytes, 255, 1).astype(np.float32)


def _bounds(batch: NDArray[Any]) -> NDArray[np.float64]:
    """(examples, 2): the least and the greatest value of each."""
    rows = batch.reshape(len(batch), -1)
    return np.stack([rows.min(1), rows.max(1)], 1).astype(float)


def _are_whole(batch: NDArray[Any]) -> NDArray[np.bool_]:
    if batch.dtype.kind != "f":
        return np.ones(len(batch), bool)
    return np.asarray((batch == batch.round()).reshape(len(batch), -1).all(1))


def _as_text(values: NDArray[Any]) -> NDArray[np.str_]:
    """Empty where there is no value."""
    is_bytes = values.dtype.kind == "S"
    words = np.char.decode(values, errors="backslashreplace") if is_bytes else values.astype(str)
    return np.where(pd.isna(values), "", words)
