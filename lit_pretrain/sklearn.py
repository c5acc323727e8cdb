"""scikit-learn estimators, as thin wrappers over `Pretrainer` and `FineTuner`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lit_pretrain import training
from lit_pretrain.datamodules import DataModule, Dataset, Examples
from lit_pretrain.errors import LitPretrainError, require
from lit_pretrain.inputs import Options, Reader, labels, objects, open_reader
from lit_pretrain.inputs.tables.roles import left_out
from lit_pretrain.layers import Dense, Gaussian, Network, NoisyReLU, Standardisation
from lit_pretrain.layers.batches import single_precision
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.modules import FineTuner, LayerPlan, Pretrainer, StageModule
from lit_pretrain.rules import DenoisingScoreMatching

__all__ = ["DBNClassifier", "DBNTransformer"]


class _Given(DataModule):
    def __init__(self, dataset: Dataset, wanted: InputFormat, batch_size: int) -> None:
        super().__init__(batch_size=batch_size, metric="error")
        self._dataset, self._format = dataset, wanted

    def load(self) -> Dataset:
        return self._dataset

    @property
    def input_format(self) -> InputFormat:
        return self._format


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

    def _data(
        self, X: Any, codes: NDArray[Any] | None = None, classes: Sequence[str] = ()
    ) -> DataModule:
        """A DataFrame is a table, as in `compare`. Anything else is rows of numbers."""
        is_frame = isinstance(X, pd.DataFrame)
        checks = {"skip_check_array": True} if is_frame else {"ensure_min_samples": 2}
        reader = _reader(validate_data(self, X, **checks))
        check_consistent_length(X, codes)
        wanted = reader.propose(np.arange(0), np.arange(len(reader)))
        reader.note(left_out(wanted))
        every = Examples(_read(reader, wanted), None if codes is None else torch.tensor(codes))
        dataset = Dataset(classes, every[every.labels >= 0], every[:0], every[:0], unlabelled=every)
        data = _Given(dataset, wanted, self.batch_size)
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
        wanted = self.network_.input_format
        if wanted.values != "table":
            X = validate_data(self, X, reset=False)
        elif not isinstance(X, pd.DataFrame):
            rows = validate_data(self, X, reset=False, dtype=None, ensure_all_finite=False)
            X = pd.DataFrame(rows, columns=getattr(self, "feature_names_in_", None)).infer_objects()
        with _as_value_errors():
            inputs = _read(_reader(X), wanted).double()
        return self.network_.logits_from(training.scores(self.network_, Examples(inputs)))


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
        with _as_value_errors():
            self.network_ = self._pretrained(self._data(X)).double().eval()
        self._n_features_out = self.network_.feature_shape[0]
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        return self._outputs(X).numpy()


class DBNClassifier(ClassifierMixin, _DBN):  # type: ignore[misc]
    """Pretrains as `DBNTransformer` does on all rows, and fine-tunes on the labelled ones.

    Args:
        pretrain_steps: With 0, it trains from scratch: the control.
        steps: The updates of fine-tuning.
        lr: AdamW's greatest rate, in a one-cycle schedule.
        weight_decay: AdamW's.
        dropout: The probability of dropping each hidden unit.
        missing_labels: The labels that mean unlabelled. By default, those that do in `compare`.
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
        missing_labels: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(
            hidden_layer_sizes, noise, pretrain_steps, pretrain_lr, batch_size, random_state
        )
        self.steps, self.lr, self.weight_decay, self.dropout = steps, lr, weight_decay, dropout
        self.missing_labels = missing_labels

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        with _as_value_errors():
            self.classes_, codes = self._classes(y)
            require(self.steps >= 1, f"steps must be 1 or more, not {self.steps}.")
            data = self._data(X, codes, [str(name) for name in self.classes_])
            require(
                len(self.classes_) > 1,
                f"y has {len(self.classes_)} class besides the labels that mean unlabelled.",
            )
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

    def _classes(self, y: Any) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """And each row's place among them, or −1 if it is unlabelled."""
        require(y is not None, "DBNClassifier requires y to be passed, but the target y is None.")
        as_given = np.array(y, object) if isinstance(y, list | tuple) else y
        series = objects.as_series(
            as_given if isinstance(y, pd.Series) else column_or_1d(as_given, warn=True), "y"
        )
        words = series.astype(object).map(str).mask(series.isna(), "")
        values = pd.to_numeric(words, errors="coerce")
        marks = None if self.missing_labels is None else list(map(str, self.missing_labels))
        settled, note = labels.settle(words, values, marks)
        if note and marks is None:
            warnings.warn(note.replace("--missing-labels", "missing_labels"), stacklevel=3)
        is_known = (settled != "").to_numpy()
        known, codes = np.array(series[is_known].tolist()), np.full(len(series), -1)
        require(known.dtype.kind != "f" or np.isfinite(known).all(), "y holds an infinity.")
        if len(known):
            check_classification_targets(known)
        classes, codes[is_known] = np.unique(known, return_inverse=True)
        return classes, codes


def _reader(X: Any) -> Reader:
    return open_reader(objects.content_of(X), Options(signal=False, label="", purpose="answers"))


def _read(reader: Reader, wanted: InputFormat) -> torch.Tensor:
    inputs = torch.cat(list(reader.read(wanted)))
    for note in reader.notes:
        warnings.warn(note, stacklevel=5)
    return inputs


def _train(module: StageModule, data: DataModule, **length: int) -> Network:
    settings = {"accelerator": "cpu", "limit_val_batches": 0, **length}
    training.train(module, data, training.alone() | settings)
    return module.network


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        with single_precision():
            yield
    except LitPretrainError as error:
        raise ValueError(str(error)) from None
