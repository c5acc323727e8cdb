"""A study that suits a user's own files, as a config."""

from collections.abc import Sequence

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import require
from lit_pretrain.settings.parser import Config
from lit_pretrain.study.design import own_networks
from lit_pretrain.study.design.backbone_methods import FULL_SIZE, BackboneMethods
from lit_pretrain.study.design.own_methods import SELF_TRAINING, OwnMethods
from lit_pretrain.study.design.preferences import Effort, Preferences

FOLDS = 5
FOLDS_BEFORE_DROPPING = 2
# The longer side at which images are kept for a backbone.
DETAIL: dict[Effort, int] = {"quick": 128, "normal": FULL_SIZE, "thorough": FULL_SIZE}
# With fewer labels, extra trees beat boosting.
FEWEST_LABELS_TO_BOOST = 1000
# With more labels, or a smaller pool for each, guesses have little to add.
MOST_LABELS_TO_GUESS, SMALLEST_POOL = 1000, 0.5
# Up to this side, a network of ours can self-train in the time that a backbone's probe takes.
LARGEST_SELF_TRAINED = 32
# Each method that uses unlabelled data, and the same without.
TWINS = {
    "backbone-propagated": "backbone-probe",
    "backbone-self-trained": "backbone-finetune",
    "backbone-contrastive": "backbone-finetune",
    "self-trained": "strong-scratch",
    "propagated-self-trained": "strong-scratch",
    "strong-pretrained": "strong-scratch",
    "contrastive": "strong-scratch",
    "propagated": "wide-probe",
    "hebbian": "wide-probe",
}


def detail_for(preferences: Preferences, named: Sequence[str] | None) -> int | None:
    """The data's `largest_side`, which must be known before the data is read."""
    is_wanted = named is None or any(name.startswith(("backbone-", "imagenet-")) for name in named)
    return DETAIL[preferences.effort] if preferences.allows_backbones and is_wanted else None


def propose(data: Files, preferences: Preferences, named: Sequence[str] | None = None) -> Config:
    """With the methods that suit the effort, or else with those that are named."""
    are_images = own_networks.are_images(data)
    own = OwnMethods(data, preferences)
    networks, recipes, methods = own.networks(), Config(), own.methods() | _rivals(data)
    require(
        are_images or not (preferences.backbone and preferences.allows_backbones),
        f"--backbone needs images of {own_networks.SMALLEST_IMAGE} pixels or more a side.",
    )
    if are_images and preferences.allows_backbones:
        backbones = BackboneMethods(data, preferences)
        networks, recipes = networks | backbones.networks(), backbones.recipes()
        methods = backbones.methods() | methods
    if named is None:
        tried = _tried(data, preferences)
        named = [name for name in methods if name in tried]
    if set(named) <= methods.keys():  # Otherwise the refusal lists them all.
        methods = {name: methods[name] for name in named}
    recipes |= own.recipes(self_trains=bool(SELF_TRAINING & methods.keys()))
    used = {own.name, *(method.get("network") for method in methods.values())}
    is_slow = own.name == "convolutional" or len(data.dataset.pool) >= FEWEST_LABELS_TO_BOOST
    return {
        "labels": ["pool"],
        "folds": FOLDS,
        "drop_after": FOLDS_BEFORE_DROPPING if is_slow and preferences.effort == "normal" else None,
        "pretrain_once": data.dataset.source is not None,
        "networks": {name: stack for name, stack in networks.items() if name in used},
        "recipes": {name: recipes[name] for name in _recipes_of(methods)},
        "methods": methods,
        "contrasts": [list(pair) for pair in TWINS.items() if set(pair) <= methods.keys()] or None,
    }


def _recipes_of(methods: Config) -> list[str]:
    stages = (stage for method in methods.values() for stage in method["stages"])
    return [name for stage in stages if (name := stage.get("finetune") or stage.get("probe"))]


def _rivals(data: Files) -> dict[str, Config]:
    linear = "ridge-regression" if data.dataset.regression else "logistic-regression"
    kinds = {
        "extra-trees": "ExtraTrees",
        "gradient-boosting": "GradientBoosting",
        linear: "LinearModel",
    }
    if data.input_format.signal:
        kinds["random-convolutions"] = "RandomConvolutions"
    if data.input_format.are_pixels and len(data.dims) == 3:
        kinds["imagenet-probe"] = "ImageNetProbe"
    return {name: {"stages": [{"rival": kind}]} for name, kind in kinds.items()}


def _tried(data: Files, preferences: Preferences) -> set[str]:
    are_images, effort = own_networks.are_images(data), preferences.effort
    linear = {"logistic-regression", "ridge-regression"}
    tried = {
        "backbone-probe",
        "random-convolutions",
        "extra-trees",
        *_with_unlabelled(data, preferences),
    }
    if effort == "quick":
        return tried if are_images else tried | linear
    tried |= {"backbone-finetune", "strong-scratch", "reuse", "llr", *linear}
    tried |= {"random-probe", "wide-probe"} if effort == "thorough" else set()
    # They seldom win, but on a table they cost little.
    tried |= set() if are_images or data.input_format.signal else {"random-probe", "probe"}
    may_win = effort == "thorough" or len(data.dataset.pool) >= FEWEST_LABELS_TO_BOOST
    return tried | {"gradient-boosting"} if may_win and not are_images else tried


def _with_unlabelled(data: Files, preferences: Preferences) -> set[str]:
    labels, pool = len(data.dataset.pool), len(data.dataset.unlabelled or ())
    if preferences.effort == "thorough":
        pretraining = {
            "strong-pretrained",
            "probe",
            "hebbian",
            "contrastive",
            "backbone-contrastive",
        }
        return {*pretraining, *(TWINS if pool else ())}
    may_guess = labels <= MOST_LABELS_TO_GUESS and pool >= SMALLEST_POOL * labels
    if data.dataset.regression or not may_guess:
        return set() if preferences.effort == "quick" else {"strong-pretrained"}
    if preferences.effort == "quick":
        return {"backbone-propagated"}
    if own_networks.are_images(data):
        is_small = max(data.dims[1:]) <= LARGEST_SELF_TRAINED
        own = {"self-trained"} if is_small or not preferences.allows_backbones else set()
        return {"backbone-propagated", *own}
    # Signals that are alike needn't be close step by step, which is what a graph would go by.
    return {"self-trained" if data.input_format.signal else "propagated-self-trained"}
