"""Where examples lie for the purpose of covering them: in a model's features, or as they are."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.features import Features
from lit_pretrain.errors import ConfigError
from lit_pretrain.layers import (
    AsSignal,
    Backbone,
    Layer,
    Network,
    Preprocessing,
    RandomKernels,
    Resize,
    Standardisation,
)
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules.probe_search import Scaling
from lit_pretrain.noise import Noise
from lit_pretrain.study.design import backbone_methods
from lit_pretrain.study.design.own_networks import SMALLEST_IMAGE
from lit_pretrain.study.execution.familiarity import features_of, main_directions, reads_the_top

DIRECTIONS = 64
THUMBNAIL, KERNELS = 16, 32
# How many examples are looked at: rows, images or signals, and images at a backbone's full size.
MOST_ROWS, MOST_IMAGES, MOST_LARGE_IMAGES = 30_000, 3000, 1000


class Space:
    """Of a study's best model, or of a network that has learned nothing from the data."""

    def __init__(self, network: Network, needs_fitting: bool = False) -> None:
        self.network, self._needs_fitting = network, needs_fitting
        self._of_top = reads_the_top(network)

    @classmethod
    def before_any_study(
        cls, wanted: InputFormat, backbone: str | None, notes: list[str]
    ) -> "Space":
        """For images, that of a quick study's probe, which then finds their features cached."""
        if signal := wanted.signal:
            steps = [AsSignal(signal.channels, signal.channels_last), _by_channel()]
            return cls(_with_a_device(wanted, {"kernels": RandomKernels(KERNELS)}, steps), True)
        are_images = len(wanted.shape) == 3 and min(wanted.shape[1:]) >= SMALLEST_IMAGE
        if are_images and (backbone or "").lower() not in ("none", "false"):
            try:
                return cls(_with_backbone(wanted, backbone or backbone_methods.PROBED), True)
            except ConfigError as error:
                if backbone:
                    raise
                notes.append(
                    f"{error} So the images were compared by their pixels, which is crude."
                )
        sizes = [Resize([min(side, THUMBNAIL) for side in wanted.shape[1:]])] if are_images else []
        scaling = [] if wanted.values == "table" else [*sizes, Standardisation()]
        return cls(_with_a_device(wanted, {}, scaling), True)

    @property
    def most(self) -> int:
        sizes = [own.size for own in self.network.layers.values() if isinstance(own, Backbone)]
        if len(self.network.shape_for(after_preprocessing=True)) == 1:
            return MOST_ROWS
        return MOST_LARGE_IMAGES if sizes and sizes[0] > backbone_methods.HALF_SIZE else MOST_IMAGES

    def fit(self, examples: Examples) -> None:
        if self._needs_fitting:
            self.network.fit_preprocessing(lambda: (inputs for inputs, _ in examples.batches()))
            for name, layer in self.network.layers.items():
                layer.fit_statistics(
                    partial(self.network.input_to, name, next(examples.batches())[0])
                )

    def probabilities(self, examples: Examples) -> Tensor:
        """With every class as likely as any other beforehand."""
        network = self.network
        tops = Features(network)(examples).view(-1, *network.feature_shape)
        with looking(network):
            return (network.sharpness * network.scores_from(tops)).softmax(1)

    def points(self, *groups: Examples) -> tuple[Tensor, ...]:
        """For each group, on the scale of the first."""
        features = torch.cat([features_of(self.network, own) for own in groups if own])
        count, width = len(groups[0]), features.shape[1]
        if self._of_top:
            features = Scaling.of(features[:count], [slice(0, width)])(features)
        if min(count, width) > DIRECTIONS:
            features = features - features[:count].mean(0)
            features = features @ main_directions(features[:count], DIRECTIONS)
        # A layer's features are long for an odd example, and say more by their direction.
        features = F.normalize(features) if self._of_top else features
        return tuple(features.split(list(map(len, groups))))


def _with_backbone(wanted: InputFormat, name: str) -> Network:
    size = backbone_methods.size_for(name, backbone_methods.HALF_SIZE)
    depths, are_photos = backbone_methods.PROBED_DEPTHS, wanted.are_photos
    layer = Backbone(name, size=size, depths=depths, normalise=are_photos)
    return _with_a_device(wanted, {"backbone": layer}, [] if are_photos else [_by_channel()])


def _by_channel() -> Preprocessing:
    return Standardisation(0.0, per_channel=True)


def _with_a_device(
    wanted: InputFormat, layers: Mapping[str, Layer], steps: Sequence[Preprocessing]
) -> Network:
    """A network's device is that of its parameters, so it gets a head, which isn't used."""
    network = Network.for_format(wanted, layers, steps)
    network.add_head(["unused"])
    for layer in network.layers.values():
        layer.initialise(None, Noise(0))
    return network.eval()
