"""Finds the model with the fewest errors without showing every example to every model."""

from collections.abc import Callable

import torch
from torch import Tensor

Models = Callable[[list[int]], Callable[[Tensor], Tensor]]
"""Given some candidates' indices, what maps inputs to logits of (candidate, example, class)."""

# Enough candidates and examples in one call to outweigh its fixed cost, and still fit the cache.
GROUP = 8
ROWS_IN_A_CALL = 1024
SMALLEST_CHUNK = 64
# How far one sighting moves an example's running margin.
MARGIN_RATE = 0.3


class HardestFirst:
    """Counts errors on the examples with the worst recent margins first, and gives up early.

    The order changes only the cost: a count that stays within its limit covers every example.
    """

    def __init__(self, inputs: Tensor, labels: Tensor) -> None:
        self.inputs, self.labels = inputs, labels.long().unsqueeze(1)
        self.margins = torch.zeros(len(inputs), device=inputs.device)
        self._counted = 0

    def __len__(self) -> int:
        return self.labels.shape[0]

    @torch.no_grad()
    def best(self, models: Models, candidates: int, limit: int) -> tuple[int, int] | None:
        """The last candidate with the fewest errors, and their number. None if over `limit`."""
        # The latest is likely to be among the best, so it sets a tight limit for the rest.
        latest = candidates - 1
        finished = self._survivors(models, {latest: 0}, 0, len(self), limit)
        limit = finished.get(latest, limit)
        if self._counted >= len(self):
            self._sort()
        # Refuting a candidate takes this many examples at least. They show which to try first.
        head = min(max(limit + 1, SMALLEST_CHUNK), len(self))
        early: dict[int, int] = {}
        for group in _groups(list(range(latest))):
            early |= self._survivors(models, dict.fromkeys(group, 0), 0, head, limit)
        ranked = sorted(early, key=early.__getitem__)
        for group in [ranked[:1], *_groups(ranked[1:])]:
            errors = {index: early[index] for index in group}
            finished |= self._survivors(models, errors, head, len(self), limit)
            limit = min(finished.values(), default=limit)
        return min(finished.items(), key=lambda found: (found[1], -found[0]), default=None)

    def _survivors(
        self, models: Models, errors: dict[int, int], seen: int, stop: int, limit: int
    ) -> dict[int, int]:
        """Count on from the first `seen` examples to `stop`, dropping whoever passes the limit."""
        loaded: list[int] = []
        while (errors := {i: e for i, e in errors.items() if e <= limit}) and seen < stop:
            if loaded != list(errors):
                loaded = list(errors)
                model = models(loaded)
            missing = limit + 1 - max(errors.values())
            size = max(missing, SMALLEST_CHUNK, seen // 4)
            chunk = slice(seen, min(seen + size, seen + ROWS_IN_A_CALL // len(loaded), stop))
            for index, more in zip(loaded, self._errors(model, chunk), strict=True):
                errors[index] += more
            seen = chunk.stop
        return errors

    def _errors(self, model: Callable[[Tensor], Tensor], chunk: slice) -> list[int]:
        logits = model(self.inputs[chunk])
        labels = self.labels[chunk].expand(len(logits), -1, -1)
        margins = logits.gather(2, labels) - logits.scatter(2, labels, -torch.inf).amax(2, True)
        self.margins[chunk].lerp_(margins.mean((0, 2)).float(), MARGIN_RATE)
        self._counted += labels.numel()
        return (logits.argmax(2, True) != labels).sum((1, 2)).tolist()

    def _sort(self) -> None:
        self.margins, order = self.margins.sort()
        self.inputs, self.labels = self.inputs.index_select(0, order), self.labels[order]
        self._counted = 0


def _groups(indices: list[int]) -> list[list[int]]:
    return [indices[start : start + GROUP] for start in range(0, len(indices), GROUP)]
