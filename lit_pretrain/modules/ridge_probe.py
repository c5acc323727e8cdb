import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import SGD, Optimizer

from lit_pretrain import metrics
from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.datamodules.adapters import DataAdapter
from lit_pretrain.datamodules.features import Features
from lit_pretrain.errors import require
from lit_pretrain.layers import Backbone, Network
from lit_pretrain.layers.head import RegressionHead
from lit_pretrain.modules import ridge
from lit_pretrain.modules.linear_probe import LinearProbe
from lit_pretrain.modules.probe_search import ProbeSearch, Scaling, Setting
from lit_pretrain.noise import Noise
from lit_pretrain.runtime import lightning_internals
from lit_pretrain.transforms import Symmetries

# The choices are made on so many examples at most, since their cost grows as the cube.
MOST_SEARCHED, SEARCHED_OF_A_CLASS = 300, 2
CENTRE = 0.6

RowsOf = Callable[[Examples], Tensor]


class RidgeProbe(LinearProbe):
    """Solves for a linear head on frozen features, and tunes itself without validation data.

    It chooses the penalty and, on a `Backbone`, the depth, a centre crop, flips and turns, by the
    squared error of each example when that example's group is left out. Those same answers set
    the scale of its logits. A `FineTuner` that follows it keeps the crop, the flips and the turns.

    Args:
        flips: Whether mirrored images keep their label. By default, a backbone's data decides.
        turns: Likewise for images turned by right angles.
        crop: The share of each side to look at. By default the data decides between 1 and 0.6.
    """

    takes_replicas = False

    def __init__(
        self,
        flips: bool | None = None,
        turns: bool | None = None,
        crop: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(crop is None or 0 < crop <= 1, f"crop must be above 0 and up to 1, not {crop}.")
        require(self.scale_features, "A RidgeProbe always scales its features.")
        self.flips, self.turns, self.crop = flips, turns, crop

    def adapt(self, network: Network, adapter: DataAdapter, noise: Noise) -> None:
        require(isinstance(adapter.data, DataModule), "A RidgeProbe needs one of our data modules.")
        require(
            _backbone_of(network) or not self.crop,
            "A RidgeProbe's crop needs a Backbone as the first layer.",
        )
        if self.flips or self.turns:
            Symmetries().check(network.input_shape)
        super().adapt(network, adapter, noise)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            lightning_internals.limit_epochs(self.trainer, 1)

    def on_train_epoch_start(self) -> None:
        self.begin_epoch("supervised")
        self._solve()  # Not before now, since a callback may have just reinitialised a layer.

    def new_optimizer(self) -> tuple[Optimizer, Any]:
        """Lightning counts a run's length in an optimiser's steps, so one idle step is taken."""
        return SGD(self.trained_part(self.network).parameters(), lr=0.0), None

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        self.trainer.should_stop = True
        self.network.untrained.clear()
        head = self.trained_part(self.network)
        return torch.stack([0 * parameter.sum() for parameter in head.parameters()]).sum()

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        super().on_save_checkpoint(saved)
        saved["choices"] = self.choices

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        super().on_load_checkpoint(saved)
        stored, self.choices = saved["network"], saved["choices"]
        if backbone := _backbone_of(self.network):
            backbone.resize.crop_to(next(iter(stored["layers"].values()))["init_args"]["crop"])

    @torch.no_grad()
    def scores_of(self, network: Network, examples: Examples) -> Tensor:
        features = Features(network)(examples).view(-1, *network.feature_shape)
        scores: Tensor = self.trained_part(network)(features.to(next(network.parameters())))
        return scores.cpu()

    def head_for(self, labelled: ridge.Rows, penalty: float, rows_of: RowsOf) -> ridge.Solution:
        """Once the choices are made. `rows_of` gives any examples' features, scaled alike."""
        return ridge.solve(labelled, penalty)

    def _death(self, network: Network, adapter: DataAdapter) -> None:
        """It changes no layer, and the check would compute a backbone's features again."""

    @torch.no_grad()
    def _solve(self) -> None:
        network, data = self.network, self.adapters[0].data
        train = data.split(self.training_split)
        searched = train[: max(MOST_SEARCHED, SEARCHED_OF_A_CLASS * len(network.classes))]
        search = ProbeSearch(Features(network), searched, self.problem_of(searched))
        chosen = search.best(*self._candidates())
        # A backbone's views cost too much for more, and any other's are only there if asked for.
        viewed = searched if _backbone_of(network) else train
        upright, changed = search.features(train), search.changed(chosen.symmetries, viewed)
        scaling, whole = Scaling.of(upright, chosen.spans), self.problem_of(train)
        places = torch.cat([torch.arange(len(view)) for view in (upright, *changed)])
        # An example without further views counts as much as one with them.
        weights = whole.weights.clone()
        weights[len(viewed) :] *= 1 + len(changed)
        rows = torch.cat([scaling(view) for view in (upright, *changed)])
        head = self.head_for(
            ridge.Rows(rows, whole.targets[places], weights[places]),
            chosen.trial.penalty,
            lambda examples: scaling(search.features(examples)),
        )
        if not network.regression:
            answers = chosen.trial.answers
            head = head.scaled(metrics.sharpness(answers, searched.labels, search.problem.weights))
        _install(network, scaling, head)
        network.symmetries = [name for name, is_on in vars(chosen.symmetries).items() if is_on]
        self.choices = _in_words(chosen)

    def _candidates(self) -> tuple[list[float], list[bool], list[bool]]:
        if (backbone := _backbone_of(self.network)) is None:
            return [1.0], [bool(self.flips)], [bool(self.turns)]
        own = backbone.resize.crop
        crops = [self.crop] if self.crop else [own] if own < 1 else [1.0, CENTRE]
        flips, turns = ([False, True] if on is None else [on] for on in (self.flips, self.turns))
        return crops, flips, turns

    def problem_of(self, examples: Examples) -> ridge.Problem:
        data, head, labels = self.adapters[0].data, self.network.head, examples.labels
        weights = metrics.example_weights(data.metric, labels).float()
        if isinstance(head, RegressionHead):
            targets = (labels[:, None] - head.centre.cpu()) / head.spread.cpu()
        else:
            targets = F.one_hot(labels, data.num_classes).float()
        return ridge.Problem(targets, weights, data.units_of(examples))


def _backbone_of(network: Network) -> Backbone | None:
    bottom = next(iter(network.layers.values()), None)
    return bottom if isinstance(bottom, Backbone) else None


def _install(network: Network, scaling: Scaling, solution: ridge.Solution) -> None:
    """With features of about unit deviation, which is what fine-tuning's rates assume."""
    head, step = network.head, network.feature_scaling
    assert head is not None and step is not None
    factor, columns = math.sqrt(len(scaling.columns)), scaling.columns
    step.mean.view(-1)[columns] = scaling.mean.to(step.mean)
    step.deviation.view(-1)[columns] = scaling.deviation.to(step.mean) / factor
    head.weight.zero_()[:, columns] = solution.weight.to(head.weight) / factor
    head.bias.copy_(solution.bias)


def _in_words(chosen: Setting) -> list[str]:
    return [
        f"features from {chosen.depth}",
        f"a ridge penalty of {chosen.trial.penalty:g}",
        *[f"the central {chosen.crop:.0%} of each side"] * (chosen.crop < 1),
        *["mirrored copies in training"] * chosen.symmetries.flips,
        *["turned copies in training"] * chosen.symmetries.turns,
    ]
