"""What a user would pick if this package didn't exist, run on a study's own splits."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Examples, Files
from lit_pretrain.datamodules.cache import cached
from lit_pretrain.datamodules.files.copies import encoding_of
from lit_pretrain.errors import require
from lit_pretrain.layers import Standardisation
from lit_pretrain.layers.batches import as_floats
from lit_pretrain.pictures import thumbnails
from lit_pretrain.runtime import hub

__all__ = ["GradientBoosting", "ImageNetProbe", "LinearModel", "Rival"]

Guesser = Callable[[Examples], Tensor]
"""Gives the class index, or the value, of each example."""

IMAGES_AT_ONCE = 16
# The estimators hold all their input in memory.
LARGEST_SIDE = 32


class Rival(ABC):
    """A model from outside: the one of some scikit-learn estimators that validates best."""

    @abstractmethod
    def candidates(self, data: DataModule) -> Iterator[Any]:
        """Estimators that haven't been fitted."""

    def features(self, data: DataModule) -> Callable[[Examples], Tensor]:
        """What the estimators see: the encoded table, or the input, small and standardised."""

        def inputs(examples: Examples) -> Iterator[Tensor]:
            return (thumbnails(batch.float(), LARGEST_SIDE) for batch, _ in examples.batches())

        step, train = encoding_of(data.input_format), data.split("train")
        step.build(tuple(next(inputs(train[:1])).shape[1:]))
        step.fit(inputs(train))
        return lambda examples: torch.cat([step(batch).flatten(1) for batch in inputs(examples)])

    def fit(self, data: DataModule) -> Guesser:
        features, train, val = self.features(data), data.split("train"), data.split("val")
        known, asked, weights = features(train).numpy(), features(val).numpy(), None
        if data.metric == "balanced_error":
            weights = metrics.class_weights(train.labels, 0)[train.labels].numpy()

        def error(estimator: Any) -> float:
            # Validation judges one that hasn't converged.
            with warnings.catch_warnings(action="ignore"):
                estimator.fit(known, train.labels.numpy(), sample_weight=weights)
            return metrics.score(data.metric, torch.tensor(estimator.predict(asked)), val.labels)

        best = min(self.candidates(data), key=error)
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

    @staticmethod
    def suits(data: DataModule) -> bool:
        """Whether the data is grey or colour images, as a backbone takes them."""
        return data.input_format.are_pixels and len(data.dims) == 3 and data.dims[0] in (1, 3)

    def features(self, data: DataModule) -> Callable[[Examples], Tensor]:
        require(
            self.suits(data), "ImageNetProbe needs images of 1 or 3 channels, as files or as bytes."
        )
        model = self.model()
        side, step = model.pretrained_cfg["input_size"][-1], Standardisation(floor=1.0)
        # Not `num_features`: some backbones have another layer between those and the head.
        step.build(tuple(next(_extract(model, iter([torch.zeros(1, 3, side, side)]))).shape[1:]))

        def extracted(examples: Examples, images: Iterator[Tensor]) -> Tensor:
            key = self.backbone, examples.without_labels().fingerprint
            return cached(key, (len(examples), *step.shape), _extract(model, images), torch.float32)

        def features(examples: Examples) -> Tensor:
            if not isinstance(data, Files):
                return extracted(examples, (images for images, _ in examples.batches()))
            # All folds share the features of a user's labelled files, which are computed once.
            survey, detailed = (
                data.survey,
                replace(data.input_format, shape=(data.dims[0], side, side)),
            )
            every = extracted(survey.labelled, survey.labelled_in(detailed))
            return every[torch.searchsorted(survey.labelled.rows, examples.rows)]

        step.fit([features(data.split("train"))])
        return lambda examples: step(features(examples))

    def model(self) -> Any:
        """The backbone, without its head."""
        return hub.backbone(self.backbone)


def _extract(model: Any, batches: Iterator[Tensor]) -> Iterator[Tensor]:
    expects = model.pretrained_cfg
    mean, deviation = (torch.tensor(expects[key]).view(3, 1, 1) for key in ("mean", "std"))
    for part in (part for batch in batches for part in batch.split(IMAGES_AT_ONCE)):
        images = as_floats(part)
        images = F.interpolate(images, expects["input_size"][1:], mode="bilinear", antialias=True)
        with torch.no_grad():
            features = model(
                ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)
            )
        yield features
