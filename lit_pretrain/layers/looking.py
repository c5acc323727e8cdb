"""Using a network in training without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def looking(*modules: nn.Module) -> Iterator[None]:
    """In eval mode and without gradients, so that no statistic moves and no dropout is drawn."""
    in_training = [part for module in modules for part in module.modules() if part.training]
    for part in in_training:
        part.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for part in in_training:
            part.training = True
