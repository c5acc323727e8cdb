"""What a model makes of given examples. Each function takes and returns raw input."""

import torch
from torch import Tensor

from lit_pretrain.errors import DataError, require
from lit_pretrain.generative import stack
from lit_pretrain.generative.stack import Array
from lit_pretrain.layers import Network
from lit_pretrain.layers.part import format_shape
from lit_pretrain.noise import Noise


@torch.no_grad()
def reconstruct(network: Network, inputs: Array, layer: str | None = None) -> Tensor:
    """One noise-free pass up to the named layer, by default the top one, and down again."""
    *lower, top = stack.rbms(network, layer)
    state = network.preprocess(_restorable(network, inputs))
    for rbm in lower:
        state = rbm(state)
    state = top.reconstruct(top.as_visible(state))
    for rbm in reversed(lower):
        state = rbm.visible_mean(rbm.unpool(stack.as_outputs(rbm, state)))
    return stack.as_data(network, state)


def denoise(network: Network, noisy: Array) -> Tensor:
    """The bottom layer's reconstruction. A deeper pass, or a second, loses more than it mends."""
    return reconstruct(network, noisy, stack.bottom_name(network))


@torch.no_grad()
def fill_in(
    network: Network, inputs: Array, missing: Array, steps: int = 200, seed: int = 0
) -> Tensor:
    """The input, with each missing value replaced by its mean under the bottom layer.

    Args:
        network: A model that was only pretrained.
        inputs: What they hold in the missing places has no effect, and may be NaN.
        missing: Booleans, which broadcast to the inputs.
        steps: Of a Gibbs chain that holds the known values fixed. Its second half is averaged.
        seed: Of the chain.
    """
    require(steps >= 1, f"Filling in takes 1 step or more, not {steps}.")
    layer, noise = stack.bottom_rbm(network), Noise(seed)
    inputs, missing = stack.as_tensor(inputs), stack.as_tensor(missing)
    sizes = zip(missing.shape[::-1], inputs.shape[::-1], strict=False)
    fits = missing.ndim <= inputs.ndim and all(size in (1, wanted) for size, wanted in sizes)
    if missing.dtype != torch.bool or not fits:
        raise DataError(
            f"missing must be booleans that broadcast to {format_shape(inputs.shape)}, not "
            f"{format_shape(missing.shape)} of {missing.dtype}."
        )
    known = _restorable(network, inputs.masked_fill(missing.to(inputs.device), 0))
    known, missing = known.to(layer.weight), missing.to(layer.weight.device)
    as_raw = stack.way_back(network)

    def with_known(visible: Tensor) -> Tensor:
        return layer.as_visible(network.preprocess(as_raw(visible).where(missing, known)))

    visible = layer.visible.mean(stack.zeros(layer, len(inputs)) + layer.visible_bias)
    total = torch.zeros_like(visible)
    for step in range(steps):
        field = layer.visible_field(layer.sample_hidden(with_known(visible), noise))
        visible = layer.visible.sample(field, noise)
        if step >= steps // 2:
            total += layer.visible.mean(field)
    means = total / (steps - steps // 2)
    stack.check_bounded(network, layer, means)
    return stack.in_range(network, as_raw(means)).where(missing, known)


def _restorable(network: Network, inputs: Array) -> Tensor:
    stack.require_reversible(network)
    if not (batch := stack.checked(network, inputs)).isfinite().all():
        raise DataError("The input holds NaN or infinite values. Mark them as missing, in fill_in.")
    return batch
