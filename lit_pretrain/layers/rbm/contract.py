"""What `check_contract` asks of an RBM, beyond what it asks of any layer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from lit_pretrain.layers.layer import Promise
from lit_pretrain.noise import Noise

if TYPE_CHECKING:
    from lit_pretrain.layers.rbm.rbm import RBM


def promises(layer: "RBM", inputs: Tensor) -> Iterator[Promise]:
    state = layer.as_visible(inputs)
    energy, reconstruction = layer.free_energy(state), layer.reconstruct(state)
    yield (
        energy.shape == (len(inputs),) and energy.isfinite().all(),
        "Each example needs a finite free energy.",
    )
    yield (
        reconstruction.shape == state.shape and reconstruction.isfinite().all(),
        "A reconstruction must be finite, and shaped as its input.",
    )
    hidden = Noise(2).uniform(layer.up(state, None))
    product = (layer.up(state, None) * hidden).sum()
    for other, promise in (
        (layer.down(hidden, None) * state, "`down` must be the transpose of `up`."),
        (
            layer.correlate(state, hidden) * layer.weight,
            "`correlate` must be the derivative of hᵀWv by W.",
        ),
    ):
        yield torch.allclose(other.sum(), product, rtol=1e-3, atol=1e-4), promise
