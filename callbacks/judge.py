"""Tries other weights on a classifier's validation examples."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from lit_pretrain.callbacks.hardest_first import HardestFirst
from lit_pretrain.datamodules.feed import Feed
from lit_pretrain.layers import Dense, Network, Standardisation
from lit_pretrain.layers.batch_norm import learned_tensors
from lit_pretrain.layers.head import Head
from lit_pretrain.layers.replicas import separate
from lit_pretrain.modules import Classifier

Weights = dict[str, Tensor]


class Judge:
    """For one replica. It works on a copy of the trained part, and leaves the network alone."""

    def __init__(self, module: Classifier, member: Network, feed: Feed) -> None:
        batches = [(module.frozen_part(member, x), y) for x, y in feed.batches("val")]
        inputs, labels = map(torch.cat, zip(*batches, strict=True))
        self.examples = HardestFirst(inputs, labels.to(inputs.device))
        self._model = separate(module.trained_part(member)).eval().requires_grad_(False)
        self._parameters = learned_tensors(self._model)
        self._takes_replicas = all(
            type(part) in (Dense, Standardisation, Head) and not getattr(part, "norm", None)
            for part in self._model
        )

    def best(self, candidates: Weights, limit: int) -> tuple[int, int] | None:
        """As `HardestFirst.best`, for weights with a leading axis of candidates."""
        count = len(next(iter(candidates.values())))
        models = self._together if self._takes_replicas else self._one_by_one
        return self.examples.best(partial(models, candidates), count, limit)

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
