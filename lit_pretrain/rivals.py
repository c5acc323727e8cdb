"""What a user would pick if this package didn't exist, run on a study's own splits."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Examples, Files
from lit_pretrain.datamodules.cache import cached
from lit_pretrain.errors import ConfigError, require
from lit_pretrain.layers import Network, Standardisation

__all__ = ["GradientBoosting", "ImageNetProbe", "LinearModel", "Rival"]

Guesser = Callable[[Examples], Tensor]
"""Gives the class index, or the value, of each example."""

IMAGES_AT_ONCE = 16


class Rival(ABC):
    """A model from outside. It fits some scikit-learn estimators, and the best on validation stands."""

    @abstractmethod
    def candidates(self, data: DataModule) -> Iterator[Any]:
        """Estimators that haven't been fitted."""

    def features(self, data: DataModule) -> Callable[[Examples], Tensor]:
        """What the estimators see: by default, the encoded table or the standardised input."""
        is_table = data.input_format.values == "table"
        network = Network.for_format(data.input_format, {}, [] if is_table else [Standardisation()])
        for step in network.preprocessing_steps:
            step.fit(inputs for inputs, _ in data.split("train").batches())
        return lambda examples: torch.cat(
            [network.preprocessing(inputs.float()).flatten(1) for inputs, _ in examples.batches()]
        )

    def fit(self, data: DataModule) -> Guesser:
        features, train, val = self.features(data), data.split("train"), data.split("val")
        known, asked = features(train).numpy(), features(val).numpy()
        is_balanced = data.metric == "balanced_error"
        weights = (
            metrics.class_weights(train.labels, 0)[train.labels].numpy() if is_balanced else None
        )
        with warnings.catch_warnings(
            action="ignore"
        ):  # Validation judges one that hasn't converged.
            fitted = [
                estimator.fit(known, train.labels.numpy(), sample_weight=weights)
                for estimator in self.candidates(data)
            ]
        best = min(
            fitted,
            key=lambda e: metrics.score(data.metric, torch.tensor(e.predict(asked)), val.labels),
        )
        return lambda examples: torch.tensor(best.predict(features(examples).numpy()))


class LinearModel(Rival):
    """Logistic regression, or ridge regression for a quantity."""

    def candidates(self, data: DataModule) -> Iterator[Any]:
        from sklearn.linear_model import LogisticRegression, Ridge

        for penalty in (1.0, 10.0, 0.1, 100.0, 0.01):  # A tie goes to the first.
            regression = data.dataset.regression
            yield Ridge(penalty) if regression else LogisticRegression(C=1 / penalty, max_iter=300)


class GradientBoosting(Rival):
    """scikit-learn's histogram gradient boosting."""

    def candidates(self, data: DataModule) -> Iterator[Any]:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        regression, seed = data.dataset.regression, data.seed_for("train") % 2**32
        kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
        for depth, leaf in product((None, 3), (20, 5)):
            yield kind(
                max_depth=depth, min_samples_leaf=leaf, early_stopping=False, random_state=seed
            )


class ImageNetProbe(LinearModel):
    """A linear model on the features of a backbone from timm, which sees the files in full detail.

    Args:
        backbone: Its name in timm. The weights are downloaded from Hugging Face on first use.
    """

    def __init__(self, backbone: str = "resnet18.a1_in1k") -> None:
        # With a prefix, timm would fetch and unpickle whatever the name points to.
        require(":" not in backbone, f"{backbone} isn't the plain name of a model in timm.")
        self.backbone = backbone

    def features(self, data: DataModule) -> Callable[[Examples], Tensor]:
        require(
            data.input_format.are_pixels and len(data.dims) == 3,
            "ImageNetProbe needs images, as files or as bytes.",
        )
        model = self._model()
        step = Standardisation(floor=1.0)
        step.build((model.num_features,))

        def features(examples: Examples) -> Tensor:
            # All folds share the features of a user's labelled files, which are computed once.
            shared = data.survey.labelled if isinstance(data, Files) else examples
            key, shape = (
                (self.backbone, shared.without_labels().fingerprint),
                (len(shared), *step.shape),
            )
            found = cached(key, shape, self._extract(model, data, shared), torch.float32)
            return (
                found
                if shared is examples
                else found[torch.searchsorted(shared.rows, examples.rows)]
            )

        step.fit([features(data.split("train"))])
        return lambda examples: step(features(examples))

    def _model(self) -> Any:
        try:
            import timm
        except ImportError:
            raise ConfigError(
                "ImageNetProbe needs the timm extra: pip install '.[timm]'."
            ) from None
        try:
            return timm.create_model(self.backbone, pretrained=True, num_classes=0).eval()
        except Exception as error:  # The hub's client has errors of many kinds.
            raise ConfigError(f"Can't get the weights of {self.backbone}: {error}") from None

    def _extract(self, model: Any, data: DataModule, examples: Examples) -> Iterator[Tensor]:
        expects = model.pretrained_cfg
        side = expects["input_size"][-1]
        mean, deviation = (torch.tensor(expects[key]).view(3, 1, 1) for key in ("mean", "std"))
        if isinstance(data, Files):
            examples = Examples(data.in_detail(side), rows=examples.rows)
        for images, _ in examples.batches(IMAGES_AT_ONCE):
            images = (
                F.interpolate(images, (side, side), mode="bilinear", antialias=True) - mean
            ) / deviation
            with torch.no_grad():
                features = model(images.contiguous(memory_format=torch.channels_last))
            yield features
