"""Validation and test of a network."""

from collections.abc import Mapping
from typing import Any

import torchmetrics
from pytorch_lightning import LightningModule
from torch import Tensor

from lit_pretrain.datamodules.adapters import unpack
from lit_pretrain.layers import Network
from lit_pretrain.metrics import Metric
from lit_pretrain.modules.scores import Scores, judged


class Evaluator(LightningModule):
    """Scores a finished network: its error and metrics or, without a head, its layers' measures.

    Args:
        network: What is scored.
        metric: What the error of a classifier is.
        metrics: More of torchmetrics' classes, by name.
    """

    def __init__(
        self,
        network: Network,
        metric: Metric = "error",
        metrics: Mapping[str, torchmetrics.Metric] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.scores = network, Scores(metrics or {}, with_usual=True)
        self.metric: Metric = "squared_error" if network.regression else metric

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        if self.scores.are_ours(self.trainer, batch_idx):
            self.scores.add(batch_idx, self._score(*unpack(batch)))

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self.scores.log(self, "val", self.metric)

    def on_test_epoch_end(self) -> None:
        self.scores.log(self, "test", self.metric)

    def _score(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        if self.network.head is not None:
            return judged(self.network, self.network.head(self.network.features(inputs)), labels)
        scores, state = {}, self.network.preprocess(inputs)
        for name, layer in self.network.layers.items():
            for measure, value in layer.measures(state).items():
                scores[f"{measure}_{name}"] = value.expand(len(inputs))
            state = layer(state)
        return scores
