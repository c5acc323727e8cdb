"""The network that a stage starts from: fresh, or a pretrained one that suits config and data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from lit_pretrain.datamodules.adapters import DataAdapter
from lit_pretrain.errors import ConfigError, require
from lit_pretrain.layers import Init, Layer, Network, Preprocessing
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.looking import looking
from lit_pretrain.layers.part import format_shape
from lit_pretrain.layers.replicas import separate
from lit_pretrain.modules import health
from lit_pretrain.modules.sources import Sources
from lit_pretrain.noise import Noise

WAY_OUT = "Make the config match the pretrained run, or give another run."


@dataclass(frozen=True)
class StartingPoint:
    """Builds each replica's first network.

    Attributes:
        layers: As the config has them, if it does. Likewise `preprocessing`.
        fresh_weights: From a layer's name, to the weights that it gets without a parent.
        replaced: The layers and parts that are reinitialised before the first step.
    """

    layers: Mapping[str, Layer] | None
    preprocessing: Sequence[Preprocessing] | None
    refit_preprocessing: bool
    sources: Sources
    fresh_weights: Callable[[str], Init | None]
    replaced: frozenset[str]

    def keeps_input_of(self, parent: Network) -> bool:
        """Whether the parent's weights will meet the input, which must then be like its own."""
        return not any(map(parent.reads_input_through, self.replaced))

    @torch.no_grad()
    def network(
        self,
        data: DataAdapter,
        parent: Network | None,
        noise: Noise,
        adapt: Callable[[Network], None],
    ) -> Network:
        """With its preprocessing fitted, once `adapt` has made it ready for the stage."""
        split = self.sources.training
        given = data.input_format(split)
        network = self._fresh(given, noise) if parent is None else self._continued(parent, given)
        data.check_shape(split)
        # A layer says what its input should be, unless the weights that assume it never meet it.
        name, bottom = next(iter(network.layers.items()), ("", None))
        meets_input = not self.sources.supervised or (parent and self.keeps_input_of(parent))
        check = bottom.input_check() if bottom is not None and meets_input else None
        adapt(network)
        if parent is None or self.refit_preprocessing or _needs_new_bottom(parent, given):
            network.fit_preprocessing(lambda: data.enough_inputs(self.sources.statistics))
        if parent is None:
            self._fit_layers(network, data)
        # Pixels are known to be finite and bounded, so a spread of them shows all that matters.
        inputs = (data.enough_inputs if given.are_pixels else data.inputs)(split)
        health.check_input(name, check, map(network.preprocess, inputs))
        return network

    def _fit_layers(self, network: Network, data: DataAdapter) -> None:
        def input_to(name: str) -> Tensor:
            return network.input_to(name, data.sample(self.sources.statistics))

        with looking(network):
            for name, layer in network.layers.items():
                layer.fit_statistics(partial(input_to, name))

    def _fresh(self, given: InputFormat, noise: Noise) -> Network:
        require(
            self.layers is not None,
            "The model needs layers or a pretrained run: set model.layers or model.pretrained.",
        )
        network = Network.for_format(given, self.layers or {}, self.preprocessing or ())
        for name, layer in network.layers.items():
            if self.sources.supervised:
                layer.make_feed_forward()  # First, since that may rescale the weights.
            layer.initialise(self.fresh_weights(name), noise.fork("init").fork(name))
        network.untrained -= self.sources.outside_weights.keys()
        return network

    def _continued(self, parent: Network, given: InputFormat) -> Network:
        untrained = sorted(parent.untrained - self.replaced)
        require(not untrained, f"The pretrained network has untrained layers: {untrained}.")
        self._check_matches(parent)
        require(
            self.sources.supervised or not parent.classes, "A fine-tuned run can't be pretrained."
        )
        network = separate(parent).train().unfreeze().forget_calibration().cpu()
        if not _needs_new_bottom(network, given):
            network.input_format = given
            return network
        if self.keeps_input_of(network):
            raise ConfigError(
                f"The pretrained run has the wrong shape: it takes "
                f"{format_shape(network.input_shape)} input, but the data is "
                f"{format_shape(given.shape)}. Resize the data, or reinitialise "
                f"layer {next(iter(network.layers), None)} with the Reinitialisation callback."
            )
        return network.with_new_bottom(given, self.replaced)

    def _check_matches(self, parent: Network) -> None:
        """Refuse a pretrained network that isn't the one that the config describes."""
        if self.preprocessing is not None:
            found = [step.describe() for step in parent.configured_steps]
            require(
                found == [step.describe() for step in self.preprocessing],
                f"The pretrained run's preprocessing, {found}, isn't the config's. {WAY_OUT}",
            )
        if self.layers is None:
            return
        require(
            list(self.layers) == list(parent.layers),
            f"The pretrained run has the wrong shape: its layers are {', '.join(parent.layers)}, "
            f"but the config's are {', '.join(self.layers) or 'none'}. {WAY_OUT}",
        )
        for name, layer in self.layers.items():
            theirs = parent.layers[name].architecture()
            for setting, value in layer.architecture().items():
                require(
                    theirs.get(setting) == value,
                    f"The pretrained run has the wrong shape: in layer {name}, {setting} is "
                    f"{theirs.get(setting)}, but the config says {value}. {WAY_OUT}",
                )


def _needs_new_bottom(network: Network, data: InputFormat) -> bool:
    return (network.input_shape, network.input_format.inputs) != (data.shape, data.inputs)
