"""Finds the model with the fewest errors without showing every example to every model."""

from collections.abc import Callable

import torch
from torch import Tensor

Model = Callable[[int, Tensor], Tensor]
"""The logits of the candidate with the given index."""

LARGEST_CHUNK = 640
SMALLEST_CHUNK = 64
# How far one sighting moves an example's running margin.
MARGIN_RATE = 0.2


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
    def best(self, model: Model, candidates: int, limit: int) -> tuple[int, int] | None:
        """The last candidate with the fewest errors, and their number. None if over `limit`."""
        # The latest is likely to be among the best, so it sets a tight limit for the rest.
        latest = candidates - 1
        errors = self._count(model, latest, 0, 0, limit)
        winner, limit = (latest, errors) if errors <= limit else (None, limit)
        if self._counted >= len(self):
            self._sort()
        # Refuting a candidate takes this many examples at least. They also show which to try first.
        head = min(max(limit + 1, SMALLEST_CHUNK), len(self))
        early = [self._errors(model, index, 0, head) for index in range(latest)]
        for index in sorted(range(latest), key=lambda index: (early[index], -index)):
            allowed = limit if winner is None or index > winner else limit - 1
            errors = self._count(model, index, head, early[index], allowed)
            if errors <= allowed:
                winner, limit = index, errors
        return None if winner is None else (winner, limit)

    def _count(self, model: Model, index: int, seen: int, errors: int, limit: int) -> int:
        """Go on counting from the first `seen` examples, until the end or past the limit."""
        while seen < len(self) and errors <= limit:
            # Enough to pass the limit, if errors go on at two thirds of their rate so far.
            enough = 1.5 * (limit + 1 - errors) * (seen + 1) / (errors + 1)
            size = min(max(int(enough), SMALLEST_CHUNK, seen // 8), LARGEST_CHUNK)
            errors += self._errors(model, index, seen, seen + size)
            seen += size
        return errors

    def _errors(self, model: Model, index: int, start: int, stop: int) -> int:
        errors = 0
        for first in range(start, min(stop, len(self)), LARGEST_CHUNK):
            chunk = slice(first, min(first + LARGEST_CHUNK, stop))
            logits, labels = model(index, self.inputs[chunk]), self.labels[chunk]
            margins = logits.gather(1, labels) - logits.scatter(1, labels, -torch.inf).amax(1, True)
            self.margins[chunk].lerp_(margins.squeeze(1).float(), MARGIN_RATE)
            self._counted += labels.shape[0]
            errors += int((logits.argmax(1, True) != labels).sum())
        return errors

    def _sort(self) -> None:
        self.margins, order = self.margins.sort()
        self.inputs, self.labels = self.inputs.index_select(0, order), self.labels[order]
        self._counted = 0
