"""Trees of image files."""

from lit_pretrain.inputs.images.reader import Images
from lit_pretrain.inputs.images.tree import IMAGE_SUFFIXES

__all__ = ["IMAGE_SUFFIXES", "Images"]
