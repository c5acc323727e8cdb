"""Three ways to compute one convolution, and the choice among them."""

import torch
from torch import Tensor

from lit_pretrain.layers.convolution.direct import Direct
from lit_pretrain.layers.convolution.form import Form, Geometry
from lit_pretrain.layers.convolution.spectral import Spectral
from lit_pretrain.layers.convolution.strips import Strips

__all__ = ["Direct", "Form", "Geometry", "Spectral", "Strips", "form_for"]

# oneDNN fills its vectors with channels. With so few, its transposed pass is many times slower.
FEW_CHANNELS = 4
# With fewer, a product of strips is too thin to pay.
ENOUGH_FILTERS = 8
# Its large kernels run about this many times as fast as the spectral form's small products.
DIRECT_ADVANTAGE = 2.5


def form_for(geometry: Geometry, batch: Tensor, transposed: bool = False) -> Form:
    """From the shapes, the type and the device, and never from a timing, so that runs repeat."""
    if (
        batch.device.type != "cpu"  # cuDNN has these forms, and chooses among them itself.
        or batch.dtype not in (torch.float32, torch.float64)
        or torch.is_autocast_enabled("cpu")
        or torch.compiler.is_compiling()  # An export holds plain operators.
    ):
        return Direct(geometry)
    if geometry.channels <= FEW_CHANNELS:
        pays = transposed or (geometry.channels == 1 and geometry.filters >= ENOUGH_FILTERS)
        return Strips(geometry) if pays else Direct(geometry)
    direct, spectral, count = Direct(geometry), Spectral(geometry), len(batch)
    pays = geometry.stride == (1, 1) and DIRECT_ADVANTAGE * spectral.cost(count) < direct.cost(
        count
    )
    return spectral if pays else direct
