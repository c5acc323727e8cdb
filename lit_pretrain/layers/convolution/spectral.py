import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from lit_pretrain.layers.convolution.form import Form, Geometry, Pair
from lit_pretrain.layers.convolution.layout import swap

# Gauss's three real products make a complex one: they take re, im and re + im of each factor.
FACTORS = ((1, 0), (0, 1), (1, 1))
PRODUCT = ((1, -1), (-1, -1), (0, 1))


class Spectral(Form):
    """One product over the channels for each frequency: for large kernels, at a stride of 1.

    Maps this small are transformed faster by DFT matrices than by an FFT.
    """

    def cost(self, batch: int) -> int:
        """The multiplications of one pass."""
        g = self.geometry
        rows, columns = _periods(g)

        def transform(size: Pair) -> int:
            return rows * size[1] * (size[0] + 3 * columns)

        pairs = g.channels * g.filters
        example = g.channels * transform(g.size) + g.filters * transform(g.maps)
        return batch * (example + 3 * rows // 2 * columns * pairs) + pairs * transform(g.kernel)

    def up(self, inputs: Tensor, weight: Tensor) -> Tensor:
        of_inputs, of_weight, of_outputs = _transforms(self.geometry, inputs.dtype)
        return of_outputs.back(of_inputs(inputs).bmm(of_weight(weight.transpose(0, 1))))

    def down(self, outputs: Tensor, weight: Tensor) -> Tensor:
        of_inputs, of_weight, of_outputs = _transforms(self.geometry, outputs.dtype)
        return of_inputs.back(of_outputs(outputs).bmm(of_weight(weight)))

    def correlate(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        of_inputs, of_weight, of_outputs = _transforms(self.geometry, outputs.dtype)
        return of_weight.back(of_outputs(outputs).mT.bmm(of_inputs(inputs)))


@dataclass(frozen=True)
class Transform:
    """A linear map between (a, b, height, width) and (real products, a, b).

    Attributes:
        vertical: (vertical frequencies × 2, height).
        horizontal: (vertical frequencies, horizontal frequencies × 3, 2 × width).
    """

    vertical: Tensor
    horizontal: Tensor

    def __call__(self, maps: Tensor) -> Tensor:
        frequencies, products, depth = self.horizontal.shape
        half = self.vertical @ swap(maps).contiguous().flatten(1)
        whole = self.horizontal.bmm(half.view(frequencies, depth, math.prod(maps.shape[:2])))
        return whole.view(frequencies * products, *maps.shape[:2])

    def back(self, spectrum: Tensor) -> Tensor:
        """The transpose."""
        frequencies, products, depth = self.horizontal.shape
        half = self.horizontal.mT.bmm(spectrum.view(frequencies, products, -1))
        maps = self.vertical.T @ half.view(2 * frequencies, -1)
        return swap(maps.view(len(maps), depth // 2, *spectrum.shape[1:]))


def _periods(g: Geometry) -> Pair:
    """The shortest in which nothing wraps round onto the input, with an even number of rows."""
    rows, columns = (padded - margin for padded, margin in zip(g.padded, g.margin, strict=True))
    return rows + rows % 2, columns


@lru_cache(maxsize=64)
def _transforms(g: Geometry, dtype: torch.dtype) -> tuple[Transform, Transform, Transform]:
    """For the input, the filters and the output."""
    rows, columns = _periods(g)

    def transform(
        size: Pair, start: Pair, sign: int, parts: tuple[Pair, ...], scale: float = 1.0
    ) -> Transform:
        # Half a step off zero, frequencies come in conjugate pairs, so exactly half are needed.
        vertical = _waves((_range(rows // 2) + 0.5) / rows, sign * (_range(size[0]) + start[0]))
        horizontal = _waves(_range(columns) / columns, sign * (_range(size[1]) + start[1]))
        times_complex = torch.view_as_real(torch.stack([horizontal, 1j * horizontal], 1))
        mixed = torch.einsum("fiwo,po->fpiw", times_complex, torch.tensor(parts).double())
        return Transform(
            (scale * torch.view_as_real(vertical).mT.flatten(0, 1)).to(dtype).contiguous(),
            mixed.reshape(3 * columns, -1).to(dtype).expand(rows // 2, -1, -1),
        )

    with torch.inference_mode(False):  # They are kept, and training may use them next.
        return (
            transform(g.size, g.margin, -1, FACTORS),
            transform(g.kernel, (0, 0), 1, FACTORS),
            transform(g.maps, (0, 0), -1, PRODUCT, scale=2 / (rows * columns)),
        )


def _waves(frequencies: Tensor, positions: Tensor) -> Tensor:
    return torch.exp(2j * math.pi * frequencies.outer(positions))


def _range(count: int) -> Tensor:
    return torch.arange(count, dtype=torch.float64, device="cpu")
