"""Tunes and fits scikit-learn estimators on a study's splits."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.datamodules.features import Features
from lit_pretrain.datamodules.files import folds
from lit_pretrain.layers import Layer, Network, Preprocessing, Resize, Standardisation
from lit_pretrain.layers.forest import LEAST_PROBABILITY
from lit_pretrain.modules.class_shares import class_offsets
from lit_pretrain.noise import Noise
from lit_pretrain.rivals import conversion

Extractor = Callable[[Examples], Tensor]

# The estimators hold all their input in memory.
LARGEST_SIDE = 32
INNER_FOLDS = 3
MOST_CHECKED = 2000
SCORES_SPREAD = 2.0


@dataclass(frozen=True)
class Fitted:
    """A rival that is ready to answer.

    Attributes:
        scores: Gives (examples, outputs). The greatest of a row is its class.
        network: The same model as tensors and plain data, if it can be put so.
    """

    scores: Extractor
    network: Network | None


class Rival(ABC):
    """A model from outside: the best of some scikit-learn estimators.

    They are judged on the validation examples or, where a study sets none aside, by three folds of
    the training examples. A linear model, a forest or histogram boosting can become `best/`,
    unless `features` is overridden.
    """

    @abstractmethod
    def candidates(self, data: DataModule) -> Iterator[Any]:
        """Estimators that haven't been fitted."""

    def for_tuning(self, estimator: Any) -> Any:
        """What stands for a candidate while they are compared. It may be a cheaper one."""
        return estimator

    def layers(self) -> dict[str, Layer]:
        """Frozen ones, whose output the estimators see in place of the input."""
        return {}

    def preprocessing(self, data: DataModule) -> list[Preprocessing]:
        """What comes before those layers, or before the estimators."""
        wanted = data.input_format
        if self.layers() or wanted.values == "table":
            return []
        if len(data.dims) != 3 or wanted.signal:
            return [Standardisation(floor=0.0 if wanted.signal else None)]
        small = Resize([min(side, LARGEST_SIDE) for side in data.dims[1:]])
        has_bands = data.dims[0] > 1 and not wanted.are_photos
        return [small, Standardisation(0.0, per_channel=True) if has_bands else Standardisation()]

    def features(self, data: DataModule) -> Extractor:
        """What the estimators see: the encoded table, or the input, small and standardised."""
        return _extractor(self._front(data))

    def fit(self, data: DataModule) -> Fitted:
        front = self._front(data) if type(self).features is Rival.features else None
        features, train = _extractor(front) if front else self.features(data), data.split("train")
        known = features(train)
        estimator = _fitted(self._best(data, features, known), known, train.labels, data)
        network = front and conversion.as_network(front, estimator)
        if network is not None:
            own = partial(_network_scores, network, features)
            checked = slice(MOST_CHECKED)
            if _agree(own(train[checked]), estimator.predict(known[checked].numpy()), network):
                if conversion.FOREST not in network.layers and not network.regression:
                    _standardise_scores(network, own(train[checked]))
                network.class_offsets = class_offsets(network, data, own)
                return Fitted(own, network)
        return Fitted(lambda examples: _scores(estimator, features(examples), data), None)

    def _front(self, data: DataModule) -> Network:
        """With a head that is still to be filled."""
        layers, train = self.layers(), data.split("train")
        network = Network.for_format(data.input_format, layers, self.preprocessing(data))
        network.add_head(data.classes, bool(layers), data.dataset.regression)
        network.fit_preprocessing(lambda: (inputs for inputs, _ in train.batches()))
        for name, layer in network.layers.items():
            layer.initialise(None, Noise(data.seed_for("train")))
            layer.fit_statistics(partial(network.input_to, name, next(train.batches())[0]))
        network.untrained.clear()
        if network.feature_scaling is not None:
            network.feature_scaling.fit([Features(network)(train)])
        return network.eval()

    def _best(self, data: DataModule, features: Extractor, known: Tensor) -> Any:
        first, *others = candidates = list(self.candidates(data))
        if not others:
            return first
        labels, val = data.split("train").labels, data.split("val")
        if data.inner_validation and val:
            splits = [(known, labels, features(val))]
            truths = val.labels
        else:
            held = _inner_folds(data)
            splits = [(known[~own], labels[~own], known[own]) for own in held]
            truths = torch.cat([labels[:0], *(labels[own] for own in held)])

        def error(estimator: Any) -> float:
            tried = self.for_tuning(estimator)
            guesses = [_fitted(tried, x, y, data).predict(new.numpy()) for x, y, new in splits]
            return metrics.score(data.metric, torch.tensor(np.concatenate(guesses)), truths)

        return min(candidates, key=error) if splits else first


