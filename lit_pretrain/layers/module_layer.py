"""Any `nn.Module` as a layer."""

from abc import abstractmethod
from collections.abc import Collection

import torch
from torch import Tensor, nn

from lit_pretrain.errors import ConfigError
from lit_pretrain.layers.batch_norm import TORCH_BATCH_NORMS, share_statistics
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.layer import Layer
from lit_pretrain.layers.looking import looking
from lit_pretrain.layers.part import Shape, format_shape
from lit_pretrain.noise import Noise

ROUNDING = 1e-3


class ModuleLayer(Layer):
    """Wraps a torch module. A subclass defines `create`, and perhaps `load_outside_weights`.

    The module's parts keep their dotted names below the layer's, as in `resnet.layer4.0`, and can
    be frozen and reinitialised by them. A saved network holds all the weights, so loading it calls
    only the constructor and `create`.

    Example:
        >>> class Linear(ModuleLayer):
        ...     def create(self, input_shape):
        ...         return nn.Linear(input_shape[0], 4)
        >>> layer = Linear()
        >>> layer.build((9,))
        >>> layer.output_shape
        (4,)
    """

    module: nn.Module

    @abstractmethod
    def create(self, input_shape: Shape) -> nn.Module:
        """A module with random weights, for batches of this shape. It must never download."""

    def load_outside_weights(self, module: nn.Module) -> None:
        """Fill a new network's module with the weights that `outside_weights` names."""
        raise ConfigError(f"{type(self).__name__} names outside_weights, but can't load them.")

    def build(self, input_shape: Shape) -> None:
        self.input_shape = input_shape
        self.module = self._blank()
        self.output_shape, self._first_part = self._traced()
        self._fixed = [n for n, own in self.module.named_parameters() if not own.requires_grad]
        has_batch_norm = any(isinstance(part, TORCH_BATCH_NORMS) for part in self.modules())
        self.smallest_batch = max(self.smallest_batch, 1 + has_batch_norm)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.module(inputs)
        return outputs

    def initialise(self, init: Init | None, noise: Noise) -> None:
        self.reset_part("", init, noise)
        if self.outside_weights:
            try:
                with torch.no_grad():
                    self.load_outside_weights(self.module)
            except OSError as error:
                raise ConfigError(f"Can't load {self.outside_weights}: {error}") from None

    def reset(self, init: Init, noise: Noise) -> None:
        self.reset_part("", init, noise)

    @torch.no_grad()
    def reset_part(self, name: str, init: Init | None, noise: Noise) -> None:
        """As a new module has it. With `init`, weights are drawn from that, and biases are zero."""
        part = self.part(name)
        part.load_state_dict(self._created(noise).get_submodule(self.path_of(name)).state_dict())
        if init is None:
            return
        weights, fixed = set(self.decayed_weights()), set(self.fixed_parameters())
        for own, parameter in part.named_parameters():
            if parameter in weights:
                parameter.copy_(init.draw(parameter, parameter[0].numel(), noise))
            elif own.endswith("bias") and parameter not in fixed:
                parameter.zero_()

    def decayed_weights(self) -> list[nn.Parameter]:
        """A layer normalisation's gains and biases may have several axes too."""
        norms = (part for part in self.modules() if isinstance(part, nn.LayerNorm | nn.RMSNorm))
        apart = {*self.fixed_parameters(), *(own for norm in norms for own in norm.parameters())}
        named = self.module.named_parameters()
        return [
            p for name, p in named if p.ndim > 1 and p not in apart and not name.endswith("bias")
        ]

    def fixed_parameters(self) -> list[nn.Parameter]:
        return [self.module.get_parameter(name) for name in self._fixed]

    def path_of(self, part: str) -> str:
        """The module's own dotted name for a part."""
        return part

    def part(self, name: str) -> nn.Module:
        try:
            return self.module.get_submodule(self.path_of(name))
        except AttributeError:
            known = ", ".join(own for own, _ in self.module.named_children()) or "none"
            raise ConfigError(
                f"it has no part named {name}. Its outer parts are: {known}."
            ) from None

    def reads_input_through(self, name: str) -> bool:
        return f"{self._first_part}.".startswith(f"{self.path_of(name)}.")

    def share_batch_statistics(self, across_ranks: bool) -> None:
        for part in self.modules():
            if isinstance(part, TORCH_BATCH_NORMS):
                share_statistics(part, across_ranks)

    def _lies_in(self, tensor: str, parts: Collection[str]) -> bool:
        return any(tensor.startswith(f"module.{self.path_of(part)}.") for part in parts)

    def _blank(self) -> nn.Module:
        return self._created(Noise(0))

    def _created(self, noise: Noise) -> nn.Module:
        with noise.as_global():
            return self.create(self.input_shape)

    def _traced(self) -> tuple[Shape, str]:
        """The shape of an output, and the name of the first part with weights that runs."""
        order: list[str] = []
        hooks = [
            part.register_forward_pre_hook(lambda *_, name=name: order.append(name))
            for name, part in self.module.named_modules()
            if list(part.parameters(recurse=False))
        ]
        try:
            inputs = Noise(0).uniform(torch.empty(3, *self.input_shape))
            with looking(self):
                outputs, fewer = self(inputs), self(inputs[:2])
        except RuntimeError as error:
            raise ConfigError(
                f"it fails on input of {format_shape(self.input_shape)}: {error}"
            ) from None
        finally:
            for hook in hooks:
                hook.remove()
        if not isinstance(outputs, Tensor):
            raise ConfigError(f"its module must give one tensor, not a {type(outputs).__name__}.")
        if fewer.shape != outputs[:2].shape or (
            (fewer - outputs[:2]).abs().max() > ROUNDING * outputs.abs().max()
        ):
            raise ConfigError(
                "in eval mode, its output for an example is random or depends on the rest of the "
                "batch. The first axis must count the examples, as with batch_first=True."
            )
        return tuple(outputs.shape[1:]), next(iter(order), "")
