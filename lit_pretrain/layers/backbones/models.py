"""timm's models without their heads. Each is made once in a process, since that takes seconds."""

import copy
import logging
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from lit_pretrain import logs
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers.backbones import hub
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise


def create(name: str, shape: Shape, file: str | None = None) -> Any:
    """With a file's weights, which timm adapts to other channels and sizes, or random ones."""
    import timm

    source = {"file": file, "custom_load": False} if file else None
    size = {"img_size": shape[-1]} if hub.settings_of(name).fixed_input_size else {}
    settings: dict[str, Any] = {"num_classes": 0, "in_chans": shape[0], **size}
    model = timm.create_model(name, bool(file), pretrained_cfg_overlay=source, **settings)
    return model.to(memory_format=torch.channels_last)


def blank(name: str, shape: Shape) -> Any:
    """With the same random weights at every call."""
    return copy.deepcopy(_blank(name, shape))


def weights_in(file: str, name: str, shape: Shape) -> dict[str, torch.Tensor]:
    """They must not be changed in place."""
    status = Path(file).stat()
    return _weights_in(file, name, shape, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2)
def _blank(name: str, shape: Shape) -> Any:
    with Noise(0).as_global():
        return create(name, shape)


@lru_cache(maxsize=2)
def _weights_in(file: str, name: str, shape: Shape, *stamp: int) -> dict[str, torch.Tensor]:
    try:
        # timm warns of the head that we leave out.
        with logs.only_from(logging.ERROR, "timm"), Noise(0).as_global():
            model = create(name, shape, file)
    except Exception as error:  # A damaged file can raise nearly anything.
        cause = " ".join(str(error).split())[:200]
        raise ConfigError(f"{file} doesn't hold weights of {name}: {cause}") from None
    # timm passes over what a file lacks, which then has its seed's random values.
    pairs = zip(model.named_parameters(), _blank(name, shape).parameters(), strict=True)
    for (part, loaded), random in pairs:
        if random.ndim > 1 and random.min() < random.max() and torch.equal(loaded, random):
            raise ConfigError(f"{file} doesn't hold weights of {name}: it lacks {part}.")
    return dict(model.state_dict())
