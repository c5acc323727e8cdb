"""What training asks of any layer, whether it is an RBM, a backbone or a user's own module."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lit_pretrain.errors import ConfigError, require
from lit_pretrain.layers.initialisation import SMALL_NORMAL, Init
from lit_pretrain.layers.part import Part, Shape, format_shape
from lit_pretrain.noise import Noise

Gradients = dict[str, Tensor]
"""By parameter name, as in `named_parameters`, and of a cost to be minimised."""
InputCheck = Callable[[float, float, float], str | None]
"""From the input's least value, its greatest and its root mean square, to what is wrong with it."""
Promise = tuple[object, str]
"""Whether something holds, and what that is."""


class Layer(Part, ABC):
    """Maps (batch, *input_shape) to (batch, *output_shape), each example on its own.

    A subclass defines `build`, `forward` and `reset`. Its constructor only keeps its settings,
    since copying or loading a network calls it again: it must never download.

    Attributes:
        outside_weights: Names the weights from elsewhere that a new network starts with, if any.
        download: The model in timm that those weights are fetched for, if they aren't local.
        smallest_batch: The fewest examples that it can train on at once.
    """

    input_shape: Shape
    output_shape: Shape
    outside_weights: str | None = None
    download: str | None = None
    smallest_batch = 1

    @abstractmethod
    def build(self, input_shape: Shape) -> None:
        """Set both shapes, and create the parameters."""

    @abstractmethod
    def reset(self, init: Init, noise: Noise) -> None:
        """Forget everything learned, and draw the weights from `init`."""

    def initialise(self, init: Init | None, noise: Noise) -> None:
        """Take a new network's starting weights. Without `init`, the layer chooses them."""
        self.reset(init or Init(), noise)

    def fit_statistics(self, inputs: Callable[[], Tensor]) -> None:
        """In a new network, take any starting statistics from a batch of its input."""

    def decayed_weights(self) -> list[nn.Parameter]:
        """Those that `l1`, `l2` and `MaxNorm` act on: by default, all but biases and gains."""
        return [parameter for parameter in self.parameters() if parameter.ndim > 1]

    def fixed_parameters(self) -> list[nn.Parameter]:
        """Those that are never trained."""
        return []

    @torch.no_grad()
    def limit_norm(self, limit: float) -> None:
        """Shrink each trained unit's or filter's weights to at most this Euclidean norm."""
        for weight in self.decayed_weights():
            if weight.requires_grad:
                weight.renorm_(2, 0, limit)

    # Parts, by their dotted names below the layer's own.

    def part(self, name: str) -> nn.Module:
        raise ConfigError(f"it has no part named {name}. A {type(self).__name__} is used whole.")

    def reset_part(self, name: str, init: Init | None, noise: Noise) -> None:
        """Reinitialise a part or, with an empty name, all. By default the weights become small."""
        require(not name, f"A {type(self).__name__} can only be reinitialised whole.")
        self.reset(init or SMALL_NORMAL, noise)

    def reads_input_through(self, name: str) -> bool:
        """Whether that part is what meets the input, so that replacing it allows other input."""
        return False

    def copy_weights(self, old: "Layer", but: Collection[str] = ()) -> None:
        """From the same layer, built for other input, leaving out the named parts."""
        own, theirs = self.state_dict(), old.state_dict()
        kept = {name: theirs.get(name) for name in own if not self._lies_in(name, but)}
        require(
            all(t is not None and t.shape == own[name].shape for name, t in kept.items()),
            f"it was pretrained on input of {format_shape(old.input_shape)}, but this data would "
            f"give it {format_shape(self.input_shape)}. Resize the data.",
        )
        self.load_state_dict(own | kept)

    def _lies_in(self, tensor: str, parts: Collection[str]) -> bool:
        return False

    # Supervised training.

    def make_feed_forward(self) -> None:
        """Drop what only pretraining needs. The output stays the same."""

    @property
    def has_added_batch_norm(self) -> bool:
        return False

    def add_batch_norm(self) -> None:
        """For `FineTuner`'s `batch_norm`. By default a layer has whatever it was designed with."""

    def share_batch_statistics(self, across_ranks: bool) -> None:
        """Whether any batch normalisation takes its statistics from all processes."""

    def architecture(self) -> dict[str, Any]:
        """The settings that decide its feed-forward function."""
        return {"kind": type(self).__name__, **self.describe()["init_args"]}

    # Pretraining.

    def check_follows(self, below: "Layer") -> None:
        """Raise `ConfigError` if it can't be pretrained on that layer's output."""

    def check_continues(self, pattern: "Layer") -> None:
        """Raise `ConfigError` if this trained layer can't be pretrained further as that one."""

    def for_patches(self, size: int) -> "Layer":
        """A view with the same parameters, for square patches of its input."""
        raise ConfigError("Only a convolutional layer can train on patches.")

    def sample_outputs(self, means: Tensor, noise: Noise) -> Tensor:
        """Random outputs, given the noise-free ones."""
        raise ConfigError(f"A {type(self).__name__} gives no samples. Set inputs to means.")

    def match_means(self, batches: Iterable[Tensor]) -> None:
        """Start so that the weights needn't learn these inputs' means."""
        raise ConfigError(f"A {type(self).__name__} has no bias to start at the data's means.")

    # Checks and pictures.

    def input_check(self) -> InputCheck | None:
        """Of what it assumes about its input, if anything."""
        return None

    def is_dead(self, outputs: Tensor) -> bool:
        """Whether a batch's outputs show that it gives the same for every input."""
        return bool((outputs == outputs[0]).all())

    def measures(self, inputs: Tensor) -> dict[str, Tensor]:
        """Numbers that say, without labels, how well it fits a batch."""
        return {}

    def filter_images(self) -> Tensor | None:
        """(filters, channels, height, width): the weights that meet an image, or None."""
        first = next(iter(self.decayed_weights()), None)
        return first if first is not None and first.ndim == 4 else None

    def promises(self, inputs: Tensor) -> Iterator[Promise]:
        """What `check_contract` asks of this kind of layer in particular."""
        yield from ()


def learned_tensors(module: nn.Module) -> dict[str, Tensor]:
    """All that a training step changes: the parameters, and layers' buffers such as statistics."""
    tensors: dict[str, Tensor] = dict(module.named_parameters())
    for name, part in module.named_modules():
        if isinstance(part, Layer):
            tensors.update(part.named_buffers(name))
    return tensors
