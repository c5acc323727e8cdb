"""All randomness: a function of the seed and the place in training, never of global state."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Generator, Tensor

LARGE_DRAW = 2**15
# The batch sizes for `_uniform_batch`. Fewer examples gain nothing, and more would be too alike.
SHARING_BITS = range(16, 129)


def derive_seed(*parts: object) -> int:
    """A seed that depends on every part, and is the same in every process."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=7).digest()
    return int.from_bytes(digest, "big")


class Noise:
    """Seeded random tensors on the device, and of the type, of the tensors that they go with.

    With several seeds, the leading axis of each draw is the replica axis, and every replica gets
    what it would have drawn alone.

    Args:
        seeds: One seed, or one for each replica.
    """

    def __init__(self, seeds: int | Sequence[int]) -> None:
        self.seeds = [seeds] if isinstance(seeds, int) else list(seeds)
        self._generators: list[Generator] = []
        self._step = 0
        self._seeded = False

    def fork(self, *purpose: object) -> "Noise":
        """An independent stream, named for what it is used for."""
        return Noise([derive_seed(seed, *purpose) for seed in self.seeds])

    def at(self, step: int) -> "Noise":
        """Move to a training step, whose draws don't depend on those of earlier steps."""
        self._step, self._seeded = step, False
        return self

    @contextmanager
    def as_global(self) -> Iterator[None]:
        """For code that draws from torch's own generator, such as a module's constructor."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self.seeds, self._step))
            yield

    def uniform(self, like: Tensor) -> Tensor:
        """Uniform on [0, 1), never in half precision, which is too coarse for rare events."""
        like = like if like.dtype.itemsize >= 4 else like.float()
        if self._are_maps(like) and self._is_slow_to_draw(like):
            return self._uniform_maps(like)
        if not (self._is_large(like) and self._is_batch(like)):
            return self._draw(like, Tensor.uniform_)
        # Large batches leave a dense layer column by column, so their noise is laid out alike.
        return self._draw(like.mT, Tensor.uniform_).mT

    def coins(self, chances: Tensor) -> Tensor:
        """Ones with these probabilities, and otherwise zeros: (examples, units), or any shape."""
        may_share = self._is_batch(chances) and chances.shape[-2] in SHARING_BITS
        if not (may_share and self._is_slow_to_draw(chances)):
            return self.uniform(chances).lt_(chances)
        examples, units = chances.shape[-2:]
        each = [_uniform_batch(examples, units, own) for own in self._ready(chances.device)]
        return (each[0] if len(each) == 1 else torch.stack(each)).mT.lt_(chances)

    def normal(self, like: Tensor) -> Tensor:
        """Standard normal."""
        return self._draw(like, Tensor.normal_)

    def dropout_mask(self, like: Tensor, probability: float) -> Tensor:
        """Zero with the given probability, and otherwise what keeps the mean at one."""
        return self.uniform(like).ge_(probability).div_(1 - probability).to(like.dtype)

    def _draw(self, like: Tensor, fill: Callable[..., Tensor]) -> Tensor:
        if self._are_maps(like):
            maps = torch.empty_like(like)
            fill(_memory(maps), generator=self._ready(like.device)[0])
            return maps
        out = like.new_empty(like.shape)
        parts = [out] if len(self.seeds) == 1 else out.unbind()
        for part, generator in zip(parts, self._ready(like.device), strict=True):
            fill(part, generator=generator)
        return out

    def _are_maps(self, like: Tensor) -> bool:
        return like.ndim == 4 and len(self.seeds) == 1

    def _is_batch(self, like: Tensor) -> bool:
        return like.ndim == 2 + (len(self.seeds) > 1)

    def _is_large(self, like: Tensor) -> bool:
        return like.numel() >= LARGE_DRAW * len(self.seeds)

    def _is_slow_to_draw(self, like: Tensor) -> bool:
        return self._is_large(like) and like.is_cpu and like.dtype == torch.float32

    def _uniform_maps(self, like: Tensor) -> Tensor:
        """On a CPU, NumPy draws them twice as fast."""
        seed = int(torch.randint(2**62, (), generator=self._ready(like.device)[0]))
        maps = torch.empty_like(like)
        np.random.Generator(np.random.SFC64(seed)).random(out=_memory(maps).numpy(), dtype="f")
        return maps

    def _ready(self, device: torch.device) -> list[Generator]:
        if not self._generators or self._generators[0].device.type != device.type:
            self._generators, self._seeded = [Generator(device) for _ in self.seeds], False
        if not self._seeded:
            for generator, seed in zip(self._generators, self.seeds, strict=True):
                generator.manual_seed(seed + self._step)
            self._seeded = True
        return self._generators


def _uniform_batch(examples: int, units: int, generator: Generator) -> Tensor:
    """(units, examples) of 24 random bits, of which a unit's examples share the lowest 16.

    Drawing takes one core, and this needs an eighth of the draws. Each example's values are still
    exactly uniform and independent, so nothing is biased. Two examples' coins correlate by at most
    1/256, for the rarest events, which adds at most half to the variance of a batch's count.
    """
    words = torch.empty(math.ceil(units * examples / 8), dtype=torch.int64)
    high = words.random_(-(2**63), None, generator=generator).view(torch.uint8)
    low = torch.randint(2**16, (units, 1), generator=generator, dtype=torch.float32).div_(2**24)
    return low.add(high[: units * examples].view(units, examples), alpha=2**-8)


def _memory(fresh: Tensor) -> Tensor:
    """A new tensor's values in the order of its memory. Any other is many times slower to fill."""
    return fresh.as_strided((fresh.numel(),), (1,))
