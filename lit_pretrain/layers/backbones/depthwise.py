"""A depthwise convolution whose gradients are forward convolutions, which oneDNN does fast."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.layers.precision import product_type


def depthwise(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """With one square kernel of an odd side for each channel. The maps keep their size."""
    # Autocast doesn't reach a backward pass, so its casts are made here.
    dtype = product_type(maps)
    cast = (own if own is None else own.to(dtype) for own in (maps, weight, bias))
    outputs: Tensor = _Depthwise.apply(*cast)
    return outputs


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(maps, weight)
        return F.conv2d(maps, weight, bias, padding=weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, above: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        maps, weight = ctx.saved_tensors
        reach, groups = weight.shape[-1] // 2, len(weight)
        above = above.contiguous(memory_format=torch.channels_last)
        of_maps = F.conv2d(above, weight.flip(2, 3), padding=reach, groups=groups)
        # The batch is the depth of one volume, and the gradient above is a kernel of that depth.
        kernels = _volume(above).transpose(0, 1)
        of_weight = F.conv3d(_volume(maps), kernels, padding=(0, reach, reach), groups=groups)[0]
        return of_maps, of_weight, above.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None


def _volume(maps: Tensor) -> Tensor:
    """(1, channels, batch, height, width), with strides that torch knows as channels last."""
    return maps.movedim(1, -1)[None].movedim(-1, 1)
