import math

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from lit_pretrain.layers.convolution.form import Form


class Direct(Form):
    """torch's own convolution, channels last, which is its fastest layout."""

    def cost(self, batch: int) -> int:
        """The multiplications of one pass."""
        g = self.geometry
        return batch * math.prod((*g.maps, *g.kernel, g.channels, g.filters))

    def up(self, inputs: Tensor, weight: Tensor) -> Tensor:
        g = self.geometry
        return F.conv2d(self._pad(inputs), _channels_last(weight), None, g.stride, g.margin)

    def down(self, outputs: Tensor, weight: Tensor) -> Tensor:
        g = self.geometry
        unreached = [(n - k) % s for n, k, s in zip(g.padded, g.kernel, g.stride, strict=True)]
        padded = F.conv_transpose2d(
            outputs, _channels_last(weight), None, g.stride, g.margin, unreached
        )
        return padded[..., : g.size[0], : g.size[1]]

    def correlate(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        g = self.geometry
        padded = _channels_last(self._pad(inputs).to(outputs.dtype))
        shape = g.filters, g.channels, *g.kernel
        product: Tensor = conv2d_weight(padded, shape, outputs, g.stride, g.margin)
        return product

    def _pad(self, inputs: Tensor) -> Tensor:
        """torch pads both sides alike, so an odd row or column of zeros is added here."""
        rows, columns = (zeros % 2 for zeros in self.geometry.zeros)
        return F.pad(inputs, (0, columns, 0, rows)) if rows or columns else inputs


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.to(memory_format=torch.channels_last)
