"""The network that a stage starts from: fresh, or a pretrained one that suits config and data."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lit_pretrain.errors import ConfigError, require
from lit_pretrain.layers import RBM, Network, Preprocessing, TableEncoding
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.part import Part, format_shape


def check_matches(
    network: Network,
    layers: Mapping[str, RBM] | None,
    preprocessing: Sequence[Preprocessing] | None,
) -> None:
    """Refuse a pretrained network that isn't the one that the config describes."""
    way_out = "Make the config match the pretrained run, or give another run."
    if preprocessing is not None:
        found = [
            step.describe()
            for step in network.preprocessing_steps
            if not isinstance(step, TableEncoding)
        ]
        require(
            found == [step.describe() for step in preprocessing],
            f"The pretrained run's preprocessing, {found}, isn't the config's. {way_out}",
        )
    if layers is None:
        return
    require(
        list(layers) == list(network.layers),
        f"The pretrained run has the wrong shape: its layers are {', '.join(network.layers)}, "
        f"but the config's are {', '.join(layers) or 'none'}. {way_out}",
    )
    for name, layer in layers.items():
        theirs = _architecture(network.layers[name])
        for setting, value in _architecture(layer).items():
            require(
                theirs.get(setting) == value,
                f"The pretrained run has the wrong shape: in layer {name}, {setting} is "
                f"{theirs.get(setting)}, but the config says {value}. {way_out}",
            )


def fitted_to(network: Network, data: InputFormat, replaced: Collection[str]) -> Network:
    """The network, with a new bottom layer if the data needs one and it is replaced anyway."""
    if not needs_new_bottom(network, data):
        network.input_format = data
        return network
    bottom = next(iter(network.layers), None)
    if bottom not in replaced:
        raise ConfigError(
            f"The pretrained run has the wrong shape: it takes {format_shape(network.input_shape)} "
            f"input, but the data is {format_shape(data.shape)}. Resize the data, or reinitialise "
            f"layer {bottom} with the Reinitialisation callback."
        )
    return network.with_new_bottom(data)


def needs_new_bottom(network: Network, data: InputFormat) -> bool:
    return (network.input_shape, network.input_format.inputs) != (data.shape, data.inputs)


def _architecture(layer: RBM) -> dict[str, Any]:
    """The settings that decide a layer's feed-forward function."""
    settings = layer.describe()["init_args"] | {"hidden": _kind(layer.hidden)}
    return {"kind": _kind(layer)} | {k: v for k, v in settings.items() if k != "visible"}


def _kind(part: Part) -> str:
    return type(part).__name__
