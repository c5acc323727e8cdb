"""Which axes of an array are an example's height, width and channels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import pixels
from lit_pretrain.inputs.reader import Options
from lit_pretrain.layers.input_format import InputFormat, is_long
from lit_pretrain.layers.part import Shape, format_shape

USUAL_CHANNELS = (1, 3, 4)


def has_channels_last(example: Shape, path: Path, options: Options) -> bool:
    """They are the few at one end, or the axis beside a square, or else the shorter end."""
    if options.channels:
        return options.channels == "last"
    first, middle, last = example
    could_be_first = first in USUAL_CHANNELS or middle == last
    could_be_last = last in USUAL_CHANNELS or middle == first
    if (could_be_first and could_be_last) or first == last:
        raise DataError(
            f"{path} holds examples of {format_shape(example)}, whose channels could be first or "
            "last. Add --channels first or --channels last."
        )
    return could_be_last or (last < first and not could_be_first)


def as_examples(array: NDArray[Any], wanted: InputFormat, path: Path, options: Options) -> Any:
    """A view of (examples, *the model's shape), or of images with their channels first.

    Images may have another size than the model's, where that size wasn't settled by an array.
    """
    is_one_colour_image = array.ndim == 3 and len(array) == wanted.shape[0] == 3
    for batch in (array[None], array) if is_one_colour_image else (array, array[None]):
        if (view := _in_settled_shape(batch, wanted)) is not None:
            return view
    is_settled = wanted.array is not None and options.purpose == "answers"
    if len(wanted.shape) == 3 and wanted.are_pixels and not is_settled:
        ends_in_colours = array.ndim == 3 and array.shape[2] == 3 and not is_long(wanted.shape)
        is_one = array.ndim == 2 or ends_in_colours or is_one_colour_image
        array = array[None] if is_one and array.shape[1:] != wanted.shape[1:] else array
        if array.ndim == 3 and array.shape[1] > 1:
            return array[:, None]
        if array.ndim == 4:
            return _channels_first(array, has_channels_last(array.shape[1:], path, options))
    raise DataError(
        f"{path} holds examples of {format_shape(array.shape[1:] or (1,))}, but the model's input "
        f"is {format_shape(wanted.array.shape or (1,) if wanted.array else wanted.shape)}. Give "
        "it the shape and the order of axes that training had."
    )


def _in_settled_shape(batch: NDArray[Any], wanted: InputFormat) -> NDArray[Any] | None:
    example, layout = batch.shape[1:], wanted.array
    if len(wanted.shape) != 3:
        is_same = batch.ndim and (example or (1,)) == wanted.shape
        return batch.reshape(-1, *wanted.shape) if is_same else None
    is_last = layout is not None and layout.channels_last
    if layout is None or len(layout.shape) not in (2, 3):
        channels, *size = wanted.shape
    else:
        channels, *size = _channels_first(np.empty((0, *layout.shape)), is_last).shape[1:]
    # Training's own order comes first. Another is only taken where it has just these sizes.
    views = [
        _channels_first(batch, last) for last in (is_last, not is_last) if batch.ndim in (3, 4)
    ]
    return next(
        (
            view
            for view in views
            if list(view.shape[2:]) == size
            and (view.shape[1] == channels or pixels.can_become(view.shape[1], wanted))
        ),
        None,
    )


def _channels_first(batch: NDArray[Any], are_last: bool) -> NDArray[Any]:
    if batch.ndim == 3:
        return batch[:, None]
    return np.moveaxis(batch, 3, 1) if are_last else batch
