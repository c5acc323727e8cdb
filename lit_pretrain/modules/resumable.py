"""A LightningModule whose checkpoints are safe, open with `load`, and resume exactly."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor

from lit_pretrain.errors import RunError, require
from lit_pretrain.layers import Network
from lit_pretrain.noise import Noise, derive_seed
from lit_pretrain.runs import checkpoint
from lit_pretrain.runtime import lightning_internals
from lit_pretrain.runtime.ranks import Ranks


class ResumableModule(LightningModule):
    """Adds to Lightning's checkpoint the network's description, and each rank's own state.

    Attributes:
        network: What is trained. It exists once `setup` has seen the data.
        members: The network of each replica, sharing memory with `network`.
        ranks: The processes that train it together.
        origin: Hashes of the settings, data and code, which its checkpoints carry.
        failures: What went wrong, by replica.
        first_batch: Where the next epoch starts: 0, unless training resumes inside it.
    """

    network: Network
    members: list[Network]
    noise: Noise

    def __init__(self) -> None:
        super().__init__()
        self.origin: dict[str, str] = {}
        self.failures: dict[int, str] = {}
        self.ranks, self.first_batch = Ranks(), 0
        self._saved_rank_state: dict[str, Any] | None = None

    def on_train_start(self) -> None:
        saved, self._saved_rank_state = self._saved_rank_state, None
        if (next_batch := lightning_internals.settle_resumed_loop(self.trainer)) is not None:
            self.first_batch = next_batch
            self.on_train_epoch_start()
        if saved is not None:
            self.load_rank_state(move_data_to_device(saved, self.device))
        elif self.ranks.index:  # For a user's own classes, which may draw from torch's generator.
            torch.manual_seed(derive_seed(self.noise.seeds, self.ranks.index))

    def on_fit_end(self) -> None:
        """Lightning's own checkpoints predate a rollback, so the finished model joins them."""
        saver = self.trainer.checkpoint_callback
        if isinstance(saver, ModelCheckpoint) and saver.dirpath and self.trainer.is_global_zero:
            path = Path(saver.dirpath) / checkpoint.MODEL
            is_lightnings = path.stem in (saver.filename, saver.CHECKPOINT_NAME_LAST)
            is_local = "://" not in str(saver.dirpath)
            if is_local and not (is_lightnings or self.members[0].untrained):
                checkpoint.save(self.members[0], path)

    def rank_state(self) -> dict[str, Any]:
        """What differs between ranks, and is needed to go on exactly."""
        on_gpu = self.device.type == "cuda"
        generators = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if on_gpu else [])]
        return {"generators": generators}

    def load_rank_state(self, state: dict[str, Any]) -> None:
        setters = torch.set_rng_state, torch.cuda.set_rng_state
        for restore, generator in zip(setters, state["generators"], strict=False):
            restore(generator.cpu())

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        for key in ("hyper_parameters", "datamodule_hyper_parameters"):
            saved.pop(key, None)  # They may name any class, and the config has them already.
        saved.update(checkpoint.header(self.members[0]), failures=self.failures, origin=self.origin)
        # Lightning asks every rank for a checkpoint, and writes only the first one's.
        saved["ranks"] = self.ranks.gather(move_data_to_device(self.rank_state(), "cpu"))

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        if _shapes(saved["state_dict"]) != _shapes(self.state_dict()):
            raise RunError(
                "The checkpoint holds another network than the config describes. "
                "Use the config that it was trained with."
            )
        self.network.untrained = set(saved["network"]["untrained"])
        self.network.class_offsets = list(saved["network"].get("class_offsets", ()))
        self.network.symmetries = list(saved["network"].get("symmetries", ()))
        if self.trainer.state.fn == "fit":
            require(
                len(saved["ranks"]) == self.ranks.count,
                f"The checkpoint was trained on {len(saved['ranks'])} devices, and needs as many.",
            )
            self.failures = saved["failures"]
            self._saved_rank_state = saved["ranks"][self.ranks.index]

    @classmethod
    def load_from_checkpoint(cls, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused, since Lightning's would import whatever a checkpoint names."""
        raise RunError("Use lit_pretrain.load(run) for the model, or pass the run as `pretrained`.")


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
