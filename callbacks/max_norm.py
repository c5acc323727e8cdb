import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from lit_pretrain.callbacks.needs import needs
from lit_pretrain.errors import require
from lit_pretrain.modules import Pretrainer, Stage


class MaxNorm(Callback):
    """After each step, shrinks any filter, or dense unit's weights, that is longer than a limit.

    Args:
        limit: The greatest Euclidean norm.
        layers: The layers to constrain. By default, all. Frozen layers are left alone.
    """

    def __init__(self, limit: float, layers: list[str] | None = None) -> None:
        require(limit > 0, f"MaxNorm's limit must be above 0, not {limit}.")
        self.limit, self.layers = limit, layers

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        known = needs(self, Stage, pl_module).network.layers
        for name in self.layers or ():
            require(name in known, f"No layer is named {name}. The network has {', '.join(known)}.")

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # As part of the step, so that no other callback ever sees weights beyond the limit.
        stage = needs(self, Stage, pl_module)
        for optimizer in trainer.optimizers:
            optimizer.register_step_post_hook(lambda *_: self._shrink(stage))

    @torch.no_grad()
    def _shrink(self, stage: Stage) -> None:
        for name, layer in stage.network.layers.items():
            waiting = isinstance(stage, Pretrainer) and name != stage.layer_name
            if name in (self.layers or [name]) and layer.weight.requires_grad and not waiting:
                layer.weight.mul_((self.limit / layer.weight_lengths()).clamp_(max=1))
