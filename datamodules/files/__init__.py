"""A user's own images, arrays or table, as a data module."""

from lit_pretrain.datamodules.files.module import Files

__all__ = ["Files"]
