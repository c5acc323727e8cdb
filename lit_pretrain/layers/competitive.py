"""The layer that SoftHebb trains."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lit_pretrain.errors import require
from lit_pretrain.layers.batch_norm import BatchNorm
from lit_pretrain.layers.convolution import Geometry, form_for
from lit_pretrain.layers.convolution.form import windows
from lit_pretrain.layers.convolution.layout import each_map
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.layer import Layer
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.noise import Noise

# Long filters make the first winners clear. Learning shortens them to 1.
FIRST_LENGTH = 25.0
# A power below 1 has no derivative at zero.
OFFSET = 1e-4


class Competitive(Layer):
    """Filters that are active where they beat the mean of all filters (Journé et al., 2023).

    It standardises its input's channels, convolves with reflected padding, and pools. It maps
    (batch, channels, height, width) to (batch, filters, rows, columns), or a table's
    (batch, columns) to (batch, filters).

    Args:
        filters: The number of output channels.
        kernel: The side of a filter, which is odd. Flat input needs 1.
        power: What a filter's lead over the mean is raised to.
        pool: The side of the pooling window. Overlapping windows also overlap the edge.
        pool_stride: The step between windows. By default they don't overlap.
        pooling: What is kept of a window.
        grid: For the top layer under a linear head. The pooled maps are averaged over so many
            cells a side, and the output is the square root of that.

    Example:
        >>> layer = Competitive(8, kernel=3, pool=4, pool_stride=2)
        >>> layer.build((3, 12, 12))
        >>> layer.output_shape
        (8, 6, 6)
    """

    rows: Tensor
    columns: Tensor

    def __init__(
        self,
        filters: int,
        kernel: int = 1,
        power: float = 1.0,
        pool: int = 1,
        pool_stride: int | None = None,
        pooling: Literal["max", "average"] = "max",
        grid: int | None = None,
    ) -> None:
        super().__init__()
        stride = pool if pool_stride is None else pool_stride
        require(filters >= 2, f"It takes 2 filters or more to compete, not {filters}.")
        require(kernel >= 1 and kernel % 2, f"kernel must be odd, not {kernel}.")
        require(power > 0, f"power must be above 0, not {power}.")
        require(1 <= stride <= pool, "pool must be 1 or more, and pool_stride from 1 to pool.")
        require(grid is None or grid >= 1, f"grid must be 1 or more, not {grid}.")
        require(pooling in ("max", "average"), f"Unknown pooling {pooling!r}.")
        self.filters, self.kernel, self.power, self.grid = filters, kernel, power, grid
        self.window, self.window_stride, self.pooling = pool, stride, pooling

    def build(self, input_shape: Shape) -> None:
        is_flat, side = len(input_shape) == 1, self.kernel
        require(
            len(input_shape) == 3 or (is_flat and side == self.window == 1),
            f"a kernel or a pool needs images, but its input is {format_shape(input_shape)}.",
        )
        channels, height, width = (*input_shape, 1, 1)[:3]
        overlap = self._overlap
        pooled = windows(
            (height + 2 * overlap, width + 2 * overlap),
            (self.window, self.window),
            (self.window_stride, self.window_stride),
        )
        require(
            min(height, width) > side // 2 and min(pooled) >= (self.grid or 1),
            f"its kernel, pool or grid is too large for its {height}×{width} input.",
        )
        padded = height + side - 1, width + side - 1
        self.geometry = Geometry(channels, self.filters, padded, (side, side), (1, 1), (0, 0))
        self.input_shape = input_shape
        sides = () if is_flat else (self.grid, self.grid) if self.grid else pooled
        self.output_shape = self.filters, *sides
        self.smallest_batch = 1 + (height * width == 1)
        self.weight = nn.Parameter(torch.zeros(self.filters, channels, side, side))
        self.norm = BatchNorm(torch.zeros(channels))
        self.norm.gain.requires_grad_(False)
        for name, side in zip(("rows", "columns"), pooled, strict=True):
            # As products, since ONNX has no adaptive pooling for cells of unequal sizes.
            cells = F.adaptive_avg_pool1d(torch.eye(side), self.grid or side)
            self.register_buffer(name, cells, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.outputs_of(self.weighted_sums(self.standardised(inputs)))

    def standardised(self, inputs: Tensor) -> Tensor:
        """The maps that the filters meet, with their padding."""
        maps = self.norm(_as_maps(inputs), torch.zeros_like(self.norm.gain))
        return F.pad(maps, [self.kernel // 2] * 4, mode="reflect") if self.kernel > 1 else maps

    def weighted_sums(self, standardised: Tensor) -> Tensor:
        return form_for(self.geometry, standardised).up(standardised, self.weight)

    def outputs_of(self, sums: Tensor) -> Tensor:
        leads = sums - sums.mean(1, keepdim=True)
        if self.pooling == "max":  # The activation never decreases, so pooling may come first.
            outputs = _raised(self._pooled(leads).relu(), self.power)
        else:
            outputs = self._pooled(_raised(leads.relu(), self.power))
        if self.grid:
            cells = self.rows.to(outputs), self.columns.to(outputs)
            outputs = _raised(torch.einsum("bchw,hr,ws->bcrs", outputs, *cells), 0.5)
        return outputs.flatten(1) if len(self.output_shape) == 1 else outputs

    def initialise(self, init: Init | None, noise: Noise) -> None:
        self.reset_part("", init, noise)

    def reset_part(self, name: str, init: Init | None, noise: Noise) -> None:
        long = Init("normal", FIRST_LENGTH / math.sqrt(self.weight[0].numel()))
        super().reset_part(name, init or long, noise)

    @torch.no_grad()
    def reset(self, init: Init, noise: Noise) -> None:
        self.weight.copy_(init.draw(self.weight, self.weight[0].numel(), noise))
        self.norm.mean.zero_()
        self.norm.variance.fill_(1)

    def fit_statistics(self, inputs: Callable[[], Tensor]) -> None:
        variance, mean = torch.var_mean(_as_maps(inputs()), (0, 2, 3), correction=0)
        self.norm.mean.copy_(mean)
        self.norm.variance.copy_(variance)

    def fixed_parameters(self) -> list[nn.Parameter]:
        return [self.norm.gain]

    def share_batch_statistics(self, across_ranks: bool) -> None:
        self.norm.across_ranks = across_ranks

    def filter_images(self) -> Tensor | None:
        return self.weight if self.kernel > 1 else None

    @property
    def _overlap(self) -> int:
        return (self.window - self.window_stride) // 2

    def _pooled(self, maps: Tensor) -> Tensor:
        pool = F.max_pool2d if self.pooling == "max" else F.avg_pool2d
        sizes = self.window, self.window_stride, self._overlap
        return each_map(lambda own: pool(own, *sizes), maps) if self.window > 1 else maps


def _as_maps(inputs: Tensor) -> Tensor:
    return inputs[..., None, None] if inputs.ndim == 2 else inputs


def _raised(values: Tensor, power: float) -> Tensor:
    return values if power == 1 else (values + OFFSET) ** power - OFFSET**power
