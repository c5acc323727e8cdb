from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.datamodules import Split
from lit_pretrain.errors import require
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules import Pretrainer
from lit_pretrain.pictures import thumbnails

# The penalties that are tried, as multiples of the features' mean squared length.
RIDGES = (0.01, 0.1, 1.0, 10.0)
# Larger maps are averaged down, so that a probe's cost doesn't grow with the image.
LARGEST_MAP = 8


class OnlineProbe(Callback):
    """Logs `probe_error_NAME`: how well a linear classifier does on the layer being pretrained.

    It is a ridge classifier, fitted afresh on training labels and scored on validation examples.
    It looks before a layer's first step and after each epoch, and leaves training as it was.

    Args:
        every: Also look after this many batches.
        examples: The most to fit on, and the most to score.

    Attributes:
        history: Each look's layer, step and error.
    """

    def __init__(self, every: int | None = None, examples: int = 1000) -> None:
        require(examples >= 2, "OnlineProbe needs 2 examples or more.")
        require(every is None or every >= 1, "OnlineProbe's every must be 1 or more.")
        self.every, self.examples = every, examples
        self.history: list[tuple[str, int, float]] = []

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._module = Pretrainer.for_callback(self, pl_module)
        self._train, self._val = self._labelled("train"), self._labelled("val")
        require(
            self._train[0].shape[1:] == self._module.network.input_shape,
            "OnlineProbe needs labelled examples of the shape that is pretrained on.",
        )

    def on_train_batch_start(self, trainer: Trainer, _: Any, batch: Any, batch_idx: int) -> None:
        starts_layer = batch_idx == 0 and self._module.local_epoch == 0
        if starts_layer or (batch_idx and self.every and batch_idx % self.every == 0):
            self._look(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._look(trainer)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = list(state_dict["history"])

    def _labelled(self, split: Split) -> tuple[Tensor, Tensor]:
        inputs, labels = self._module.adapters[0].draw(split, self.examples)
        require(labels.min() >= 0, f"OnlineProbe needs labels, and the {split} split has none.")
        return inputs, labels.long().cpu()

    def _look(self, trainer: Trainer) -> None:
        with looking(self._module.members[0]):
            known, asked = self._features(self._train[0]), self._features(self._val[0])
        if not known.isfinite().all():
            return  # The module reports a layer that has diverged.
        guesses = ridge_guesses(known, self._train[1], asked)
        name, error = self._module.layer_name, float((guesses != self._val[1]).double().mean())
        self.history.append((name, trainer.global_step, error))
        for shown in (trainer.progress_bar_metrics, trainer.callback_metrics):
            shown[f"probe_error_{name}"] = error  # type: ignore[assignment]
        for logger in trainer.loggers:
            logger.log_metrics({f"probe_error_{name}": error}, trainer.global_step)

    def _features(self, inputs: Tensor) -> Tensor:
        network, name = self._module.members[0], self._module.layer_name
        parts = []
        for batch in inputs.split(100):
            maps = network.layers[name](network.input_to(name, batch))
            # Apple's GPUs pool only to a size that divides the map's.
            parts.append(thumbnails(maps.cpu(), LARGEST_MAP).flatten(1).float())
        return torch.cat(parts)


def ridge_guesses(known: Tensor, labels: Tensor, asked: Tensor) -> Tensor:
    """The class of each row of `asked`, with the penalty that does best leaving one out."""
    centre, targets = known.mean(0), F.one_hot(labels).double()
    known, asked, prior = known - centre, asked - centre, targets.mean(0)
    values, vectors = torch.linalg.eigh((known @ known.T).double())
    scale, rotated = float(values.mean()) or 1.0, vectors.T @ (targets - prior)

    def solve(ridge: float) -> tuple[float, Tensor]:
        shrunk = vectors / (values.clamp(min=0) + ridge * scale)
        duals = shrunk @ rotated
        # Centring is a fit of its own, which gives every example a leverage of 1 / n more.
        kept = (shrunk * vectors).sum(1, keepdim=True) - 1 / (len(known) * ridge * scale)
        return float((duals / kept).square().sum()), duals

    _, duals = min(map(solve, RIDGES), key=lambda solved: solved[0])
    return ((asked @ known.T).double() @ duals + prior).argmax(1)
