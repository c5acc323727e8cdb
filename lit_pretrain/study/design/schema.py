"""What a study's config holds."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pytorch_lightning import Callback

from lit_pretrain.datamodules import DataModule
from lit_pretrain.datamodules.base import Budget, TrainingSplit
from lit_pretrain.errors import require
from lit_pretrain.layers import Preprocessing
from lit_pretrain.modules import Classifier, FineTuner, LayerPlan, LinearProbe
from lit_pretrain.rivals import Rival

StudyBudget = Budget | Literal["pool"]
FOLDS = 3


@dataclass
class Stack:
    """A network, and how it is pretrained.

    Args:
        layers: From the bottom up, as `Pretrainer` takes them. With none, the model is linear.
        preprocessing: Fitted on the data, and kept in the network.
        batch_size: For pretraining.
        shuffle: Whether each epoch of pretraining has an order of its own.
        callbacks: For pretraining.
    """

    layers: dict[str, LayerPlan]
    preprocessing: list[Preprocessing] | None = None
    batch_size: int = 128
    shuffle: bool = True
    callbacks: list[Callback] | None = None


@dataclass
class Recipe:
    """How a network is trained on labels.

    Args:
        model: A `FineTuner` or a `LinearProbe`, without layers: the method supplies those.
        steps: The number of updates, whatever the number of labels.
        epochs: The number of passes. With both, a model trains for whichever is longer.
        batch_size: For training.
        shuffle: Whether each epoch has an order of its own.
        callbacks: Such as `Rollback`.
    """

    model: Classifier
    steps: int | None = None
    epochs: int | None = None
    batch_size: int = 64
    shuffle: bool = True
    callbacks: list[Callback] | None = None


@dataclass
class StageSpec:
    """One stage of a method. Set one field.

    Args:
        pretrain: The split to pretrain on.
        reinitialise: The layers that the next stage starts afresh.
        finetune: The name of a recipe for a `FineTuner`.
        probe: The name of a recipe for a `LinearProbe`.
        rival: A model from outside, which is then the method's only stage.
    """

    pretrain: TrainingSplit | None = None
    reinitialise: list[str] | None = None
    finetune: str | None = None
    probe: str | None = None
    rival: Rival | None = None


@dataclass
class Method:
    """A list of stages.

    Args:
        stages: In order. The last one fine-tunes or probes.
        network: The one network that it uses. By default, each of the study's topologies.
    """

    stages: list[StageSpec]
    network: str | None = None


@dataclass
class Transitions:
    """Makes a transfer study, by dividing the data's classes into a source and a target.

    Args:
        pairs: Each is the source's classes, then the target's.
        both_ways: Whether each pair also runs in reverse.
        per_class: How many training examples to take of each class.
    """

    pairs: list[tuple[list[int | str], list[int | str]]]
    both_ways: bool = False
    per_class: int | None = None


@dataclass
class Design:
    """A study.

    Args:
        data: One of our data modules, or a subclass of `DataModule`.
        labels: The budgets: how many labelled examples each model trains on. With `all`, it trains
            on the pool to find where to stop, and then again with the validation examples too.
            With `pool`, it trains on all that its fold doesn't hold out.
        networks: By name.
        recipes: By name.
        methods: By name. On the command line, `--methods "[a, b]"` runs only those.
        folds: How often each model is trained, each time with other labels and another seed.
            One number, or one for each budget, such as `{1000: 5, all: 1}`.
        drop_after: After so many folds, a method that is clearly behind another with the same
            ingredients is given up. By default, none is.
        pretrain_once: Whether all folds share one pretraining on the unlabelled or source data.
            It saves time, but the intervals then leave out the luck of pretraining.
        topologies: The networks that methods without one of their own use. By default, the first.
        only_methods: The methods to run. By default, all.
        increments: The sizes that stages on the `increment` split pass through, besides `labels`.
        transitions: The tasks of a transfer study.
        contrasts: Pairs of a method and its control, to report besides the usual ones.
        accelerator: Where models train. With GPUs, they are spread over all.
        precision: Lightning's setting.
        workers: How many models train at once. By default, one for each core or GPU.
        dask: The address of a Dask scheduler, whose workers then do the training.
        reuse: Other studies' folders. A stage that one of them has finished is copied from it.
    """

    data: DataModule
    labels: list[StudyBudget]
    networks: dict[str, Stack]
    recipes: dict[str, Recipe]
    methods: dict[str, Method]
    folds: int | dict[Any, int] = FOLDS
    drop_after: int | None = None
    pretrain_once: bool = False
    topologies: list[str] | None = None
    only_methods: list[str] | None = None
    increments: list[int] | None = None
    transitions: Transitions | None = None
    contrasts: list[tuple[str, str]] | None = None
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["32-true", "64-true", "bf16-mixed"] = "32-true"
    workers: int | None = None
    dask: str | None = None
    reuse: list[Path] | None = None

    def __post_init__(self) -> None:
        require(self.labels, "labels needs at least one budget, such as [100].")
        require(
            min(map(self.folds_at, self.labels)) >= 1, f"folds must be 1 or more, not {self.folds}."
        )
        require(
            self.transitions is None or all(isinstance(n, int) for n in self.labels),
            "A transfer study's tasks differ in size, so its labels must be numbers.",
        )
        require(
            self.drop_after is None or (self.drop_after >= 2 and self.transitions is None),
            "drop_after takes 2 folds or more, and a study without transitions.",
        )
        require(self.workers is None or self.workers >= 1, "workers must be 1 or more.")
        require(self.networks and self.chosen_methods, "A study needs a network and a method.")
        require(
            self.data.labels is None and self.data.fold == 0,
            "A study sets the data's labels and fold itself. Use --labels and --folds.",
        )
        require(
            self.transitions is None or self.transitions.pairs,
            "transitions needs at least one pair of a source and a target.",
        )
        for name, stack in self.networks.items():
            require(stack.batch_size >= 1, f"Network {name} needs a batch_size of 1 or more.")
        for name in self.topologies or ():
            _known("network", name, self.networks)
        for name in [name for pair in self.contrasts or () for name in pair]:
            _known("method", name, self.methods)
        for name, recipe in self.recipes.items():
            _check_recipe(name, recipe)
        for name in self.chosen_methods:
            _known("method", name, self.methods)
            self._check_method(name, self.methods[name])

    @property
    def chosen_methods(self) -> list[str]:
        return list(dict.fromkeys(self.methods if self.only_methods is None else self.only_methods))

    @cached_property
    def budgets(self) -> dict[int, StudyBudget]:
        """By the number of labels that a fold trains on, from the smallest up."""
        counted = {n if isinstance(n, int) else self.mean_labels(n): n for n in self.labels}
        return dict(sorted(counted.items()))

    @property
    def stops_by_validation(self) -> bool:
        """Whether any of its models might look at validation data while it trains."""
        stages = (spec for name in self.chosen_methods for spec in self.methods[name].stages)
        recipes = (self.recipes[name] for spec in stages if (name := spec.finetune or spec.probe))
        return "all" in self.labels or any(
            recipe.callbacks
            or recipe.model.make_scheduler
            or recipe.model.training_split == "increment"
            for recipe in recipes
        )

    def mean_labels(self, budget: Literal["all", "pool"]) -> int:
        """How many a fold trains on, at that budget."""
        folds = [self.data.variant(fold=fold) for fold in range(self.folds_at(budget))]
        return round(fmean(f.label_count if budget == "all" else len(f.parts.pool) for f in folds))

    def folds_at(self, budget: StudyBudget) -> int:
        if isinstance(self.folds, int):
            return self.folds
        return {str(key): folds for key, folds in self.folds.items()}.get(str(budget), FOLDS)

    def is_rival(self, method: str) -> bool:
        return any(spec.rival for spec in self.methods[method].stages)

    def networks_of(self, method: str) -> list[str]:
        if self.is_rival(method):
            return [""]
        own = self.methods[method].network
        return [own] if own else list(dict.fromkeys(self.topologies or list(self.networks)[:1]))

    def _check_method(self, name: str, method: Method) -> None:
        if self.is_rival(name):
            stages = [value for spec in method.stages for value in vars(spec).values() if value]
            require(len(stages) == 1, f"Method {name} has a rival, which must be its only stage.")
            return
        last = method.stages[-1] if method.stages else StageSpec()
        require(last.finetune or last.probe, f"Method {name} must end with finetune or probe.")
        for spec in method.stages:
            require(
                sum(value is not None for value in vars(spec).values()) == 1,
                f"A stage of method {name} needs one of pretrain, reinitialise, finetune or probe.",
            )
            for recipe, kind in ((spec.finetune, FineTuner), (spec.probe, LinearProbe)):
                if recipe is not None:
                    _known("recipe", recipe, self.recipes)
                    require(
                        isinstance(self.recipes[recipe].model, kind),
                        f"In method {name}, recipe {recipe}'s model must be a {kind.__name__}.",
                    )
        pretraining = [index for index, spec in enumerate(method.stages) if spec.pretrain]
        for spec in method.stages[: max(pretraining, default=0)]:
            require(
                not (spec.finetune or spec.probe),
                f"Method {name} is out of order: a network with a head can't be pretrained.",
            )
            require(
                "head" not in (spec.reinitialise or ()),
                f"Method {name} has no head to reinitialise before it pretrains.",
            )
        for network in self.networks_of(name):
            _known("network", network, self.networks)
            for layer in [layer for spec in method.stages for layer in spec.reinitialise or ()]:
                _known(
                    f"layer of {network}",
                    layer.partition(".")[0],
                    ["head", *self.networks[network].layers],
                )


def _check_recipe(name: str, recipe: Recipe) -> None:
    lengths = [length for length in (recipe.steps, recipe.epochs) if length is not None]
    require(lengths and min(lengths) >= 1, f"Recipe {name} needs steps or epochs, of 1 or more.")
    require(recipe.batch_size >= 1, f"Recipe {name} needs a batch_size of 1 or more.")
    model = recipe.model
    require(
        (model.layer_patterns, model.preprocessing_patterns, model.pretrained) == (None,) * 3,
        f"Recipe {name} can't set layers, preprocessing or pretrained: the method supplies them.",
    )


def _known(kind: str, name: str, names: Collection[str]) -> None:
    require(name in names, f"No {kind} is named {name}. Choose from: {', '.join(names)}.")
