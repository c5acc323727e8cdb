"""Convolutional layers, with pooling."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from lit_pretrain.errors import require
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.layers.rbm import RBM
from lit_pretrain.layers.units import Units

Pair = tuple[int, int]


class Convolutional(RBM):
    """Filters shared by all positions, with one bias per channel on each side.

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
        pooling: What is kept of a window.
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

    def build(self, input_shape: Shape) -> None:
        require(
            len(input_shape) == 3,
            f"a convolution needs channels × height × width, but its input is "
            f"{format_shape(input_shape)}. Use a dense layer.",
        )
        channels, size = input_shape[0], input_shape[1:]
        zeros = tuple(map(self._zeros, size, self.kernel, self.stride))
        padded = tuple(n + z for n, z in zip(size, zeros, strict=True))
        maps = _windows(padded, self.kernel, self.stride)
        require(
            min(maps) >= 1,
            f"its {format_shape(self.kernel)} kernel is larger than its {format_shape(size)} "
            "input. Use a smaller kernel, or padding.",
        )
        pooled = _windows(maps, self.window, self.window_stride)
        require(
            min(pooled) >= 1,
            f"its {format_shape(self.window)} pool is larger than its {format_shape(maps)} "
            "feature maps. Use a smaller pool or kernel.",
        )
        self.input_shape, self.output_shape = input_shape, (self.filters, *pooled)
        self.positions = maps[0] * maps[1]
        self._margin = (zeros[0] // 2, zeros[1] // 2)
        self._odd_zeros = (0, zeros[1] % 2, 0, zeros[0] % 2)
        self._unreached = tuple(
            (n - k) % s for n, k, s in zip(padded, self.kernel, self.stride, strict=True)
        )
        self.allocate((self.filters, channels, *self.kernel), (channels, 1, 1), (self.filters,))

    def forward(self, inputs: Tensor) -> Tensor:
        if self.pooling == "max":
            # Activations never decrease, so pooling first gives the same for less work.
            return self.hidden.mean(self.pool(self.hidden_field(inputs)))
        return super().forward(inputs)

    def up(self, visible: Tensor, bias: Tensor | None) -> Tensor:
        return F.conv2d(self._pad(visible), self._filters(), bias, self.stride, self._margin)

    def down(self, hidden: Tensor, bias: Tensor | None) -> Tensor:
        padded = F.conv_transpose2d(
            hidden, self._filters(), None, self.stride, self._margin, self._unreached
        )
        visible = padded[..., : self.input_shape[1], : self.input_shape[2]]
        return visible if bias is None else visible + bias

    def correlate(self, visible: Tensor, hidden: Tensor, onto: Tensor | None = None) -> Tensor:
        padded = self._pad(visible).to(hidden.dtype, memory_format=torch.channels_last)
        product: Tensor = conv2d_weight(
            padded, self.weight.shape, hidden, self.stride, self._margin
        )
        return product.contiguous() if onto is None else onto.add_(product)

    def total(self, state: Tensor) -> Tensor:
        return state.sum((0, 2, 3))

    def pool(self, hidden: Tensor) -> Tensor:
        if self.window == self.window_stride == (1, 1):
            return hidden
        pool = F.max_pool2d if self.pooling == "max" else F.avg_pool2d
        pooled: Tensor = pool(hidden, self.window, self.window_stride)
        return pooled

    def _filters(self) -> Tensor:
        # Channels-last filters give channels-last maps, which convolve and pool much faster.
        return self.weight.to(memory_format=torch.channels_last)

    def _pad(self, visible: Tensor) -> Tensor:
        """Convolution pads both sides alike, so an odd row or column of zeros is added here."""
        return F.pad(visible, self._odd_zeros) if any(self._odd_zeros) else visible

    def _zeros(self, size: int, kernel: int, stride: int) -> int:
        """The padding along one axis, both sides together."""
        same = max((size - 1) // stride * stride + kernel - size, 0)
        return {"valid": 0, "same": same, "full": 2 * (kernel - 1)}[self.padding]


def _pair(name: str, size: int | Pair) -> Pair:
    height, width = (size, size) if isinstance(size, int) else size
    require(min(height, width) >= 1, f"{name} must be 1 or more, not {size}.")
    return height, width


def _windows(size: Shape, window: Pair, stride: Pair) -> Shape:
    return tuple((n - w) // s + 1 for n, w, s in zip(size, window, stride, strict=True))
