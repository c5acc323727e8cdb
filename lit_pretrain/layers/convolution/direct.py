import math

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from lit_pretrain.layers.convolution.form import Form, Pair


class Direct(Form):
    """torch's own convolution, channels last, which is its fastest layout."""

    def cost(self, batch: int) -> int:
        """The multiplications of one pass."""
        g = self.geometry
        return batch * math.prod((*g.maps, *g.kernel, g.channels, g.filters))

    def up(self, inputs: Tensor, weight: Tensor) -> Tensor:
        g = self.geometry
        return F.conv2d(self._pad(inputs), _channels_last(weight), None, g.stride, self._margin)

    def down(self, outputs: Tensor, weight: Tensor) -> Tensor:
        g = self.geometry
        unreached = [(n - k) % s for n, k, s in zip(g.padded, g.kernel, g.stride, strict=True)]
        padded = F.conv_transpose2d(
            outputs, _channels_last(weight), None, g.stride, self._margin, unreached
        )
        start = g.margin[1] - self._margin[1]
        return padded[..., : g.size[0], start : start + g.size[1]]

    def correlate(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        g = self.geometry
        padded = _channels_last(self._pad(inputs).to(outputs.dtype))
        shape = g.filters, g.channels, *g.kernel
        product: Tensor = conv2d_weight(padded, shape, outputs, g.stride, self._margin)
        return product

    @property
    def _margin(self) -> Pair:
        """What torch adds. In bfloat16, oneDNN's gradient reads stray memory past a narrow map."""
        g = self.geometry
        return g.margin if g.size[1] >= g.stride[1] else (g.margin[0], 0)

    def _pad(self, inputs: Tensor) -> Tensor:
        """torch pads both sides alike, so an odd row or column of zeros is added here."""
        g = self.geometry
        (rows, columns), own = (zeros % 2 for zeros in g.zeros), g.margin[1] - self._margin[1]
        sides = own, own + columns, 0, rows
        return F.pad(inputs, sides) if any(sides) else inputs


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.to(memory_format=torch.channels_last)
