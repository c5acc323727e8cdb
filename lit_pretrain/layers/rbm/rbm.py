"""The mathematics of a restricted Boltzmann machine, whatever its connectivity."""

import math
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lit_pretrain.errors import require
from lit_pretrain.layers.batch_norm import BatchNorm
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.layer import Gradients, InputCheck, Layer, Promise
from lit_pretrain.layers.part import Shape
from lit_pretrain.layers.rbm import contract
from lit_pretrain.layers.rbm.probabilistic_pooling import ProbabilisticMaxPooling
from lit_pretrain.layers.rbm.units import Bernoulli, Gaussian, Units
from lit_pretrain.noise import Noise

Phase = tuple[Tensor, Tensor]
"""A visible state with its hidden mean."""


class RBM(Layer):
    """One layer: an RBM while it is pretrained, and a feed-forward layer afterwards.

    A subclass supplies the connectivity: `build`, `up`, `down`, `correlate` and `total`. The
    energies are those of Haavisto (2016), equations 12 and 20.

    Args:
        visible: The kind of input unit. Bernoulli by default.
        hidden: The kind of output unit. Bernoulli by default.

    Attributes:
        positions: The number of places at which each weight is used.
        unit_dims: The number of axes that one example's visible or hidden state has.
        folded: Whether the layer has become feed-forward only.
        norm: Its batch normalisation, if fine-tuning has added one.
    """

    weight: nn.Parameter
    hidden_bias: nn.Parameter
    visible_bias: nn.Parameter
    fan_in: int
    positions = 1
    unit_dims = 1

    def __init__(self, visible: Units | None = None, hidden: Units | None = None) -> None:
        super().__init__()
        self.visible = visible or Bernoulli()
        self.hidden = hidden or Bernoulli()
        self.folded = False
        self.norm: BatchNorm | None = None
        require(
            isinstance(self.hidden.sigma, float | int) and self.hidden.sigma == 1,
            "Gaussian hidden units have a fixed sigma of 1: the weights set their scale.",
        )
        require(
            not isinstance(self.visible, ProbabilisticMaxPooling),
            "ProbabilisticMaxPooling is for hidden units. The layer above takes Bernoulli ones.",
        )
        require(
            self.unit_dims == 3 or not isinstance(self.hidden, ProbabilisticMaxPooling),
            "ProbabilisticMaxPooling needs a convolutional layer, whose maps it pools.",
        )

    @abstractmethod
    def build(self, input_shape: Shape) -> None:
        """Set the shapes, and create the parameters with `allocate`."""

    @abstractmethod
    def up(self, visible: Tensor, bias: Tensor | None) -> Tensor:
        """Wv + bias."""

    @abstractmethod
    def down(self, hidden: Tensor, bias: Tensor | None) -> Tensor:
        """Wᵀh + bias."""

    @abstractmethod
    def correlate(self, visible: Tensor, hidden: Tensor, onto: Tensor | None = None) -> Tensor:
        """The derivative of hᵀWv by W, summed over the batch, and added in place `onto` a sum."""

    @abstractmethod
    def total(self, state: Tensor) -> Tensor:
        """The sum over all that shares a bias: the batch, and any positions."""

    def as_visible(self, inputs: Tensor) -> Tensor:
        """A batch of `input_shape`, laid out as this layer's visible state."""
        return inputs

    def pool(self, hidden: Tensor) -> Tensor:
        return hidden

    def unpool(self, outputs: Tensor) -> Tensor:
        """A hidden mean that `pool` would turn into these outputs."""
        return outputs

    def sample_outputs(self, means: Tensor, noise: Noise) -> Tensor:
        """Random outputs, given the noise-free ones."""
        return self.hidden.sample_around(means, noise)

    def hidden_behind(self, outputs: Tensor, noise: Noise) -> Tensor:
        """A hidden state, given sampled outputs."""
        return self.unpool(outputs)

    def allocate(self, weight: Shape, visible_bias: Shape, hidden_bias: Shape) -> None:
        self.weight = nn.Parameter(torch.zeros(weight))
        self.visible_bias = nn.Parameter(torch.zeros(visible_bias))
        self.hidden_bias = nn.Parameter(torch.zeros(hidden_bias))
        self.fan_in = self.weight[0].numel()

    def forward(self, inputs: Tensor) -> Tensor:
        """The noise-free activation, pooled: (batch, *input_shape) → (batch, *output_shape)."""
        visible = self.as_visible(inputs)
        if self.norm is None:
            return self.pool(self.hidden_mean(visible))
        return self.pool(self.activate(self.weighted_sums(visible)))

    def gains(self) -> tuple[float | Tensor, float | Tensor]:
        """What the hidden field multiplies its weighted sum and its bias by."""
        if self.folded:
            return 1.0, 1.0
        sigma = self.visible.sigma
        return sigma**-self.visible.weight_power, sigma**-self.visible.bias_power

    def weighted_sums(self, visible: Tensor) -> Tensor:
        """The hidden field without its bias."""
        gain = self.gains()[0]
        return self.up(visible if _is_one(gain) else gain * visible, None)

    def activate(self, sums: Tensor) -> Tensor:
        """The noise-free activation, from `weighted_sums`."""
        return self.hidden.mean(self.biased(sums))

    def biased(self, sums: Tensor) -> Tensor:
        """The hidden field, from `weighted_sums`."""
        if self.norm is not None:
            field: Tensor = self.norm(sums, self.hidden_bias)
            return field
        bias = self.gains()[1] * self.hidden_bias
        return sums + bias.view(-1, *[1] * (self.unit_dims - 1)).to(sums.dtype)

    def hidden_field(self, visible: Tensor) -> Tensor:
        weight_gain, bias_gain = self.gains()
        if _is_one(weight_gain) and _is_one(bias_gain):
            return self.up(visible, self.hidden_bias)
        return self.up(weight_gain * visible, bias_gain * self.hidden_bias)

    def visible_field(self, hidden: Tensor) -> Tensor:
        gain = self.visible.sigma ** (2 - self.visible.weight_power)
        if _is_one(gain) or self.visible.weight_power == 2:
            return self.down(hidden, self.visible_bias)
        return gain * self.down(hidden, None) + self.visible_bias

    def hidden_mean(self, visible: Tensor) -> Tensor:
        return self.hidden.mean(self.hidden_field(visible))

    def visible_mean(self, hidden: Tensor) -> Tensor:
        return self.visible.mean(self.visible_field(hidden))

    def sample_hidden(self, visible: Tensor, noise: Noise) -> Tensor:
        return self.hidden.sample(self.hidden_field(visible), noise)

    def sample_visible(self, hidden: Tensor, noise: Noise) -> Tensor:
        return self.visible.sample(self.visible_field(hidden), noise)

    def reconstruct(self, visible: Tensor) -> Tensor:
        """One noise-free pass up and down again."""
        return self.visible_mean(self.hidden_mean(visible))

    def free_energy(self, visible: Tensor) -> Tensor:
        """F(v), where p(v) ∝ exp(−F(v)): (batch, *visible) → (batch,)."""
        own = self.over_units(self.visible.energy(visible, self.visible_bias))
        return own - self.over_units(self.hidden.log_partition(self.hidden_field(visible)))

    def over_units(self, values: Tensor) -> Tensor:
        """Each example's sum."""
        return values.sum(tuple(range(-self.unit_dims, 0)))

    def average(self, state: Tensor) -> Tensor:
        """The mean over all that shares a bias."""
        total = self.total(state)
        return total * (total.numel() / state.numel())

    def score(self, visible: Tensor, hidden: Tensor) -> Tensor:
        """ψ(v) = −∂F/∂v for Gaussian visible units, given their hidden mean."""
        return (self.visible_mean(hidden) - visible) / self.visible.sigma**2

    def contrast(self, data: Phase, model: Phase) -> Gradients:
        """The gradient of F(data) − F(model), averaged over each one's examples and positions."""
        (v0, h0), (v1, h1) = data, model
        units, bias = self.visible, self.visible_bias
        weight_gain, bias_gain = self.gains()
        examples, chains = (state.shape[-1 - self.unit_dims] for state in (v0, v1))
        share, ratio = 1 / (chains * self.positions), chains / examples
        weight = self.correlation_gap(data, model, ratio, share * weight_gain)
        hidden_gap = self.total(h1).sub_(self.total(h0), alpha=ratio).mul_(share * bias_gain)
        visible_gap = self.total(v1).sub_(self.total(v0), alpha=ratio).mul_(share / units.sigma**2)
        gradients = {
            "weight": weight,
            "hidden_bias": hidden_gap.view_as(self.hidden_bias),
            "visible_bias": visible_gap.view_as(bias),
        }
        if isinstance(units, Gaussian) and units.log_sigma is not None:
            # Each term of the energy is a power of σ, and linear in the parameter that it scales.
            gradients["visible.log_sigma"] = -(
                2 * share * (ratio * units.energy(v0, bias).sum() - units.energy(v1, bias).sum())
                + units.weight_power * (self.weight * weight).sum()
                + units.bias_power * (self.hidden_bias * gradients["hidden_bias"]).sum()
            )
        return gradients

    def correlation_gap(
        self, data: Phase, model: Phase, ratio: float, scale: float | Tensor
    ) -> Tensor:
        """scale × (the model's correlation − ratio × the data's)."""
        (v0, h0), (v1, h1) = data, model
        # Scaling the hidden states spares two passes over a matrix the size of the weights.
        return self.correlate(v0, h0 * (-ratio * scale), onto=self.correlate(v1, h1 * scale))

    @torch.no_grad()
    def reset(self, init: Init, noise: Noise) -> None:
        """Forget everything learned."""
        self.weight.copy_(init.draw(self.weight, self.fan_in, noise))
        self.hidden_bias.zero_()
        if self.norm is not None:
            self.norm.load_state_dict(BatchNorm(self.hidden_bias).state_dict())
            self._keep_directions()
        if not self.folded:
            self.visible_bias.zero_()
            self.visible.load_state_dict(self.visible.fresh().state_dict())

    @torch.no_grad()
    def match_means(self, batches: Iterable[Tensor]) -> None:
        """Set a fresh visible bias so that the weights needn't learn these inputs' means."""
        if not self.visible_bias.any():
            means = [(len(batch), self.average(self.as_visible(batch))) for batch in batches]
            total = torch.stack([count * mean for count, mean in means]).sum(0)
            field = self.visible.field_for(total / sum(count for count, _ in means))
            self.visible_bias.copy_(field.view_as(self.visible_bias))

    @torch.no_grad()
    def fold(self) -> None:
        """Become a plain feed-forward layer with the same output, without σ or a visible bias."""
        if not self.folded:
            weight_gain, bias_gain = self.gains()
            self.weight.mul_(weight_gain)
            self.hidden_bias.mul_(bias_gain)
            del self.visible, self.visible_bias
            self.folded = True

    @torch.no_grad()
    def add_batch_norm(self) -> None:
        """Normalise the weighted sums. The hidden bias starts again from zero."""
        if self.norm is None:
            self.fold()
            self._keep_directions()
            self.norm = BatchNorm(self.hidden_bias.zero_())

    def weight_lengths(self) -> Tensor:
        """The Euclidean norm of each filter or unit, shaped to divide the weight."""
        unit = tuple(range(-self.unit_dims, 0))
        lengths: Tensor = torch.linalg.vector_norm(self.weight, dim=unit, keepdim=True)
        return lengths

    # What `Layer` asks for.

    def make_feed_forward(self) -> None:
        self.fold()

    @property
    def has_added_batch_norm(self) -> bool:
        return self.norm is not None

    def share_batch_statistics(self, across_ranks: bool) -> None:
        if self.norm is not None:
            self.norm.across_ranks = across_ranks

    def decayed_weights(self) -> list[nn.Parameter]:
        return [self.weight]

    @torch.no_grad()
    def limit_norm(self, limit: float) -> None:
        if self.weight.requires_grad:
            self.weight.mul_((limit / self.weight_lengths()).clamp_(max=1))

    def copy_weights(self, old: Layer, but: Collection[str] = ()) -> None:
        assert isinstance(old, RBM)
        if old.folded:
            self.fold()
        if old.norm:
            self.add_batch_norm()
        super().copy_weights(old, but)

    def architecture(self) -> dict[str, Any]:
        settings = super().architecture() | {"hidden": type(self.hidden).__name__}
        return {name: value for name, value in settings.items() if name != "visible"}

    def check_follows(self, below: Layer) -> None:
        if isinstance(below, RBM):
            gives, takes = below.hidden, self.visible
            require(
                takes.support[0] <= gives.support[0] and gives.support[1] <= takes.support[1],
                f"its {type(takes).__name__} visible units can't model the output of the "
                f"{type(gives).__name__} hidden units below. Use the same kind for both.",
            )

    def check_continues(self, pattern: Layer) -> None:
        require(
            isinstance(pattern, RBM) and self.visible.describe() == pattern.visible.describe(),
            "the pretrained run has other visible units than the config's.",
        )

    def input_check(self) -> InputCheck | None:
        if self.folded:
            return None
        units = self.visible  # The check may be used once the layer has dropped them.

        def complaint(low: float, high: float, scale: float) -> str | None:
            expected = units.complaint(low, high, scale)
            return expected and f"its {type(units).__name__} units expect {expected}"

        return complaint

    def is_dead(self, outputs: Tensor) -> bool:
        """Whether every unit is off or saturated, and the same for every input."""
        varies = (outputs - outputs[0]).abs().max() > 2e-4
        return bool(self.hidden.stuck(outputs).all() & ~varies)

    @torch.no_grad()
    def reconstruction_error(self, inputs: Tensor) -> Tensor:
        visible = self.as_visible(inputs)
        return (self.reconstruct(visible) - visible).square().mean()

    def measures(self, inputs: Tensor) -> dict[str, Tensor]:
        return {} if self.folded else {"reconstruction_error": self.reconstruction_error(inputs)}

    def filter_images(self) -> Tensor | None:
        if len(self.input_shape) != 3:
            return None
        return self.weight.view(-1, *self.input_shape) if self.weight.ndim == 2 else self.weight

    def promises(self, inputs: Tensor) -> Iterator[Promise]:
        return contract.promises(self, inputs)

    def _keep_directions(self) -> None:
        """Under batch normalisation a length only sets the pace of learning, so all get He's."""
        self.weight.mul_(math.sqrt(2) / self.weight_lengths().clamp(min=1e-12))


def _is_one(gain: float | Tensor) -> bool:
    return not isinstance(gain, Tensor) and gain == 1
