"""Convolutional layers, with pooling."""

import copy
import math
from dataclasses import replace
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers.convolution import Geometry, form_for
from lit_pretrain.layers.convolution.form import Pair, windows
from lit_pretrain.layers.convolution.layout import each_map
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.layers.rbm.probabilistic_pooling import ProbabilisticMaxPooling
from lit_pretrain.layers.rbm.rbm import RBM, Phase
from lit_pretrain.layers.rbm.units import Bernoulli, Units
from lit_pretrain.noise import Noise


class Convolutional(RBM):
    """Filters shared by all positions, with one bias per channel on each side.

    It maps (batch, channels, height, width) to (batch, filters, rows, columns): the hidden units'
    means, pooled. This is the convolutional RBM of Lee et al. (2009), as Haavisto (2016) uses it.

    Sizes are one number, or a height and a width. Rows and columns that don't fill a last stride
    or a last pooling window are left out.

    Args:
        filters: The number of hidden channels.
        kernel: The size of a filter.
        stride: The step between a filter's positions.
        padding: `valid` adds no zeros, `same` enough for ⌈size / stride⌉ positions, and `full`
            enough for every overlap of filter and input.
        pool: The size of the pooling window.
        pool_stride: The step between windows. By default they don't overlap.
        pooling: What is kept of a window, unless the hidden units are `ProbabilisticMaxPooling`.
        visible: The kind of input unit. Bernoulli by default.
        hidden: The kind of output unit. Bernoulli by default.
    """

    unit_dims = 3

    def __init__(
        self,
        filters: int,
        kernel: int | Pair,
        stride: int | Pair = 1,
        padding: Literal["valid", "same", "full"] = "valid",
        pool: int | Pair = 1,
        pool_stride: int | Pair | None = None,
        pooling: Literal["max", "average"] = "max",
        visible: Units | None = None,
        hidden: Units | None = None,
    ) -> None:
        super().__init__(visible, hidden)
        require(filters >= 1, f"filters must be 1 or more, not {filters}.")
        require(padding in ("valid", "same", "full"), f"Unknown padding {padding!r}.")
        require(pooling in ("max", "average"), f"Unknown pooling {pooling!r}.")
        self.filters, self.padding, self.pooling = filters, padding, pooling
        self.kernel, self.stride = _pair("kernel", kernel), _pair("stride", stride)
        self.window = _pair("pool", pool)
        self.window_stride = _pair("pool_stride", pool if pool_stride is None else pool_stride)
        if isinstance(self.hidden, ProbabilisticMaxPooling):
            require(
                pooling == "max" and self.window == self.window_stride,
                "ProbabilisticMaxPooling pools windows that lie side by side, in its own way. "
                "Leave out pooling and pool_stride.",
            )
            self.hidden = self.hidden.over(self.window)

    def build(self, input_shape: Shape) -> None:
        require(
            len(input_shape) == 3,
            f"a convolution needs channels × height × width, but its input is "
            f"{format_shape(input_shape)}. Use a dense layer.",
        )
        channels, size = input_shape[0], (input_shape[1], input_shape[2])
        rows, columns = map(self._zeros, size, self.kernel, self.stride)
        self.geometry = Geometry(
            channels, self.filters, size, self.kernel, self.stride, (rows, columns)
        )
        maps = self.geometry.maps
        require(
            min(maps) >= 1,
            f"its {format_shape(self.kernel)} kernel is larger than its {format_shape(size)} "
            "input. Use a smaller kernel, or padding.",
        )
        pooled = windows(maps, self.window, self.window_stride)
        require(
            min(pooled) >= 1,
            f"its {format_shape(self.window)} pool is larger than its {format_shape(maps)} "
            "feature maps. Use a smaller pool or kernel.",
        )
        self.input_shape, self.output_shape = input_shape, (self.filters, *pooled)
        self.positions = maps[0] * maps[1]
        self.allocate((self.filters, channels, *self.kernel), (channels, 1, 1), (self.filters,))

    def for_patches(self, size: int) -> "Convolutional":
        """A view with the same parameters, for square patches without padding or pooling."""
        require(
            max(self.kernel) <= size <= min(self.geometry.size),
            f"patches of {size}×{size} must hold its {format_shape(self.kernel)} kernel, and fit "
            f"in its {format_shape(self.geometry.size)} input.",
        )
        view = copy.copy(self)
        view.geometry = replace(self.geometry, size=(size, size), zeros=(0, 0))
        if isinstance(self.hidden, ProbabilisticMaxPooling):
            require(
                min(windows(view.geometry.maps, self.window, self.window)) >= 1,
                f"patches of {size}×{size} must give maps that fill its pooling window.",
            )
        else:
            view.window = view.window_stride = 1, 1
        view.input_shape = self.geometry.channels, size, size
        view.output_shape = self.filters, *windows(view.geometry.maps, view.window, view.window)
        view.positions = math.prod(view.geometry.maps)
        return view

    def forward(self, inputs: Tensor) -> Tensor:
        if isinstance(self.hidden, ProbabilisticMaxPooling):
            return self.hidden.pooled(self.biased(self.weighted_sums(inputs)))
        if self.pooling == "max":
            # Activations never decrease, so pooling first gives the same for less work.
            return self.activate(self.pool(self.weighted_sums(inputs)))
        return super().forward(inputs)

    def up(self, visible: Tensor, bias: Tensor | None) -> Tensor:
        hidden = form_for(self.geometry, visible).up(visible, self.weight)
        return hidden if bias is None else hidden.add_(bias.view(-1, 1, 1))

    def down(self, hidden: Tensor, bias: Tensor | None) -> Tensor:
        visible = form_for(self.geometry, hidden, transposed=True).down(hidden, self.weight)
        return visible if bias is None else visible + bias

    def correlate(self, visible: Tensor, hidden: Tensor, onto: Tensor | None = None) -> Tensor:
        product = form_for(self.geometry, hidden).correlate(visible, hidden)
        return product.to(self.weight.dtype).contiguous() if onto is None else onto.add_(product)

    def correlation_gap(
        self, data: Phase, model: Phase, ratio: float, scale: float | Tensor
    ) -> Tensor:
        return self.correlate(*model).sub_(self.correlate(*data), alpha=ratio).mul_(scale)

    def total(self, state: Tensor) -> Tensor:
        return state.sum((0, 2, 3), dtype=self.weight.dtype)

    def pool(self, hidden: Tensor) -> Tensor:
        if self.window == self.window_stride == (1, 1):
            return hidden
        pool = F.max_pool2d if self.pooling == "max" else F.avg_pool2d
        return each_map(partial(pool, kernel_size=self.window, stride=self.window_stride), hidden)

    def unpool(self, outputs: Tensor) -> Tensor:
        """Pooling forgets where a feature lay, so each output is spread over its whole window."""
        maps, window, stride = self.geometry.maps, self.window, self.window_stride
        copies = outputs.flatten(2).repeat_interleave(math.prod(window), 1)
        sums = F.fold(copies, maps, window, stride=stride)
        if isinstance(self.hidden, ProbabilisticMaxPooling):
            return sums / math.prod(window)
        return sums / F.fold(torch.ones_like(copies[:1]), maps, window, stride=stride).clamp(min=1)

    def sample_outputs(self, means: Tensor, noise: Noise) -> Tensor:
        is_pooled = isinstance(self.hidden, ProbabilisticMaxPooling)
        return (Bernoulli() if is_pooled else self.hidden).sample_around(means, noise)

    def hidden_behind(self, outputs: Tensor, noise: Noise) -> Tensor:
        if isinstance(self.hidden, ProbabilisticMaxPooling):
            return self.hidden.sample_around(self.unpool(outputs), noise)
        return self.unpool(outputs)

    def _zeros(self, size: int, kernel: int, stride: int) -> int:
        """The padding along one axis, both sides together."""
        same = max((size - 1) // stride * stride + kernel - size, 0)
        return {"valid": 0, "same": same, "full": 2 * (kernel - 1)}[self.padding]


def _pair(name: str, size: int | Pair) -> Pair:
    height, width = (size, size) if isinstance(size, int) else size
    require(min(height, width) >= 1, f"{name} must be 1 or more, not {size}.")
    return height, width
