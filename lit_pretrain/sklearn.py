"""scikit-learn estimators, as thin wrappers over `Pretrainer` and `FineTuner`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lit_pretrain import training
from lit_pretrain.datamodules import DataModule, Dataset, Examples
from lit_pretrain.errors import LitPretrainError, require
from lit_pretrain.layers import Dense, Gaussian, Network, NoisyReLU, Standardisation
from lit_pretrain.modules import FineTuner, LayerPlan, Pretrainer, Stage
from lit_pretrain.rules import DenoisingScoreMatching

__all__ = ["DBNClassifier", "DBNTransformer"]


class _Given(DataModule):
    def __init__(self, dataset: Dataset, batch_size: int) -> None:
        super().__init__(batch_size=batch_size, metric="error")
        self._dataset = dataset

    def load(self) -> Dataset:
        return self._dataset


class _DBN(BaseEstimator):  # type: ignore[misc]
    network_: Network

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (128, 64),
        noise: float = 0.7,
        pretrain_steps: int = 1000,
        pretrain_lr: float = 1e-3,
        batch_size: int = 64,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes, self.noise = hidden_layer_sizes, noise
        self.pretrain_steps, self.pretrain_lr = pretrain_steps, pretrain_lr
        self.batch_size, self.random_state = batch_size, random_state

    def _data(self, X: NDArray[Any], labels: NDArray[Any], classes: Sequence[str]) -> DataModule:
        every = Examples(
            torch.tensor(np.ascontiguousarray(X), dtype=torch.float32), torch.tensor(labels)
        )
        dataset = Dataset(classes, every[every.labels >= 0], every[:0], every[:0], unlabelled=every)
        data = _Given(dataset, self.batch_size)
        data.seed = int(check_random_state(self.random_state).randint(2**31))
        return data

    def _layers(self) -> dict[str, Dense]:
        # Above the first layer a σ of 1 keeps the activations' scale from growing with depth.
        return {
            f"h{depth}": Dense(
                int(size),
                Gaussian(1.0 if depth > 1 else self.noise, energy="denoising"),
                NoisyReLU(),
            )
            for depth, size in enumerate(np.atleast_1d(self.hidden_layer_sizes), 1)
        }

    def _pretrained(self, data: DataModule) -> Network:
        settings: dict[str, Any] = {"min_steps": self.pretrain_steps, "lr": self.pretrain_lr}
        plans = {
            name: LayerPlan(
                layer,
                DenoisingScoreMatching(float(layer.visible.sigma)),
                optimizer="adam",
                schedule="linear",
                **settings,
            )
            for name, layer in self._layers().items()
        }
        return _train(Pretrainer(plans, [Standardisation()]), data)

    def _outputs(self, X: ArrayLike) -> torch.Tensor:
        check_is_fitted(self)
        inputs = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return training.logits(self.network_, Examples(torch.tensor(inputs)))


class DBNTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _DBN):  # type: ignore[misc]
    """Standardises its input, and gives the features of ReLU layers pretrained by score matching.

    Args:
        hidden_layer_sizes: From the bottom up.
        noise: The deviation of the corruption that the first layer learns to undo.
        pretrain_steps: The fewest updates of each layer, which also gets one epoch at least.
        pretrain_lr: Adam's rate, which falls linearly.
        batch_size: For training.
        random_state: Seeds the weights, the order and the noise.

    Attributes:
        network_: The `Network`, which `lit_pretrain.runs.save` and `export` take.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        inputs = validate_data(self, X, ensure_min_samples=2)
        with _as_value_errors():
            self.network_ = (
                self._pretrained(self._data(inputs, np.full(len(inputs), -1), [])).double().eval()
            )
        self._n_features_out = self.network_.feature_shape[0]
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        return self._outputs(X).numpy()


class DBNClassifier(ClassifierMixin, _DBN):  # type: ignore[misc]
    """Pretrains as `DBNTransformer` does on all rows, and fine-tunes on those not labelled −1.

    Args:
        pretrain_steps: With 0, it trains from scratch: the control.
        steps: The updates of fine-tuning.
        lr: AdamW's greatest rate, in a one-cycle schedule.
        weight_decay: AdamW's.
        dropout: The probability of dropping each hidden unit.
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (128, 64),
        noise: float = 0.7,
        pretrain_steps: int = 1000,
        pretrain_lr: float = 1e-3,
        steps: int = 1000,
        lr: float = 3e-3,
        weight_decay: float = 0.1,
        dropout: float = 0.1,
        batch_size: int = 64,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            hidden_layer_sizes, noise, pretrain_steps, pretrain_lr, batch_size, random_state
        )
        self.steps, self.lr, self.weight_decay, self.dropout = steps, lr, weight_decay, dropout

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        inputs, targets = validate_data(self, X, y, ensure_min_samples=2)
        # Among text, NumPy turns the mark into text too.
        known = np.array([target not in (-1, "-1") for target in targets.tolist()])
        if known.any():
            check_classification_targets(targets[known])
        labels = np.full(len(inputs), -1)
        self.classes_, labels[known] = np.unique(targets[known], return_inverse=True)
        with _as_value_errors():
            require(
                len(self.classes_) > 1,
                f"y has {len(self.classes_)} class besides −1, which means unlabelled.",
            )
            require(self.steps >= 1, f"steps must be 1 or more, not {self.steps}.")
            data = self._data(inputs, labels, [str(name) for name in self.classes_])
            tuner = FineTuner(
                layers=self._layers(),
                preprocessing=[Standardisation()],
                optimizer=partial(torch.optim.AdamW, lr=self.lr, weight_decay=self.weight_decay),
                schedule="one_cycle",
                dropout=self.dropout,
            )
            if self.pretrain_steps:
                tuner.start_from(self._pretrained(data))
            self.network_ = _train(tuner, data, max_steps=self.steps).double().eval()
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        return self._outputs(X).softmax(1).numpy()

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])


def _train(stage: Stage, data: DataModule, **length: int) -> Network:
    settings = {"accelerator": "cpu", "limit_val_batches": 0, **length}
    training.train(stage, data, training.alone() | settings)
    return stage.network


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except LitPretrainError as error:
        raise ValueError(str(error)) from None
