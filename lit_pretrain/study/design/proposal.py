"""A study that suits a user's own files, as a config."""

from collections.abc import Sequence

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import require
from lit_pretrain.settings.parser import Config
from lit_pretrain.study.design import own_networks
from lit_pretrain.study.design.backbone_methods import FULL_SIZE, BackboneMethods
from lit_pretrain.study.design.preferences import Effort, Preferences

FOLDS = 5
FOLDS_BEFORE_DROPPING = 2
# The longer side at which images are kept for a backbone.
DETAIL: dict[Effort, int] = {"quick": 128, "normal": FULL_SIZE, "thorough": FULL_SIZE}
WITH_A_BACKBONE = ("backbone-probe", "backbone-finetune", "imagenet-probe")
# With fewer labels, extra trees beat boosting.
FEWEST_LABELS_TO_BOOST = 1000


def detail_for(preferences: Preferences, named: Sequence[str] | None) -> int | None:
    """The data's `largest_side`, which must be known before the data is read."""
    is_wanted = named is None or set(named) & set(WITH_A_BACKBONE)
    return DETAIL[preferences.effort] if preferences.allows_backbones and is_wanted else None


def propose(data: Files, preferences: Preferences, named: Sequence[str] | None = None) -> Config:
    """With the methods that suit the effort, or else with those that are named."""
    are_images = own_networks.are_images(data)
    name, stack = own_networks.network(data)
    networks, recipes = {name: stack}, own_networks.recipes(data, preferences)
    methods = _own_methods(data, stack) | _rivals(data)
    require(
        are_images or not (preferences.backbone and preferences.allows_backbones),
        f"--backbone needs images of {own_networks.SMALLEST_IMAGE} pixels or more a side.",
    )
    if are_images and preferences.allows_backbones:
        backbones = BackboneMethods(data, preferences)
        networks, recipes = networks | backbones.networks(), recipes | backbones.recipes()
        methods = backbones.methods() | methods
    if named is None:
        named = [name for name in methods if name in _tried(data, preferences.effort, are_images)]
    if set(named) <= methods.keys():  # Otherwise the refusal lists them all.
        methods = {name: methods[name] for name in named}
    twins = ["strong-pretrained", "strong-scratch"]
    is_slow = are_images or len(data.dataset.pool) >= FEWEST_LABELS_TO_BOOST
    return {
        "labels": ["pool"],
        "folds": FOLDS,
        "drop_after": FOLDS_BEFORE_DROPPING if is_slow and preferences.effort == "normal" else None,
        "pretrain_once": data.dataset.source is not None,
        "networks": networks,
        "recipes": recipes,
        "methods": methods,
        "contrasts": [twins] if set(twins) <= methods.keys() else None,
    }


def _own_methods(data: Files, stack: Config) -> dict[str, Config]:
    stages: dict[str, list[Config]] = {
        "strong-scratch": [{"finetune": "strong"}],
        "strong-pretrained": [{"pretrain": "unlabelled"}, {"finetune": "strong"}],
        "random-probe": [{"probe": "linear"}],
        "probe": [{"pretrain": "unlabelled"}, {"probe": "linear"}],
    }
    if data.dataset.source is not None:
        bottom = {"reinitialise": [next(iter(stack["layers"]))]}
        stages["reuse"] = [{"pretrain": "source"}, {"finetune": "strong"}]
        stages["llr"] = [{"pretrain": "source"}, bottom, {"finetune": "strong"}]
    return {name: {"stages": own} for name, own in stages.items()}


def _rivals(data: Files) -> dict[str, Config]:
    linear = "ridge-regression" if data.dataset.regression else "logistic-regression"
    kinds = {
        "extra-trees": "ExtraTrees",
        "gradient-boosting": "GradientBoosting",
        linear: "LinearModel",
    }
    if data.input_format.are_pixels and len(data.dims) == 3:
        kinds["imagenet-probe"] = "ImageNetProbe"
    return {name: {"stages": [{"rival": kind}]} for name, kind in kinds.items()}


def _tried(data: Files, effort: Effort, are_images: bool) -> set[str]:
    linear = {"logistic-regression", "ridge-regression"}
    tried = {"backbone-probe", "extra-trees"}
    if effort == "quick":
        return tried if are_images else tried | linear
    tried |= {"backbone-finetune", "strong-scratch", "strong-pretrained", "reuse", "llr", *linear}
    if effort == "thorough" or not are_images:  # They seldom win, but on a table they cost little.
        tried |= {"random-probe", "probe"}
    may_win = effort == "thorough" or len(data.dataset.pool) >= FEWEST_LABELS_TO_BOOST
    return tried | {"gradient-boosting"} if may_win and not are_images else tried
