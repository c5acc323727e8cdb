"""Tries other weights on a classifier's validation examples."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from lit_pretrain import metrics
from lit_pretrain.datamodules.adapters import DataAdapter
from lit_pretrain.layers import Network
from lit_pretrain.layers.layer import learned_tensors
from lit_pretrain.layers.replicas import separate, takes_replicas
from lit_pretrain.modules.classifier import Classifier
from lit_pretrain.modules.hardest_first import HardestFirst

Weights = dict[str, Tensor]


class WeightSelector:
    """For one replica. It works on a copy of the trained part, and leaves the network alone."""

    def __init__(self, module: Classifier, member: Network, adapter: DataAdapter) -> None:
        batches = [(module.input_to_trained_part(member, x), y) for x, y in adapter.batches("val")]
        inputs, labels = map(torch.cat, zip(*batches, strict=True))
        self.examples = HardestFirst(inputs, labels.to(inputs.device))
        self._metric, self._labels, self._batch_size = (
            adapter.metric,
            labels.cpu(),
            len(batches[0][1]),
        )
        self._inputs = inputs[:0] if adapter.metric == "error" else inputs
        self._model = separate(module.trained_part(member)).eval().requires_grad_(False)
        self._parameters = learned_tensors(self._model)
        self._takes_replicas = all(map(takes_replicas, self._model))

    def best(self, candidates: Weights, limit: float) -> tuple[int, float] | None:
        """As `HardestFirst.best`, for weights with a leading axis of candidates.

        Under any metric but the plain error, the errors are the sum of the examples' losses.
        """
        count = len(next(iter(candidates.values())))
        if self._metric != "error":
            totals = [self._total(self._one_by_one(candidates, [index])) for index in range(count)]
            within = [(index, total) for index, total in enumerate(totals) if total <= limit]
            return min(reversed(within), key=lambda found: found[1], default=None)
        models = self._together if self._takes_replicas else self._one_by_one
        return self.examples.best(
            partial(models, candidates), count, int(min(limit, len(self._labels)))
        )

    def _total(self, model: Callable[[Tensor], Tensor]) -> float:
        outputs = torch.cat([model(inputs)[0] for inputs in self._inputs.split(self._batch_size)])
        guessed = metrics.guesses(outputs, self._metric == "squared_error").cpu()
        # Rounded, so that the order of a sum never breaks a tie. NaN loses to everything.
        total = metrics.losses(self._metric, guessed, self._labels).sum().nan_to_num(math.inf)
        return round(float(total), 9)

    def _together(self, candidates: Weights, indices: list[int]) -> Callable[[Tensor], Tensor]:
        for name, parameter in self._parameters.items():
            chosen = torch.stack([candidates[name][index] for index in indices])
            parameter.data = chosen if name.endswith("weight") else chosen.unsqueeze(1)
        return self._model

    def _one_by_one(self, candidates: Weights, indices: list[int]) -> Callable[[Tensor], Tensor]:
        def logits(inputs: Tensor, index: int) -> Tensor:
            for name, parameter in self._parameters.items():
                parameter.data = candidates[name][index]
            outputs: Tensor = self._model(inputs)
            return outputs

        return lambda inputs: torch.stack([logits(inputs, index) for index in indices])
