"""Scores over a whole validation or test set, in which each example counts once."""

from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DistributedSampler
from torchmetrics import Metric

from lit_pretrain import metrics
from lit_pretrain.datamodules import Examples
from lit_pretrain.errors import DataError
from lit_pretrain.layers import Network
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules import torch_metrics
from lit_pretrain.runtime.ranks import Ranks


class Scores:
    """Collects a value for each example, on every rank, and logs their means at the end.

    Args:
        metrics: Those of torchmetrics to log too.
        with_usual: Whether validation gives F1, AUROC and the calibration error, as tests do.
    """

    def __init__(self, metrics: Mapping[str, Metric], with_usual: bool = False) -> None:
        self._metrics, self._with_usual = metrics, with_usual
        self._batches: dict[int, dict[str, Tensor]] = {}

    def are_ours(self, trainer: Trainer, batch_idx: int) -> bool:
        """Unless a sampler has divided the examples, the ranks take turns at whole batches."""
        return bool(_sampler(trainer)) or batch_idx % trainer.world_size == trainer.global_rank

    def add(self, batch_idx: int, values: dict[str, Tensor]) -> None:
        self._batches[batch_idx] = {name: value.detach().cpu() for name, value in values.items()}

    def log(self, module: LightningModule, split: str, metric: metrics.Metric) -> None:
        """As `val_NAME` or `test_NAME`. Scores and labels become the `error`, by the metric."""
        values, self._batches = self._of_all_ranks(module.trainer), {}
        found: dict[str, float] = {}
        if "scores" in values:
            scores, logits, labels = (values.pop(name) for name in ("scores", "logits", "labels"))
            regression = metric == "squared_error"
            values["error"] = metrics.losses(metric, metrics.guesses(scores, regression), labels)
            if (self._with_usual or split == "test") and not regression:
                found |= torch_metrics.usual(scores, logits, labels)
            found |= torch_metrics.computed(self._metrics, scores, logits, labels)
        means = {name: float(each.double().mean()) for name, each in sorted(values.items())}
        for name, value in (means | found).items():
            single = torch.tensor(value, dtype=torch.float32, device=module.device)
            module.log(f"{split}_{name}", single, prog_bar=name == "error")

    def _of_all_ranks(self, trainer: Trainer) -> dict[str, Tensor]:
        ranks = Ranks.of(trainer)
        if not (sampler := _sampler(trainer)):
            gathered = {n: batch for own in ranks.gather(self._batches) for n, batch in own.items()}
            return _joined([gathered[index] for index in sorted(gathered)])
        # A sampler repeats examples at the end, to give all ranks equally many.
        real = len(range(ranks.index, len(sampler.dataset), ranks.count))  # type: ignore[arg-type]
        own = {name: each[:real] for name, each in _joined(list(self._batches.values())).items()}
        return _joined(ranks.gather(own))


def scores(network: Network, examples: Examples) -> Tensor:
    """(examples, outputs), on the CPU. The greatest of a row is its answer."""
    with looking(network):
        outputs = [network.scores(inputs).cpu() for inputs, _ in examples.batches()]
    return torch.cat(outputs) if outputs else torch.empty(0, len(network.classes))


def judged(network: Network, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """What `Scores` needs of a batch, to give its error and its loss."""
    if network.regression:
        loss = (outputs[:, 0] - labels).square()
        return {"scores": outputs, "logits": outputs, "labels": labels, "loss": loss}
    labels = checked(labels, outputs.shape[-1])
    loss = F.cross_entropy(outputs, labels, reduction="none")
    return {
        "scores": outputs,
        "logits": network.logits_from(outputs),
        "labels": labels,
        "loss": loss,
    }


def checked(labels: Tensor, classes: int) -> Tensor:
    low, high = (int(bound) for bound in labels.aminmax())
    if low < 0 or high >= classes or labels.is_floating_point():
        raise DataError(
            f"Labels must be integers from 0 to {classes - 1}, but these are {labels.dtype} "
            f"from {low} to {high}. Check the data module's labels and its num_classes."
        )
    return labels.long()


def _sampler(trainer: Trainer) -> "DistributedSampler[Any] | None":
    loader = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
    sampler = getattr(loader, "sampler", None)
    return sampler if isinstance(sampler, DistributedSampler) else None


def _joined(batches: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    names = batches[0] if batches else ()
    return {name: torch.cat([batch[name] for batch in batches]) for name in names}
