"""Whether new values are on the scale of those that training met."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lit_pretrain.errors import DataError
from lit_pretrain.inputs.reader import Reader
from lit_pretrain.layers.input_format import InputFormat, Span

Values = NDArray[np.floating]

# An example is unlike training's if it overshoots their span by its whole width, or is this many
# times smaller or flatter.
TIMES_SMALLER = 10
# Resampling may take a pixel a little past black or white.
OVERSHOOT = 0.5
FLATTEST_LEFT_OUT = 0.05
MOST_BLUR = 0.01


def span_of(lows: Values, highs: Values) -> Span:
    """From each example's least and greatest value."""
    narrowest = np.quantile(highs - lows, FLATTEST_LEFT_OUT)
    return Span(float(lows.min()), float(highs.max()), float(narrowest))


def is_blurred(values: Values) -> bool:
    """Whether single precision loses their differences, as it does beside a large offset."""
    return bool(np.abs(values.astype(np.float32) - values).max() > MOST_BLUR * values.std() > 0)


def are_outside(lows: Values, highs: Values, span: Span) -> NDArray[np.bool_]:
    width = span.high - span.low
    is_small = (highs > 0) & (highs < span.low / TIMES_SMALLER)
    return np.asarray((lows < span.low - width) | (highs > span.high + width) | is_small)


def complain(reader: Reader, complaint: str, is_general: bool, is_further: bool = False) -> None:
    """A note, unless a model would be trained or tested on two scales at once."""
    purpose = reader.options.purpose
    if is_general and (purpose in ("test", "unlabeled") or (is_further and purpose == "data")):
        raise DataError(f"{complaint} Bring both to one scale.")
    reader.note(f"{complaint} Check that both have one scale.")


@dataclass
class RangeCheck:
    """Gathers the range of each image or array that a reader reads, and then speaks once.

    Attributes:
        white: What the values were divided by, so that messages have the user's own numbers.
        key: The name of the array, if it isn't the first of its file.
    """

    reader: Reader
    wanted: InputFormat
    white: float = 1
    key: str = ""
    count: int = 0
    outside: int = 0
    flat: int = 0
    clipped: int = 0
    burnt_out: int = 0
    low: float = math.inf
    high: float = -math.inf

    def add(self, bounds: Iterable[tuple[float, float]] | Values) -> None:
        lows, highs = np.array(bounds, float).T
        self.count += len(lows)
        self.low, self.high = min(self.low, lows.min()), max(self.high, highs.max())
        if span := self.wanted.span:
            self.outside += int(are_outside(lows, highs, span).sum())
            self.flat += int((highs - lows < span.narrowest / TIMES_SMALLER).sum())
        if self.wanted.are_pixels:
            excess = np.maximum(-lows, highs - 1)
            self.clipped += int((excess > 1 / 255).sum())
            self.burnt_out += int((excess > OVERSHOOT).sum())

    def finish(self) -> None:
        subject = f"{self.key} in {self.reader.path}" if self.key else self.reader.path
        spans = f"{subject} spans {self._range(self.low, self.high)}"
        if 2 * self.burnt_out > self.count > 1:
            raise DataError(
                f"{spans}, but the model's input is pixels from {self._range(0, 1)}. Rescale it."
            )
        if self.clipped:
            self.reader.note(
                f"{spans}. In {self.clipped:,} of its {self.count:,} examples, values were cut to "
                f"the range of the model's pixels, {self._range(0, 1)}."
            )
        # A few flat examples are ordinary.
        unlike = max(self.outside, self.flat if 2 * self.flat > self.count else 0)
        if unlike and (span := self.wanted.span):
            complaint = (
                f"{spans}, where the training data spans {self._range(span.low, span.high)}: "
                f"{unlike:,} of its {self.count:,} examples have a range unlike training's."
            )
            complain(self.reader, complaint, 2 * unlike > self.count, bool(self.key))

    def _range(self, low: float, high: float) -> str:
        return f"{low * self.white:.5g} to {high * self.white:.5g}"
