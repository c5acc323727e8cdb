"""Faults of data and of training, put in words. Each check returns None if all is well."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lit_pretrain.errors import DataError
from lit_pretrain.layers import Layer, Network
from lit_pretrain.layers.layer import InputCheck

LARGEST_WEIGHT = 1e6


def check_input(name: str, check: InputCheck | None, batches: Iterable[Tensor]) -> None:
    """Refuse input that isn't finite, or that fails the layer's own check."""
    low, high, squares, count = math.inf, -math.inf, 0.0, 0
    for batch in batches:
        least, most = (float(bound) for bound in batch.aminmax())
        if not math.isfinite(least + most):
            raise DataError("The data holds NaN or infinite values. Remove or fill them first.")
        low, high = min(low, least), max(high, most)
        squares, count = squares + float(batch.norm()) ** 2, count + batch.numel()
    if check and (complaint := check(low, high, math.sqrt(squares / count))):
        raise DataError(f"Layer {name}'s input spans {low:.4g} to {high:.4g}, but {complaint}.")


@torch.no_grad()
def explosion(part: nn.Module) -> str | None:
    sizes = [parameter.abs().max() for parameter in part.parameters()]
    largest = float(torch.stack(sizes).max()) if sizes else 0.0
    if not math.isfinite(largest):
        return "its weights are no longer finite"
    return f"its weights have grown to {largest:.2g}" if largest > LARGEST_WEIGHT else None


def is_dead(layer: Layer, inputs: Tensor) -> bool:
    return len(inputs) > 1 and layer.is_dead(layer(inputs))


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
