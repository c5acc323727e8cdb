"""The changes that unlabelled examples get when a config names none."""

from dataclasses import replace

from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.transforms.augmentation import Augmentation
from lit_pretrain.transforms.jitter import Jitter

# No flips, since a mirrored letter or part may be another one. No cutout either: it can hide
# the one stroke or defect that decides the class.
DISTORTIONS = Augmentation(rotation=20, scale=0.25, shear=20, shift=0.08, warp=0.09)
COLOUR = 0.3
JITTER = Jitter(0.3)


def strong_view(inputs: InputFormat) -> Augmentation | Jitter:
    """About as much as such an example can take and keep its class."""
    if not inputs.may_be_turned:
        return JITTER
    # Recolouring blends the channels, which ruins measurements with offsets or units of their own.
    return replace(DISTORTIONS, colour=COLOUR) if inputs.are_photos else DISTORTIONS
