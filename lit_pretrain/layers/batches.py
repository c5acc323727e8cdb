"""Raw input on its way to a network. Here, `predict` can use it without importing Lightning."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

# Without gradients, a batch is as large as this allows. Feature maps are many times its size.
MOST_EVALUATED_VALUES = 2**19
# However few values a row has, a forest keeps a place for it in every tree.
MOST_EVALUATED_ROWS = 2**13


def examples_at_once(values_each: int) -> int:
    return max(1, min(MOST_EVALUATED_VALUES // values_each, MOST_EVALUATED_ROWS))


def as_floats(stored: Tensor) -> Tensor:
    """Bytes are pixels, and become values in [0, 1]."""
    if stored.dtype == torch.uint8:
        return stored.float().div_(255)
    return stored if stored.is_floating_point() else stored.float()


@contextmanager
def single_precision() -> Iterator[None]:
    """A caller's own default type mustn't change what a study or an estimator computes."""
    theirs = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(theirs)
