"""The base of augmentations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from torch import Tensor

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers.part import Shape
from lit_pretrain.noise import Noise


class Transform(ABC):
    """Changes each example of a batch at random, and keeps its shape. Define `__call__`.

    Attributes:
        after_preprocessing: Whether it acts on what the network's preprocessing makes of the
            input. A table needs that, since its raw columns mix scales and categories' codes.
    """

    after_preprocessing: ClassVar[bool] = False

    def check(self, shape: Shape) -> None:  # noqa: B027
        """Raise `ConfigError` if it has no meaning for examples of this shape."""

    @abstractmethod
    def __call__(self, batch: Tensor, noise: Noise) -> Tensor:
        """(batch, *shape) → the same. All randomness must come from `noise`."""


def as_list(given: Transform | Sequence[Transform] | None) -> list[Transform]:
    return [given] if isinstance(given, Transform) else list(given or ())


def augmented(
    raw: Tensor,
    transforms: Sequence[Transform],
    preprocess: Callable[[Tensor], Tensor],
    noise: Noise,
) -> Tensor:
    """Preprocessed, with each transform applied on its own side of that."""
    state = raw
    for is_after in (False, True):
        state = preprocess(state) if is_after else state
        for transform in transforms:
            if transform.after_preprocessing == is_after:
                shape, state = state.shape, transform(state, noise)
                if state.shape != shape:
                    raise ConfigError(f"{type(transform).__name__} must keep its batch's shape.")
    return state
