"""Decides whether a model beats a record without always seeing every example."""

from collections.abc import Callable

import torch
from torch import Tensor

LARGEST_CHUNK = 1000
SMALLEST_CHUNK = 64


class HardestFirst:
    """Counts errors on the examples with the worst recent margins first, and gives up early.

    The order changes only the cost: a count that stays within the limit covers every example.
    """

    def __init__(self, inputs: Tensor, labels: Tensor) -> None:
        self.inputs, self.labels = inputs, labels.long().unsqueeze(1)
        self.margins = inputs.new_zeros(len(inputs))
        self.order = torch.arange(len(inputs), device=inputs.device)

    def __len__(self) -> int:
        return len(self.inputs)

    @torch.no_grad()
    def errors(self, model: Callable[[Tensor], Tensor], limit: int) -> int | None:
        """The number of errors, or None if there are more than `limit`."""
        errors = seen = 0
        while seen < len(self) and errors <= limit:
            # What it would take to pass the limit, if errors came at half their rate so far.
            missing = limit + 1 - errors
            size = missing * 3 // 2 if seen == 0 else 2 * missing * seen // max(errors, 1)
            rows = self.order[seen : seen + min(max(size, SMALLEST_CHUNK), LARGEST_CHUNK)]
            errors += self._count(model, rows)
            seen += len(rows)
        if seen > 2 * (limit + SMALLEST_CHUNK) or errors <= limit:
            self.order = self.margins.argsort()
        return errors if errors <= limit else None

    def _count(self, model: Callable[[Tensor], Tensor], rows: Tensor) -> int:
        logits = model(self.inputs.index_select(0, rows))
        labels = self.labels.index_select(0, rows)
        rival = logits.scatter(1, labels, -torch.inf).amax(1)
        margins = (logits.gather(1, labels).squeeze(1) - rival).to(self.margins.dtype)
        self.margins[rows] = margins
        # A NaN counts as an error, and a tie goes the way that a prediction would.
        return int(((logits.argmax(1) != labels.squeeze(1)) | margins.isnan()).sum())
