"""Maps that lie in memory as (height, width, batch, channels), where matrix products want them.

They keep torch's order of axes, so only code that cares for speed needs to know.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def swap(maps: Tensor) -> Tensor:
    """(batch, channels, height, width) ↔ (height, width, batch, channels), without copying."""
    return maps.permute(2, 3, 0, 1)


def lies_by_position(maps: Tensor) -> bool:
    is_eager = not torch.compiler.is_compiling()  # An export has no layout, and any batch size.
    return is_eager and maps.ndim == 4 and not maps.is_contiguous() and swap(maps).is_contiguous()


def each_map(operation: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    """Apply what treats every map alike, such as pooling, without moving them in memory."""
    if not lies_by_position(maps):
        return operation(maps)
    # To torch, the batch is one channels-last image with very many channels.
    result = operation(swap(maps).flatten(2).unsqueeze(0).permute(0, 3, 1, 2))
    return swap(result.permute(0, 2, 3, 1).squeeze(0).unflatten(2, maps.shape[:2]))
