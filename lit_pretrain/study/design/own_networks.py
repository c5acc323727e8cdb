"""The networks and recipes of a proposed study that learn from the user's data alone."""

import math

from lit_pretrain.datamodules import Files
from lit_pretrain.inputs.axes import is_long
from lit_pretrain.inputs.reader import usual_side, with_longer_side
from lit_pretrain.settings.parser import Config, config_of
from lit_pretrain.study.design.preferences import Preferences

FEWEST_UPDATES, FEWEST_EPOCHS = 400, 15
PRETRAINING_UPDATES = {"dense": 600, "convolutional": 200}
# The first layer's stride brings its maps down to this size at most.
LARGEST_MAPS = 32
SMALLEST_IMAGE = 8
FILTERS = (32, 64, 96, 96)
# Images above this size are pretrained on patches.
LARGEST_WHOLE = 64
# Of the noise that score matching adds to standardised input.
NOISE = 0.7
DISTORTIONS = {"rotation": 10, "scale": 0.1, "shift": 0.06}


def network(data: Files) -> tuple[str, Config]:
    return ("convolutional", _convolutional(data)) if are_images(data) else ("dense", _dense(data))


def recipes(data: Files, preferences: Preferences) -> dict[str, Config]:
    """Each has a fixed length, so that no label is spent on deciding when to stop."""
    return {"strong": _strong(data, preferences), "linear": _linear()}


def are_images(data: Files) -> bool:
    return len(data.dims) == 3 and min(data.dims[1:]) >= SMALLEST_IMAGE


def may_be_turned(data: Files) -> bool:
    """A long array of plain numbers may hold several sensors, which a turn would blend."""
    return data.input_format.are_pixels or not _is_long_array(data)


def _is_long_array(data: Files) -> bool:
    return bool(data.input_format.array and is_long(data.dims))


def _dense(data: Files) -> Config:
    def plan(size: int, noise: float) -> Config:
        layer = config_of("Dense", size=size, hidden="NoisyReLU", visible=_gaussian(noise))
        return _plan(
            layer,
            config_of("DenoisingScoreMatching", noise=noise),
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
    size, preprocessing = list(data.dims[1:]), [config_of("Standardisation", per_channel=True)]
    # The images may have been kept in more detail for a backbone.
    is_detailed = data.input_format.are_pixels and data.options.image_size is None
    if is_detailed and max(size) > (side := usual_side(max(size))) and not _is_long_array(data):
        size = list(with_longer_side(size[0], size[1], side))
        preprocessing.insert(0, config_of("Resize", size=size))
    stride, is_large = math.ceil(max(size) / LARGEST_MAPS), max(size) > LARGEST_WHOLE
    layers = {}
    for depth, filters in enumerate(FILTERS):
        step, kernel = (1, 3) if depth else (stride, max(5, 2 * stride + 1))
        maps = [math.ceil(side / step) for side in size]
        # In a photo, what matters may lie anywhere, so the top keeps only each map's maximum.
        is_top = depth + 1 == len(FILTERS)
        pool = maps if is_top and is_large else [2 if side >= 6 else 1 for side in maps]
        visible = "NoisyReLU" if depth else _gaussian(NOISE)
        layer = config_of(
            "Convolutional", filters=filters, kernel=kernel, stride=step, padding="same",
            pool=pool, hidden="NoisyReLU", visible=visible,
        )  # fmt: skip
        rule = (
            "ContrastiveDivergence" if depth else config_of("DenoisingScoreMatching", noise=NOISE)
        )
        layers[f"conv{depth + 1}"] = plan = _plan(
            layer, rule, 5e-4 if depth else 1e-3, PRETRAINING_UPDATES["convolutional"]
        )
        if is_large and (patch := kernel + 5 * step) < min(size):
            plan["patches"] = {"size": patch, "count": 4}
        size = [side // window for side, window in zip(maps, pool, strict=True)]
    return {"preprocessing": preprocessing, "batch_size": 16, "layers": layers}


def _plan(layer: Config, rule: Config | str, lr: float, steps: int) -> Config:
    schedule = {"optimizer": "adam", "lr": lr, "schedule": "linear", "min_steps": steps}
    return {"layer": layer, "rule": rule, **schedule}


def _strong(data: Files, preferences: Preferences) -> Config:
    settings: Config = {"dropout": 0.1}
    if are_images(data):
        # Only on the user's word: a mirrored letter or part may be another one.
        symmetries = {"flips": bool(preferences.flips), "turns": bool(preferences.turns)}
        both = [config_of("Symmetries", **symmetries), config_of("Augmentation", **DISTORTIONS)]
        changes = both if any(symmetries.values()) else DISTORTIONS
        settings = {"batch_norm": True, "augmentation": changes if may_be_turned(data) else None}
    optimizer = config_of("AdamW", lr=0.003, weight_decay=0.1)
    return {
        "model": config_of("FineTuner", optimizer=optimizer, schedule="one_cycle", **settings),
        "steps": FEWEST_UPDATES,
        "epochs": FEWEST_EPOCHS,
        "batch_size": 32 if len(data.dataset.pool) < 5000 else 128,
    }


def _linear() -> Config:
    model = config_of(
        "LinearProbe", optimizer=config_of("Adam", lr=0.01), schedule="cosine", l2=0.01
    )
    return {"model": model, "steps": FEWEST_UPDATES, "epochs": 5, "batch_size": 64}


def _gaussian(sigma: float) -> Config:
    return config_of("Gaussian", sigma=sigma, energy="denoising")
