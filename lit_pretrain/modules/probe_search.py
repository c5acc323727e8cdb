"""Chooses a probe's crop, depth, flips, turns and penalty, on its training labels alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import torch
from torch import Tensor

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.features import Features
from lit_pretrain.layers import Backbone
from lit_pretrain.modules import ridge
from lit_pretrain.transforms import Symmetries

# No feature is divided by less than this share of its depth's typical deviation.
FLOOR = 0.3


@dataclass(frozen=True)
class Setting:
    """One way to read the features, and how well it does on examples that are held out."""

    crop: float
    depth: str
    spans: list[slice]
    symmetries: Symmetries
    trial: ridge.Trial


@dataclass(frozen=True)
class Scaling:
    """Centres the features of some depths, and gives each depth an equal share of a unit row."""

    columns: Tensor
    mean: Tensor
    deviation: Tensor

    @classmethod
    def of(cls, features: Tensor, spans: list[slice]) -> "Scaling":
        variance, mean = torch.var_mean(features, 0, correction=0)
        deviations = []
        for own in (variance[span] for span in spans):
            floored = own.clamp(min=FLOOR**2 * float(own.mean()) or 1.0)
            length = float((own / floored).sum()) * len(spans) or 1.0
            deviations.append((floored * length).sqrt())
        columns = torch.cat([torch.arange(span.start, span.stop) for span in spans])
        return cls(columns, mean[columns], torch.cat(deviations))

    def __call__(self, features: Tensor) -> Tensor:
        return features[:, self.columns].sub_(self.mean).div_(self.deviation)


class ProbeSearch:
    """First the crop and the depth, and then the symmetries, so that few views are computed."""

    def __init__(self, features: Features, examples: Examples, problem: ridge.Problem) -> None:
        self.features, self.examples, self.problem = features, examples, problem
        layers = list(features.network.layers.values())
        self._bottom, self._top = layers[:1], layers[-1:]

    def best(self, crops: Sequence[float], flips: Sequence[bool], turns: Sequence[bool]) -> Setting:
        """It leaves the network with the chosen crop."""
        plain = min((own for crop in crops for own in self._at_each_depth(crop)), key=_error)
        self._crop_to(plain.crop)
        allowed = [Symmetries(*pair) for pair in product(flips, turns)]
        upright = self.features(self.examples)
        scaling = Scaling.of(upright, plain.spans)

        def with_views(symmetries: Symmetries) -> Setting:
            views = [upright, *self.changed(symmetries, self.examples)]
            trial = ridge.best_trial(list(map(scaling, views)), self.problem)
            return replace(plain, symmetries=symmetries, trial=trial)

        return min((plain if s == plain.symmetries else with_views(s) for s in allowed), key=_error)

    def changed(self, symmetries: Symmetries, examples: Examples) -> list[Tensor]:
        """The examples' features under each view but the upright one."""
        views = symmetries.views(examples.shape) if symmetries != Symmetries() else []
        return [self.features(examples, view) for view in views]

    def _at_each_depth(self, crop: float) -> list[Setting]:
        self._crop_to(crop)
        features = self.features(self.examples)
        depths = {"the top": slice(0, math.prod(self.features.network.feature_shape))}
        for layer in self._top:
            depths = layer.depth_spans if isinstance(layer, Backbone) else depths
        choices = {"all depths": list(depths.values())} if len(depths) > 1 else {}
        choices |= {name: [span] for name, span in reversed(depths.items())}
        return [
            Setting(crop, name, spans, Symmetries(), self._trial(features, spans))
            for name, spans in choices.items()
        ]

    def _trial(self, features: Tensor, spans: list[slice]) -> ridge.Trial:
        return ridge.best_trial([Scaling.of(features, spans)(features)], self.problem)

    def _crop_to(self, share: float) -> None:
        for layer in self._bottom:
            if isinstance(layer, Backbone):
                layer.resize.crop_to(share)


def _error(setting: Setting) -> float:
    return setting.trial.error
