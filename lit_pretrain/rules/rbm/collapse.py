"""Whether a layer that was to learn its data's likelihood has ended worse than independent units.

The likelihood itself is out of reach, but mean-field inference bounds it from above in a few
passes. A layer that fails by that bound has surely failed.
"""

import copy
import math

import torch
from torch import Tensor

from lit_pretrain.layers import RBM, Gaussian
from lit_pretrain.noise import Noise
from lit_pretrain.rules.rule import Training

STARTS, SWEEPS = 64, 25
# A constant rate leaves a sound layer jittering by up to about this many nats for each unit.
JITTER = 0.02
# Early on, weights overshoot while they learn the means, and lag behind biases that learn alone.
# So the control gets one step in ten, and a training of few steps isn't judged.
HANDICAP, FEWEST_STEPS = 10, 200
MOST_CONTROL_STEPS = 2000


@torch.no_grad()
def shortfall(layer: RBM, inputs: Tensor, training: Training) -> str | None:
    """The symptom, if visible biases alone do clearly better with less of the same training."""
    units, visible = layer.visible, layer.as_visible(inputs)
    is_bounded = units.binary or isinstance(units, Gaussian)
    if not (is_bounded and units.has_likelihood and layer.hidden.has_likelihood):
        return None
    if training.steps < FEWEST_STEPS:
        return None
    if units.binary:
        visible = units.sample_around(visible.contiguous(), Noise(0))
    at_most = -layer.free_energy(visible) - least_log_partition(layer, visible[:STARTS])
    means = layer.average(visible).view_as(layer.visible_bias)
    # The control's biases are fitted to these very examples, which flatters it.
    margin = visible[0].numel() * (JITTER + 1 / len(visible))

    def independent(bias: Tensor) -> Tensor:
        return layer.over_units(units.log_probability(visible, bias))

    def beats_the_layer(control: Tensor) -> bool:
        gaps = control - at_most
        return len(gaps) > 1 and bool(gaps.mean() > margin + 3 * gaps.std() / math.sqrt(len(gaps)))

    if not beats_the_layer(independent(units.field_for(means))):
        return None
    # A short training hasn't even learned the means, and that is no fault.
    control = independent(_trained_alone(layer, means, training))
    if not beats_the_layer(control):
        return None
    return (
        f"its log-likelihood is at most {at_most.mean():.1f} nats, where a model without hidden "
        f"units reaches {control.mean():.1f}"
    )


def least_log_partition(layer: RBM, starts: Tensor) -> Tensor:
    """A lower bound on log Z: the best that mean-field sweeps find from these visible states."""
    flat = [torch.full_like(starts[:1], value) for value in (0, 1)]  # Where false modes often lie.
    means = torch.cat([starts, *flat])
    for _ in range(SWEEPS):
        field = layer.visible_field(layer.hidden_mean(means))
        means = layer.visible.mean(field)
    spread = -layer.over_units(layer.visible.log_probability(means, field))
    return (spread - layer.free_energy(means)).max()


def _trained_alone(layer: RBM, means: Tensor, training: Training) -> Tensor:
    alone, steps = copy.deepcopy(layer), min(training.steps // HANDICAP, MOST_CONTROL_STEPS)
    alone.zero_grad()
    bias, optimizer = alone.visible_bias.zero_(), training.make_optimizer(alone)
    for step in range(steps):
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * training.rate_factor(step, steps)
        bias.grad = ((alone.visible.mean(bias) - means) / alone.visible.sigma**2).to(bias.dtype)
        optimizer.step()
    return bias
