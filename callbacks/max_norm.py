from pytorch_lightning import Callback, LightningModule, Trainer

from lit_pretrain.errors import require
from lit_pretrain.modules import StageModule


class MaxNorm(Callback):
    """After each step, shrinks any filter, or dense unit's weights, that is longer than a limit.

    Args:
        limit: The greatest Euclidean norm.
        layers: The layers to constrain. By default, all. Frozen layers are left alone.
    """

    takes_replicas = True

    def __init__(self, limit: float, layers: list[str] | None = None) -> None:
        require(limit > 0, f"MaxNorm's limit must be above 0, not {limit}.")
        self.limit, self.layers = limit, layers

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        known = StageModule.for_callback(self, pl_module).network.layers
        for name in self.layers or ():
            require(name in known, f"No layer is named {name}. The network has {', '.join(known)}.")

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # As part of the step, so that no other callback ever sees weights beyond the limit.
        module = StageModule.for_callback(self, pl_module)
        for optimizer in trainer.optimizers:
            optimizer.register_step_post_hook(lambda *_: self._shrink(module))

    def _shrink(self, module: StageModule) -> None:
        for name, layer in module.network.layers.items():
            if name in (self.layers or [name]) and module.is_trained(name):
                layer.limit_norm(self.limit)
