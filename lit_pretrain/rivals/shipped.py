"""The rivals that come with the package."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from lit_pretrain.datamodules import DataModule
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import (
    AsSignal,
    Backbone,
    Layer,
    Preprocessing,
    RandomKernels,
    Standardisation,
)
from lit_pretrain.rivals.rival import Rival

TREES, TREES_FOR_TUNING, MOST_LEAVES = 300, 50, 4096
# With uneven classes, a leaf weighs as much as this many of the rarest class. Grown to single
# examples, a tree would pay no heed to the weights.
RARE_IN_A_LEAF = 2
RIDGE_PENALTIES = (10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0)


class LinearModel(Rival):
    """Logistic regression, or ridge regression for a quantity."""

    def candidates(self, data: DataModule) -> Iterator[Any]:
        from sklearn.linear_model import LogisticRegression, Ridge

        for penalty in (1.0, 10.0, 0.1, 100.0, 0.01):  # A tie goes to the first.
            regression = data.dataset.regression
            yield Ridge(penalty) if regression else LogisticRegression(C=1 / penalty, max_iter=300)


class ExtraTrees(Rival):
    """Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), from scikit-learn."""

    def candidates(self, data: DataModule) -> Iterator[Any]:
        from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

        labels = data.split("train").labels
        kind = ExtraTreesRegressor if data.dataset.regression else ExtraTreesClassifier
        settings = {
            "max_leaf_nodes": MOST_LEAVES if len(labels) > MOST_LEAVES else None,
            "random_state": data.seed_for("train") % 2**32,
        }
        if data.metric != "balanced_error":
            yield kind(TREES, **settings)
            return
        rarest = int(labels.bincount().min())
        least = min(RARE_IN_A_LEAF / rarest, 0.5) / data.num_classes
        for share in (least, 0.0):
            yield kind(TREES, min_weight_fraction_leaf=share, **settings)

    def for_tuning(self, estimator: Any) -> Any:
        from sklearn.base import clone

        return clone(estimator).set_params(n_estimators=min(TREES, TREES_FOR_TUNING))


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
    """A linear model on the top features of a backbone from timm.

    Args:
        backbone: Its name in timm. The weights are downloaded from Hugging Face on first use.
    """

    def __init__(self, backbone: str = "resnet18.a1_in1k") -> None:
        self.backbone = backbone

    def layers(self) -> dict[str, Layer]:
        return {"backbone": Backbone(self.backbone)}


class RandomConvolutions(Rival):
    """For signals: a ridge on `RandomKernels`, whose penalty is chosen by leaving one out."""

    def layers(self) -> dict[str, Layer]:
        return {"kernels": RandomKernels()}

    def preprocessing(self, data: DataModule) -> list[Preprocessing]:
        signal, is_table = data.input_format.signal, data.input_format.values == "table"
        if signal is None:
            raise ConfigError("RandomConvolutions is for signals. If these are, add --signal yes.")
        scaling = [] if is_table else [Standardisation(0.0, per_channel=True)]
        return [AsSignal(signal.channels, signal.channels_last), *scaling]

    def candidates(self, data: DataModule) -> Iterator[Any]:
        from sklearn.linear_model import RidgeClassifierCV, RidgeCV

        yield (RidgeCV if data.dataset.regression else RidgeClassifierCV)(RIDGE_PENALTIES)