def _extractor(front: Network) -> Extractor:
    features, scaling = Features(front), front.feature_scaling
    return features if scaling is None else lambda examples: scaling(features(examples))


def _inner_folds(data: DataModule) -> list[Tensor]:
    """Which examples each holds out. One that would leave nothing to tell apart is passed over."""
    train = data.split("train")
    classes = torch.zeros_like(train.rows) if data.dataset.regression else train.labels
    units = data.units_of(train).numpy()
    dealt = torch.tensor(folds.test_folds(units, classes.numpy(), INNER_FOLDS, data.split_seed))
    held = (dealt == fold for fold in range(INNER_FOLDS))
    return [own for own in held if own.any() and len(train.labels[~own].unique()) > 1]


def _fitted(estimator: Any, features: Tensor, labels: Tensor, data: DataModule) -> Any:
    is_balanced = data.metric == "balanced_error"
    weights = metrics.example_weights(data.metric, labels).numpy() if is_balanced else None
    with warnings.catch_warnings(action="ignore"):  # Its errors judge one that hasn't converged.
        estimator.fit(features.numpy(), labels.numpy(), sample_weight=weights)
    return estimator


@torch.no_grad()
def _network_scores(network: Network, features: Extractor, examples: Examples) -> Tensor:
    assert network.head is not None
    forest = network.layers.get(conversion.FOREST, torch.nn.Identity())
    parts = features(examples).split(examples.evaluation_batch)
    shape = network.head.input_shape
    return torch.cat([network.head(forest(part).view(-1, *shape)) for part in parts])


@torch.no_grad()
def _standardise_scores(network: Network, scores: Tensor) -> None:
    """Each fold chooses its own penalty, and one calibration must suit all and the refit."""
    assert network.head is not None
    if spread := float(scores.var(1, correction=0).mean().sqrt()):
        network.head.weight.mul_(SCORES_SPREAD / spread)
        network.head.bias.mul_(SCORES_SPREAD / spread)


def _agree(scores: Tensor, expected: Any, network: Network) -> bool:
    """Rounding may break a tie another way."""
    ours, theirs = metrics.guesses(scores, network.regression), torch.tensor(expected).flatten()
    if network.regression:
        return bool((ours - theirs).abs().max() <= 1e-4 * theirs.abs().max())
    gaps = scores.amax(1) - scores.gather(1, theirs[:, None])[:, 0]
    return bool(gaps.max() <= 1e-3 * scores.abs().max())


def _scores(estimator: Any, features: Tensor, data: DataModule) -> Tensor:
    """Of any estimator: its log-probabilities where they agree with its answers, or the answers."""
    guesses = torch.tensor(estimator.predict(features.numpy())).flatten()
    if data.dataset.regression:
        return guesses.float()[:, None]
    if hasattr(estimator, "predict_proba"):
        probabilities = torch.tensor(estimator.predict_proba(features.numpy())).float()
        if probabilities.shape[1] == data.num_classes and probabilities.argmax(1).equal(guesses):
            return (probabilities + LEAST_PROBABILITY).log()
    return (F.one_hot(guesses.long(), data.num_classes) + LEAST_PROBABILITY).log()
