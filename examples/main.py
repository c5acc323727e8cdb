from pytorch_lightning.cli import LightningCLI

from lit_pretrain import callbacks, datamodules, modules  # noqa: F401

LightningCLI()
