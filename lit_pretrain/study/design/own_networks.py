"""The networks of a proposed study that learn from the user's data alone."""

import math

from lit_pretrain.datamodules import Files
from lit_pretrain.inputs.reader import usual_side, with_longer_side
from lit_pretrain.settings.parser import Config, config_of

PRETRAINING_UPDATES = {"dense": 600, "convolutional": 200}
# The first layer's stride brings its maps down to this size at most.
LARGEST_MAPS = 32
SMALLEST_IMAGE = 8
FILTERS = (32, 64, 96, 96)
# The same two for a signal.
LONGEST_MAPS, SIGNAL_FILTERS = 256, (16, 32, 48, 48)
# Its filters have few weights, so an RBM's usual 0.01 would let nothing reach the top.
SIGNAL_INIT = 0.05
# Images above this size are pretrained on patches.
LARGEST_WHOLE = 64
# Of the noise that score matching adds to standardised input.
NOISE = 0.7
CONTRASTIVE_UPDATES = 300
HEBBIAN_UPDATES, HEBBIAN_BATCH = 500, 10
# The second competitive layer meets maps of about this side.
HEBBIAN_MAPS = 16


def network(data: Files) -> tuple[str, Config]:
    if data.input_format.signal:
        return "convolutional", _along_a_signal(data)
    return ("convolutional", _convolutional(data)) if are_images(data) else ("dense", _dense(data))


def contrasted(stack: Config, view: object, lr: float, batch_size: int) -> Config:
    """The same layers, all trained together on two such views."""
    layers = {name: {"layer": plan["layer"]} for name, plan in stack["layers"].items()}
    bottom, top = next(iter(layers)), next(reversed(layers))
    rule = config_of("Contrastive", augmentation=view)
    plan = _plan(layers[top]["layer"], rule, lr, CONTRASTIVE_UPDATES) | {"from_layer": bottom}
    return stack | {"layers": layers | {top: plan}, "batch_size": batch_size}


def competitive(data: Files) -> Config:
    """Wide and shallow, since only a linear head is trained on it."""

    def plan(lr: float, sharpness: float, **layer: object) -> Config:
        rule = config_of("SoftHebb", sharpness=sharpness)
        schedule = {"lr": lr, "momentum": 0.0, "min_steps": HEBBIAN_UPDATES}
        return {"layer": config_of("Competitive", **layer), "rule": rule, **schedule}

    if not are_images(data):
        flat = {"preprocessing": _dense(data)["preprocessing"], "batch_size": HEBBIAN_BATCH}
        return flat | {"layers": {"h1": plan(0.02, 0.65, filters=512)}}
    size, steps = list(data.dims[1:]), [by_channel(data)]
    if (excess := min(size) / LARGEST_WHOLE) > 1:
        size = [round(side / excess) for side in size]
        steps.insert(0, config_of("Resize", size=size))
    stride = math.ceil(min(size) / HEBBIAN_MAPS)
    layers = {
        "conv1": plan(
            0.08, 1.0, filters=64, kernel=5, power=0.7, pool=stride + 2, pool_stride=stride
        ),
        "conv2": plan(0.02, 0.65, filters=384, kernel=3, pool=4, pool_stride=2, grid=3),
    }
    whitened = [*steps, config_of("PatchWhitening", epsilon=0.1)]
    return {"preprocessing": whitened, "batch_size": HEBBIAN_BATCH, "layers": layers}


def are_images(data: Files) -> bool:
    is_large = len(data.dims) == 3 and min(data.dims[1:]) >= SMALLEST_IMAGE
    return is_large and data.input_format.signal is None


def by_channel(data: Files) -> Config:
    """Unlike a photo's colours, bands and sensors may differ in scale by any factor."""
    floor = {} if data.input_format.are_photos else {"floor": 0.0}
    return config_of("Standardisation", per_channel=True, **floor)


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
    size, preprocessing = list(data.dims[1:]), [by_channel(data)]
    # The images may have been kept in more detail for a backbone.
    is_detailed = data.input_format.are_pixels and data.options.image_size is None
    if (
        is_detailed
        and max(size) > (side := usual_side(max(size)))
        and not data.input_format.is_long_array
    ):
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
        plan = _convolution(depth, filters=filters, kernel=kernel, stride=step, pool=pool)
        layers[f"conv{depth + 1}"] = plan
        if is_large and (patch := kernel + 5 * step) < min(size):
            plan["patches"] = {"size": patch, "count": 4}
        size = [side // window for side, window in zip(maps, pool, strict=True)]
    return {"preprocessing": preprocessing, "batch_size": 16, "layers": layers}


def _along_a_signal(data: Files) -> Config:
    """What matters may lie anywhere, so the top keeps only each filter's mean."""
    signal, layers = data.input_format.signal, {}
    assert signal is not None
    stride = math.ceil(signal.steps / LONGEST_MAPS)
    steps = math.ceil(signal.steps / stride)
    for depth, filters in enumerate(SIGNAL_FILTERS):
        step, width = (1, 5) if depth else (stride, max(9, 2 * stride + 1))
        is_top = depth + 1 == len(SIGNAL_FILTERS)
        pool = steps if is_top else 2 if steps >= 16 else 1
        layers[f"conv{depth + 1}"] = _convolution(
            depth, filters=filters, kernel=[1, width], stride=[1, step], pool=[1, pool],
            pooling="average" if is_top else "max",
        ) | {"init": {"scale": SIGNAL_INIT}}  # fmt: skip
        steps //= pool
    laid_out = config_of("AsSignal", channels=signal.channels, channels_last=signal.channels_last)
    scaling = [] if data.input_format.values == "table" else [by_channel(data)]
    return {"preprocessing": [laid_out, *scaling], "batch_size": 16, "layers": layers}


def _convolution(depth: int, **sizes: object) -> Config:
    visible = "NoisyReLU" if depth else _gaussian(NOISE)
    layer = config_of("Convolutional", **sizes, padding="same", hidden="NoisyReLU", visible=visible)
    rule = "ContrastiveDivergence" if depth else config_of("DenoisingScoreMatching", noise=NOISE)
    return _plan(layer, rule, 5e-4 if depth else 1e-3, PRETRAINING_UPDATES["convolutional"])


def _plan(layer: Config, rule: Config | str, lr: float, steps: int) -> Config:
    schedule = {"optimizer": "adam", "lr": lr, "schedule": "linear", "min_steps": steps}
    return {"layer": layer, "rule": rule, **schedule}


def _gaussian(sigma: float) -> Config:
    return config_of("Gaussian", sigma=sigma, energy="denoising")
