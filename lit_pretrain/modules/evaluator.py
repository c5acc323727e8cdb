"""Validation and test of a network."""

from typing import Any, cast

from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional as F
from torchmetrics import MeanMetric

from lit_pretrain.datamodules.feed import unpack
from lit_pretrain.errors import DataError
from lit_pretrain.layers import Network
from lit_pretrain.modules.health import reconstruction_error


class Scores(nn.Module):
    """Running means over examples, logged as `val_NAME` or `test_NAME`."""

    def __init__(self, names: list[str]) -> None:
        super().__init__()
        self.means = nn.ModuleDict({name: MeanMetric(nan_strategy="disable") for name in names})

    def reset(self) -> None:
        for mean in self.means.values():
            cast(MeanMetric, mean).reset()

    def record(self, module: LightningModule, split: str, values: dict[str, Tensor]) -> None:
        for name, per_example in values.items():
            mean: Any = self.means[name]
            mean.update(per_example.float())
            module.log(f"{split}_{name}", mean, prog_bar=name == "error")


def classification_scores(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    return {
        "error": logits.argmax(-1) != labels,
        "loss": F.cross_entropy(logits, checked(labels, logits.shape[-1]), reduction="none"),
    }


def checked(labels: Tensor, classes: int) -> Tensor:
    low, high = (int(bound) for bound in labels.aminmax())
    if low < 0 or high >= classes or labels.is_floating_point():
        raise DataError(
            f"Labels must be integers from 0 to {classes - 1}, but these are {labels.dtype} "
            f"from {low} to {high}. Check the data module's labels and its num_classes."
        )
    return labels.long()


class Evaluator(LightningModule):
    """Scores a finished network: its error, or without a head each layer's reconstruction."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        reconstructions = [f"reconstruction_error_{name}" for name in network.layers]
        self.scores = Scores(["error", "loss"] if network.classes else reconstructions)

    def validation_step(self, batch: Any) -> None:
        self.scores.record(self, "val", self._score(*unpack(batch)))

    def test_step(self, batch: Any) -> None:
        self.scores.record(self, "test", self._score(*unpack(batch)))

    def _score(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        if self.network.head is not None:
            return classification_scores(self.network.head(self.network.features(inputs)), labels)
        scores, state = {}, self.network.preprocess(inputs)
        for name, layer in self.network.layers.items():
            error = reconstruction_error(layer, state)
            scores[f"reconstruction_error_{name}"], state = error.expand(len(inputs)), layer(state)
        return scores
