"""A network's layers as RBMs, and the way back through its preprocessing."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lit_pretrain.errors import DataError, require
from lit_pretrain.layers import RBM, Network
from lit_pretrain.layers.rbm.units import LARGEST_SCALE

Array = Tensor | np.ndarray


def rbms(network: Network, top: str | None = None) -> list[RBM]:
    """From the bottom up to the named layer, or all. Refuses any that is no model of its input."""
    _check_is_model(network)
    require(
        network.head is None,
        "This model was trained on labels, and has dropped what its layers need to model the data. "
        "Give a run that only pretrained, such as fit makes with a Pretrainer.",
    )
    names = list(network.layers)
    require(top in (None, *names), f"No layer is named {top}. The network has {', '.join(names)}.")
    names = names if top is None else names[: names.index(top) + 1]
    for name in names:
        layer = network.layers[name]
        require(isinstance(layer, RBM), f"Layer {name} is no RBM, so it is no model of its input.")
        require(
            isinstance(layer, RBM) and layer.visible_bias.any(),
            f"Layer {name} wasn't trained as an RBM, so it is no model of its input: its visible "
            "biases are all zero, as marginalised denoising leaves them.",
        )
    return [layer for name in names if isinstance(layer := network.layers[name], RBM)]


def bottom_name(network: Network) -> str | None:
    _check_is_model(network)
    return next(iter(network.layers), None)


def bottom_rbm(network: Network) -> RBM:
    return rbms(network, bottom_name(network))[0]


def checked(network: Network, inputs: Array) -> Tensor:
    """A batch of raw input, as a tensor."""
    if not isinstance(inputs, Tensor | np.ndarray):
        raise DataError(
            f"The input must be a tensor or a NumPy array, not {type(inputs).__name__}."
        )
    network.check_input(batch := as_tensor(inputs))
    if not len(batch):
        raise DataError("There are no examples in the input.")
    return batch


def as_tensor(values: Array) -> Tensor:
    """An array is copied, since it may be read-only or run backwards."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def check_bounded(network: Network, layer: RBM, visible: Tensor) -> None:
    """Refuse the end of a Gibbs chain that lies far outside any input that the layer trains on."""
    name = next(name for name, other in network.layers.items() if other is layer)
    scale = visible.flatten(1).square().mean(1).sqrt().max()
    require(
        scale <= LARGEST_SCALE * max(float(layer.visible.sigma), 1.0),
        f"The Gibbs chains of layer {name} grow without bound, which is common where no side is "
        "binary. Train it with Bernoulli hidden units.",
    )


def irreversible_steps(network: Network) -> str:
    """The names of the preprocessing that can't be undone, if there is any."""
    steps = network.preprocessing_steps
    return " and ".join(type(step).__name__ for step in steps if not step.reversible)


def require_reversible(network: Network) -> None:
    require(
        network.input_format.values != "table",
        "A model of a table can't give rows, since their encoding can't be undone.",
    )
    steps = irreversible_steps(network)
    require(not steps, f"The model's {steps} can't be undone, so it can't give data like its own.")


def way_back(network: Network) -> Callable[[Tensor], Tensor]:
    """From the bottom layer's visible states to the data's own shape and scale."""
    shape = next(iter(network.layers.values())).input_shape
    inverses = [step.inverse() for step in reversed(network.preprocessing_steps)]

    def as_raw(visible: Tensor) -> Tensor:
        state = visible.reshape(len(visible), *shape)
        for inverse in inverses:
            state = inverse(state)
        return state

    return as_raw


def as_data(network: Network, visible: Tensor) -> Tensor:
    return in_range(network, way_back(network)(visible))


def in_range(network: Network, raw: Tensor) -> Tensor:
    """With pixels kept within [0, 1]."""
    return (raw.clamp(0, 1) if network.input_format.are_pixels else raw).contiguous()


def as_outputs(layer: RBM, visible_above: Tensor) -> Tensor:
    """A dense layer above has flattened them."""
    return visible_above.reshape(len(visible_above), *layer.output_shape)


def zeros(layer: RBM, count: int) -> Tensor:
    """A batch of visible states."""
    return layer.as_visible(layer.weight.new_zeros(count, *layer.input_shape))


def _check_is_model(network: object) -> None:
    require(isinstance(network, Network), "Give a model, as lit_pretrain.load(run) returns it.")
