from pathlib import Path

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import TensorBoardLogger, WandbLogger
from torch import Tensor

from lit_pretrain import pictures
from lit_pretrain.errors import require
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules import Classifier, Pretrainer, StageModule
from lit_pretrain.runs.files import write_bytes


class Pictures(Callback):
    """Draws filters and reconstructions to `pictures/` in the run folder, and to the logger.

    Args:
        every: Also draw after this many epochs. By default, only when a layer is finished.
        examples: How many inputs to reconstruct.
    """

    def __init__(self, every: int | None = None, examples: int = 12) -> None:
        require(examples >= 1 and (every is None or every >= 1), "Pictures' counts start at 1.")
        self.every, self.examples = every, examples

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = StageModule.for_callback(self, pl_module)
        due = self.every is not None and (module.local_epoch + 1) % self.every == 0
        if isinstance(module, Pretrainer) and (due or module.finishing_layer):
            name, network = module.layer_name, module.members[0]
            inputs = module.sample(network, module.adapters[0])[: self.examples]
            layer = module.layer_of(network)
            self._show(trainer, f"{name}-filters", pictures.filters(layer))
            if inputs.ndim == 4:
                with looking(network):
                    rebuilt = module.rule_of[name].reconstructions(layer, inputs)
                picture = None if rebuilt is None else pictures.reconstructions(inputs, rebuilt)
                self._show(trainer, f"{name}-reconstructions", picture)
        elif due and isinstance(module, Classifier):
            self._show_filters(trainer, module)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Later than on_train_end, so that it shows the weights that a rollback restores.
        if isinstance(pl_module, Classifier):
            self._show_filters(trainer, pl_module)

    def _show_filters(self, trainer: Trainer, module: StageModule) -> None:
        for name, layer in module.members[0].layers.items():
            self._show(trainer, f"{name}-filters", pictures.filters(layer))

    def _show(self, trainer: Trainer, name: str, picture: Tensor | None) -> None:
        if picture is None or not trainer.is_global_zero or not picture.isfinite().all():
            return
        path = Path(trainer.default_root_dir) / "pictures" / f"{name}.png"
        write_bytes(path, pictures.png(picture))
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(name, picture, trainer.global_step)
            elif isinstance(logger, WandbLogger):
                logger.log_image(name, [str(path)], step=trainer.global_step)
