"""The log-likelihood of data under a network's bottom RBM."""

import copy
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_pretrain.errors import DataError, require
from lit_pretrain.generative import annealing, exact
from lit_pretrain.generative.annealing import Estimate, Path
from lit_pretrain.generative.stack import Array, bottom_rbm, checked, zeros
from lit_pretrain.layers import RBM, Network
from lit_pretrain.layers.batches import examples_at_once
from lit_pretrain.layers.rbm.units import SLACK
from lit_pretrain.noise import Noise

CHAINS, TEMPERATURES = 100, 10_000


@dataclass(frozen=True)
class Likelihood:
    """In nats.

    Attributes:
        unnormalised: Each example's log-likelihood, plus log Z.
        binarised: Whether the data had values between 0 and 1, which were drawn as 0 or 1.
        preprocessed: Whether it is that of the preprocessed data, and not of the raw.
        log_partition: log Z, exactly or by AIS.
        reverse: log Z by reverse AIS, unless it is exact.
    """

    unnormalised: Tensor
    binarised: bool
    preprocessed: bool
    log_partition: Estimate
    reverse: Estimate | None

    @property
    def per_example(self) -> Tensor:
        return self.unnormalised - self.log_partition.value

    @property
    def mean(self) -> float:
        """Exact, or AIS's, which tends to be too high."""
        return float(self.per_example.mean())

    @property
    def reverse_mean(self) -> float | None:
        """Reverse AIS's, which tends to be too low."""
        return float(self.unnormalised.mean()) - self.reverse.value if self.reverse else None


@torch.no_grad()
def likelihood(
    network: Network,
    inputs: Array | Iterable[Array],
    chains: int = CHAINS,
    temperatures: int = TEMPERATURES,
    estimate: bool = False,
    seed: int = 0,
    progress: bool = False,
) -> Likelihood:
    """Of raw input under the bottom layer: exact if one side is small, otherwise by AIS.

    A density is in the data's own scale, unless the preprocessing can't be undone.

    Args:
        network: A model that was only pretrained.
        inputs: One batch, or several.
        chains: Of each direction of AIS.
        temperatures: The steps of each chain.
        estimate: Whether to use AIS even where the exact figure is in reach.
        seed: Of the chains. Grey values are drawn alike under every seed.
        progress: Whether to show a bar in a terminal.
    """
    require(chains >= 2 and temperatures >= 1, "AIS takes 2 chains and 1 temperature, or more.")
    if any(weight.is_mps for weight in network.parameters()):  # These sums need double precision.
        network = copy.deepcopy(network).cpu()
    layer = bottom_rbm(network)
    _check_units(next(iter(network.layers)), layer)
    precise, noise = copy.deepcopy(layer).double(), Noise(seed)
    batches = [inputs] if hasattr(inputs, "shape") else inputs
    data = _Survey(precise, _visible(network, layer, batches), chains, noise.fork("starts"))
    stretch = _log_stretch(network, layer)
    of_data = partial(
        Likelihood, data.log_weights + (stretch or 0), data.binarised, stretch is None
    )

    # Gaussians on both sides may have no finite Z, which only the exact way notices.
    must_check = not (layer.visible.binary or layer.hidden.binary)
    known = exact.log_partition(precise) if must_check or not estimate else None
    if known is not None and not estimate:
        return of_data(Estimate(known), None)
    # Starting from the data's means leaves the chains least far to go.
    path = Path(layer, layer.visible.field_for(data.means).to(layer.weight))
    side = exact.Enumeration.of(precise)
    starts = (side.sample(chains, noise.fork("exact")) if side else data.starts).to(layer.weight)
    return of_data(
        annealing.forward(path, chains, temperatures, noise.fork("forward"), progress),
        annealing.reverse(path, starts, bool(side), temperatures, noise.fork("back"), progress),
    )


def _check_units(name: str, layer: RBM) -> None:
    for side, units in ("visible", layer.visible), ("hidden", layer.hidden):
        require(
            units.has_likelihood,
            f"Layer {name} has no likelihood: its {type(units).__name__} {side} units are sampled "
            "by an approximation that no energy describes. Use Bernoulli or Gaussian units.",
        )


class _Survey:
    """All that is needed of the data, from one pass."""

    def __init__(self, layer: RBM, batches: Iterable[Tensor], chains: int, noise: Noise) -> None:
        self.binarised, log_weights, sums = False, [], torch.zeros(())
        kept, keys = zeros(layer, 0), torch.empty(0, dtype=torch.float64)
        for index, batch in enumerate(batches):
            visible = batch.double()
            if layer.visible.binary and ((visible != 0) & (visible != 1)).any():
                self.binarised, visible = True, _drawn(visible)
            log_weights.append(-layer.free_energy(visible).cpu())
            sums = sums + visible.sum(0, keepdim=True)
            # The examples with the least random keys are a fair draw from all batches.
            keys = torch.cat([keys, noise.at(index).uniform(log_weights[-1])])
            chosen = keys.argsort()[:chains]
            keys, kept = keys[chosen], torch.cat([kept, visible])[chosen]
        if not log_weights:
            raise DataError("There are no examples to give a likelihood of.")
        self.log_weights = torch.cat(log_weights)
        self.means = sums / len(self.log_weights)
        self.starts = kept[torch.arange(chains) % len(kept)]


def _drawn(greys: Tensor) -> Tensor:
    """Each example seeds its own draw, so its figure doesn't depend on its place in the data."""
    examples = greys.float().cpu().numpy()
    draws = [np.random.default_rng(zlib.crc32(e.tobytes())).random(e.shape) for e in examples]
    return (torch.from_numpy(np.stack(draws)).to(greys) < greys).to(greys)


def _visible(network: Network, layer: RBM, batches: Iterable[Any]) -> Iterator[Tensor]:
    least, most = layer.visible.support
    size = examples_at_once(math.prod(layer.input_shape))
    for batch in batches:
        for part in checked(network, batch).split(size):
            visible = layer.as_visible(network.preprocess(part))
            inside = visible.clamp(least, most)
            if not ((visible - inside).abs() <= SLACK).all():
                raise DataError(
                    f"The data has values that {type(layer.visible).__name__} units can't take: "
                    f"it spans {visible.min():.4g} to {visible.max():.4g}."
                )
            yield inside


def _log_stretch(network: Network, layer: RBM) -> float | None:
    """What takes a density to the data's own scale, if anything does. A probability has none."""
    stretches = [step.log_stretch() for step in network.preprocessing_steps]
    if stretches and (layer.visible.binary or None in stretches):
        return None
    return sum(stretch or 0.0 for stretch in stretches)
