"""Random changes to training examples. Plain PyTorch."""

from lit_pretrain.transforms.augmentation import Augmentation
from lit_pretrain.transforms.jitter import Jitter
from lit_pretrain.transforms.patches import Patches
from lit_pretrain.transforms.symmetries import Symmetries
from lit_pretrain.transforms.transform import Transform
from lit_pretrain.transforms.warping import Warping

__all__ = ["Augmentation", "Jitter", "Patches", "Symmetries", "Transform", "Warping"]
