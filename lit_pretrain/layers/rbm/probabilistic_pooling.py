"""Hidden units that compete within a pooling window."""

import copy
import math
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.layers.convolution.form import Pair
from lit_pretrain.layers.convolution.layout import swap
from lit_pretrain.layers.rbm.units import Bernoulli
from lit_pretrain.noise import Noise


class ProbabilisticMaxPooling(Bernoulli):
    """Binary hidden units of which at most one in a pooling window is on (Lee et al., 2009).

    The window is the layer's `pool`, and the layer's output is the probability that a window has a
    unit on. Rows and columns that are left over form smaller windows, which aren't passed on.
    """

    binary = has_likelihood = True
    window: Pair = 1, 1

    def over(self, window: Pair) -> Self:
        """The same units, for a layer with this window."""
        units = copy.copy(self)
        units.window = window
        return units

    def mean(self, field: Tensor) -> Tensor:
        rivals = self._by_window(field, -math.inf)
        return self._as_maps((rivals - super().log_partition(rivals.logsumexp(0))).exp(), field)

    def sample_around(self, mean: Tensor, noise: Noise) -> Tensor:
        chances = self._by_window(mean, 0.0)
        left, states = noise.uniform(chances[0]), []
        for chance in chances:  # One draw for each window falls within one unit's share, or none.
            states.append((left >= 0) & (left < chance))
            left = left - chance
        return self._as_maps(torch.stack(states).to(left.dtype), mean)

    def log_partition(self, field: Tensor) -> Tensor:
        """One value for each window."""
        return super().log_partition(self._window_field(field))

    def allows(self, state: Tensor) -> Tensor:
        return self._by_window(state, 0.0).sum(0).amax((0, 1, 3)) <= 1

    def pooled(self, field: Tensor) -> Tensor:
        """The probability that a whole window has a unit on."""
        rows, columns = (n - n % k for n, k in zip(field.shape[2:], self.window, strict=True))
        return self._window_field(field[..., :rows, :columns]).sigmoid()

    def _window_field(self, field: Tensor) -> Tensor:
        return swap(self._by_window(field, -math.inf).logsumexp(0))

    def _by_window(self, maps: Tensor, filling: float) -> Tensor:
        """(place in the window, window rows, window columns, batch, channels)."""
        height, width = self.window
        rows, columns = -maps.shape[2] % height, -maps.shape[3] % width
        whole = F.pad(maps, (0, columns, 0, rows), value=filling) if rows or columns else maps
        cells: Tensor = swap(whole).unflatten(1, (-1, width)).unflatten(0, (-1, height))
        return cells.permute(1, 3, 0, 2, 4, 5).flatten(0, 1)

    def _as_maps(self, by_window: Tensor, like: Tensor) -> Tensor:
        cells = by_window.unflatten(0, self.window).permute(2, 0, 3, 1, 4, 5)
        return swap(cells.flatten(2, 3).flatten(0, 1))[..., : like.shape[2], : like.shape[3]]
