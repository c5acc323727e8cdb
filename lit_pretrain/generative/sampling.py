"""New examples from a deep belief network."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor

from lit_pretrain.errors import require
from lit_pretrain.generative import stack
from lit_pretrain.generative.progress import in_progress
from lit_pretrain.layers import RBM, Network
from lit_pretrain.noise import Noise

STEPS = 2000
STATES_AT_ONCE = 2**21


@torch.no_grad()
def sample(
    network: Network,
    count: int = 100,
    steps: int = STEPS,
    layer: str | None = None,
    seed: int = 0,
    means: bool = False,
    raw: bool = True,
    progress: bool = False,
) -> Tensor:
    """Gibbs sampling in the top layer, then a pass down the stack: (count, *input_shape).

    Each example has its own chain.

    Args:
        network: A model that was only pretrained.
        count: How many examples.
        steps: Of each chain.
        layer: The one to sample in. By default, the top one.
        seed: Another gives other examples.
        means: Whether to leave out the last draw's noise, which gives clearer pictures.
        raw: Whether to undo the preprocessing, which gives the data's own scale.
        progress: Whether to show a bar in a terminal.
    """
    require(count >= 1 and steps >= 1, "Sampling takes a count and steps of 1 or more.")
    layers, noise = stack.rbms(network, layer), Noise(seed)
    if raw:
        stack.require_reversible(network)
    top = layers[-1]
    at_once = max(STATES_AT_ONCE // top.hidden_field(stack.zeros(top, 1)).numel(), 1)
    parts = []
    for done in range(0, count, at_once):
        shown = in_progress(range(steps), f"Chains {done + 1:,} on", progress)
        hidden = _equilibrium(top, min(at_once, count - done), shown, noise)
        stack.check_bounded(network, top, top.visible_mean(hidden))
        hidden, bottom = _pass_down(layers, hidden, noise), layers[0]
        parts.append(bottom.visible_mean(hidden) if means else bottom.sample_visible(hidden, noise))
    visible = torch.cat(parts)
    return stack.as_data(network, visible) if raw else visible.reshape(-1, *layers[0].input_shape)


def _equilibrium(layer: RBM, count: int, steps: Iterable[int], noise: Noise) -> Tensor:
    """The hidden states of chains that start from the visible biases alone."""
    visible = layer.visible.sample(stack.zeros(layer, count) + layer.visible_bias, noise)
    for _ in steps:
        visible = layer.sample_visible(layer.sample_hidden(visible, noise), noise)
    return layer.sample_hidden(visible, noise)


def _pass_down(layers: list[RBM], hidden: Tensor, noise: Noise) -> Tensor:
    """From the top layer's hidden state to the bottom one's."""
    for above, below in pairwise(reversed(layers)):
        outputs = stack.as_outputs(below, above.sample_visible(hidden, noise))
        hidden = below.hidden_behind(outputs, noise)
    return hidden
