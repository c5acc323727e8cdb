from typing import TypeVar

from pytorch_lightning import Callback, LightningModule

from lit_pretrain.errors import ConfigError

M = TypeVar("M", bound=LightningModule)


def needs(callback: Callback, kind: type[M], module: LightningModule) -> M:
    """The module, if it is of the kind that the callback works on."""
    if not isinstance(module, kind):
        raise ConfigError(
            f"{type(callback).__name__} works on a {kind.__name__}, and not on "
            f"{type(module).__name__}. Take it out of trainer.callbacks."
        )
    return module
