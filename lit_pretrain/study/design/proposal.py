"""A study that suits a user's own files, as a config."""

import math
from contextlib import suppress
from typing import Any

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import ConfigError
from lit_pretrain.inputs.axes import is_long
from lit_pretrain.rivals import ImageNetProbe
from lit_pretrain.runtime import hub
from lit_pretrain.settings.parser import Config

FOLDS = 5
FEWEST_UPDATES, FEWEST_EPOCHS, CHECKS = 400, 15, 10
PRETRAINING_UPDATES = {"dense": 600, "convolutional": 200}
# The first layer's stride brings its maps down to this size at most.
LARGEST_MAPS = 32
SMALLEST_IMAGE = 8
FILTERS = (32, 64, 96, 96)
# Images above this size are pretrained on patches.
LARGEST_WHOLE = 64
# Of the noise that score matching adds to standardised input.
NOISE = 0.7


def propose(data: Files, may_download: bool = True) -> Config:
    labelled, are_images = len(data.dataset.pool), _are_images(data)
    name, stack = ("convolutional", _convolutional(data)) if are_images else ("dense", _dense(data))
    methods: dict[str, list[Config]] = {
        "strong-scratch": [{"finetune": "strong"}],
        "strong-pretrained": [{"pretrain": "unlabelled"}, {"finetune": "strong"}],
        "random-probe": [{"probe": "linear"}],
        "probe": [{"pretrain": "unlabelled"}, {"probe": "linear"}],
    }
    if data.dataset.source is not None:
        bottom = {"reinitialise": [next(iter(stack["layers"]))]}
        methods["reuse"] = [{"pretrain": "source"}, {"finetune": "strong"}]
        methods["llr"] = [{"pretrain": "source"}, bottom, {"finetune": "strong"}]
    rivals = {name: [{"rival": kind}] for name, kind in _rivals(data, may_download).items()}
    return {
        "labels": ["pool"],
        "folds": FOLDS,
        "pretrain_once": data.dataset.source is not None,
        "networks": {name: stack},
        "recipes": {
            "strong": _strong(labelled, are_images, _may_be_turned(data)),
            "linear": _linear(),
        },
        "methods": {name: {"stages": stages} for name, stages in (methods | rivals).items()},
        "contrasts": [["strong-pretrained", "strong-scratch"]],
    }


def _are_images(data: Files) -> bool:
    return len(data.dims) == 3 and min(data.dims[1:]) >= SMALLEST_IMAGE


def _may_be_turned(data: Files) -> bool:
    """A long array of plain numbers may hold several sensors, which a turn would blend."""
    wanted = data.input_format
    return wanted.are_pixels or not (wanted.array and is_long(wanted.shape))


def _dense(data: Files) -> Config:
    def plan(size: int, noise: float) -> Config:
        layer = _object("Dense", size=size, hidden="NoisyReLU", visible=_gaussian(noise))
        return _plan(
            layer,
            _object("DenoisingScoreMatching", noise=noise),
            1e-3,
            PRETRAINING_UPDATES["dense"],
        )

    is_table = data.input_format.values == "table"  # Its encoding standardises it.
    return {
        "preprocessing": [] if is_table else ["Standardisation"],
        "batch_size": 64,
        "layers": {"h1": plan(128, NOISE), "h2": plan(64, 1.0)},
    }


def _convolutional(data: Files) -> Config:
    size = list(data.dims[1:])
    stride, is_large = math.ceil(max(size) / LARGEST_MAPS), max(size) > LARGEST_WHOLE
    layers = {}
    for depth, filters in enumerate(FILTERS):
        step, kernel = (1, 3) if depth else (stride, max(5, 2 * stride + 1))
        maps = [math.ceil(side / step) for side in size]
        # In a photo, what matters may lie anywhere, so the top keeps only each map's maximum.
        is_top = depth + 1 == len(FILTERS)
        pool = maps if is_top and is_large else [2 if side >= 6 else 1 for side in maps]
        visible = "NoisyReLU" if depth else _gaussian(NOISE)
        layer = _object(
            "Convolutional", filters=filters, kernel=kernel, stride=step, padding="same",
            pool=pool, hidden="NoisyReLU", visible=visible,
        )  # fmt: skip
        rule = "ContrastiveDivergence" if depth else _object("DenoisingScoreMatching", noise=NOISE)
        layers[f"conv{depth + 1}"] = plan = _plan(
            layer, rule, 5e-4 if depth else 1e-3, PRETRAINING_UPDATES["convolutional"]
        )
        if is_large and (patch := kernel + 5 * step) < min(size):
            plan["patches"] = {"size": patch, "count": 4}
        size = [side // window for side, window in zip(maps, pool, strict=True)]
    preprocessing = [_object("Standardisation", per_channel=True)]
    return {"preprocessing": preprocessing, "batch_size": 16, "layers": layers}


def _plan(layer: Config, rule: Config | str, lr: float, steps: int) -> Config:
    schedule = {"optimizer": "adam", "lr": lr, "schedule": "linear", "min_steps": steps}
    return {"layer": layer, "rule": rule, **schedule}


def _strong(labelled: int, are_images: bool, may_be_turned: bool) -> Config:
    batch_size = 32 if labelled < 5000 else 128
    # No flips: a mirrored letter or part may be another one.
    distortions = {"rotation": 10, "scale": 0.1, "shift": 0.06}
    for_images = {"batch_norm": True, "augmentation": distortions if may_be_turned else None}
    model = _object(
        "FineTuner",
        optimizer=_object("AdamW", lr=0.003, weight_decay=0.1),
        schedule="one_cycle",
        **for_images if are_images else {"dropout": 0.1},
    )
    updates = max(FEWEST_UPDATES, FEWEST_EPOCHS * labelled // batch_size)
    return {
        "model": model,
        "steps": FEWEST_UPDATES,
        "epochs": FEWEST_EPOCHS,
        "batch_size": batch_size,
        "callbacks": [_object("Rollback", every=updates // CHECKS, unit="batch")],
    }


def _linear() -> Config:
    model = _object("LinearProbe", optimizer=_object("Adam", lr=0.01), schedule="cosine", l2=0.01)
    return {"model": model, "steps": FEWEST_UPDATES, "epochs": 5, "batch_size": 64}


def _rivals(data: Files, may_download: bool) -> dict[str, str]:
    linear = "ridge-regression" if data.dataset.regression else "logistic-regression"
    if not _are_images(data):
        return {"gradient-boosting": "GradientBoosting", linear: "LinearModel"}
    if ImageNetProbe.suits(data):
        with suppress(ConfigError):  # Without timm or its weights, the verdict says so.
            if may_download:
                ImageNetProbe().model()
            if may_download or hub.has_timm():
                return {"imagenet-probe": "ImageNetProbe"}
    return {linear: "LinearModel"}


def _gaussian(sigma: float) -> Config:
    return _object("Gaussian", sigma=sigma, energy="denoising")


def _object(name: str, **settings: Any) -> Config:
    return {"class_path": name, "init_args": settings}
