"""Faults of data and of training, put in words. Each check returns None if all is well."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lit_pretrain.errors import DataError
from lit_pretrain.layers import RBM, Network, Units

LARGEST_WEIGHT = 1e6
# A reconstruction error this many times the input's mean square is worse than any blind guess.
WORST_RECONSTRUCTION = 1e3
# σ is the noise that the hidden units leave unexplained, so it has no cause to outgrow the data.
WIDEST_SIGMA = 2.0


def check_input(name: str, units: Units | None, batches: Iterable[Tensor]) -> None:
    """Refuse input that isn't finite, or that the layer's visible units can't model."""
    low, high, squares, count = math.inf, -math.inf, 0.0, 0
    for batch in batches:
        least, most = (float(bound) for bound in batch.aminmax())
        if not math.isfinite(least + most):
            raise DataError("The data holds NaN or infinite values. Remove or fill them first.")
        low, high = min(low, least), max(high, most)
        squares, count = squares + float(batch.norm()) ** 2, count + batch.numel()
    if units and (expected := units.complaint(low, high, math.sqrt(squares / count))):
        raise DataError(
            f"Layer {name}'s input spans {low:.4g} to {high:.4g}, but its "
            f"{type(units).__name__} units expect {expected}."
        )


@torch.no_grad()
def explosion(part: nn.Module) -> str | None:
    largest = float(torch.stack([p.abs().max() for p in part.parameters()]).max())
    if not math.isfinite(largest):
        return "its weights are no longer finite"
    return f"its weights have grown to {largest:.2g}" if largest > LARGEST_WEIGHT else None


@torch.no_grad()
def reconstruction_error(layer: RBM, inputs: Tensor) -> Tensor:
    visible = layer.as_visible(inputs)
    return (layer.reconstruct(visible) - visible).square().mean()


def runaway_reconstruction(layer: RBM, inputs: Tensor) -> str | None:
    error = float(reconstruction_error(layer, inputs))
    if error <= WORST_RECONSTRUCTION * (1 + float(inputs.square().mean())):
        return None
    return f"its reconstruction error has grown to {error:.2g}"


@torch.no_grad()
def runaway_sigma(layer: RBM, inputs: Tensor, lowest: float, corruption: float) -> str | None:
    """A σ that is still on its way down from a wide start has only had a short training."""
    sigma, scale = float(layer.visible.sigma), math.sqrt(float(inputs.square().mean()))
    if sigma <= WIDEST_SIGMA * max(lowest, math.hypot(scale, corruption)):
        return None
    return f"its sigma has grown from {lowest:.2g} to {sigma:.2g}, on input of scale {scale:.2g}"


@torch.no_grad()
def is_dead(layer: RBM, inputs: Tensor) -> bool:
    """Whether every unit is off or saturated, and the same for every input."""
    outputs = layer(inputs)
    varies = (outputs - outputs[0]).abs().max() > 2e-4
    return len(inputs) > 1 and bool(layer.hidden.stuck(outputs).all() & ~varies)


@torch.no_grad()
def first_dead_layer(network: Network, inputs: Tensor) -> str | None:
    state = network.preprocess(inputs)
    for name, layer in network.layers.items():
        if is_dead(layer, state):
            return name
        state = layer(state)
    return None


def death_notice(name: str, rate: str) -> str:
    return (
        f"Layer {name} is dead: its units are all off or saturated, so it gives one output for "
        f"every input. Lower {rate}, and check the scale of its input and its starting weights."
    )
