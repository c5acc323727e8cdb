"""The changes that unlabelled examples get when a config names none."""

from lit_pretrain.layers.part import Shape
from lit_pretrain.transforms.augmentation import Augmentation
from lit_pretrain.transforms.jitter import Jitter
from lit_pretrain.transforms.transform import Transform

# No flips, since a mirrored letter or part may be another one. No cutout either: it can hide
# the one stroke or defect that decides the class.
STRONG_DISTORTIONS = Augmentation(
    rotation=20, scale=0.25, shear=20, shift=0.08, colour=0.3, warp=0.09
)
STRONG_JITTER = Jitter(0.3)


def strong_view(shape: Shape) -> list[Transform]:
    """About as much as an example of this shape can take and keep its class."""
    return [STRONG_DISTORTIONS if len(shape) == 3 else STRONG_JITTER]
