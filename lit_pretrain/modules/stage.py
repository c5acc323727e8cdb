"""What every stage of training shares: its network, its randomness and its failures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor

from lit_pretrain.datamodules import Examples
from lit_pretrain.datamodules.base import Split, TrainingSplit
from lit_pretrain.datamodules.feed import Feed, feeds_of
from lit_pretrain.datamodules.loader import Loader
from lit_pretrain.errors import RunError, TrainingError, require
from lit_pretrain.layers import RBM, Init, Network, Preprocessing
from lit_pretrain.layers.replicas import separate, stack, unstack
from lit_pretrain.modules import health, restarts, starting_point
from lit_pretrain.noise import Noise, derive_seed
from lit_pretrain.ranks import Ranks, check_size, check_strategy
from lit_pretrain.runs import checkpoint

STEPS_BETWEEN_CHECKS = 200
CACHE_BYTES = 2**30


class Stage(LightningModule, ABC):
    """The base of `Pretrainer`, `FineTuner` and `LinearProbe`.

    Given `Replicas` for data, it trains one network for each of them in the same steps.

    Attributes:
        network: What is trained. It exists once `setup` has seen the data.
        members: The network of each replica, sharing memory with `network`.
        ranks: The processes that train it together.
        origin: Hashes of the settings, data and code, which its checkpoints carry.
        failures: What went wrong, by replica. Training stops when all have failed.
        replaced_layers: The layers that a callback reinitialises before the first step.
        generative: Whether the stage trains the layers as RBMs.
    """

    network: Network
    members: list[Network]
    feeds: list[Feed]
    noise: Noise
    generative = False

    def __init__(
        self,
        layers: Mapping[str, RBM] | None,
        preprocessing: Sequence[Preprocessing] | None,
        pretrained: str | Path | None,
        refit_preprocessing: bool,
        split: TrainingSplit,
    ) -> None:
        super().__init__()
        self.layer_patterns = None if layers is None else dict(layers)
        self.preprocessing_patterns = None if preprocessing is None else list(preprocessing)
        self.pretrained, self.refit_preprocessing = pretrained, refit_preprocessing
        self.training_split: TrainingSplit = split
        self.origin: dict[str, str] = {}
        self.failures: dict[int, str] = {}
        self.replaced_layers: set[str] = set()
        self.ranks, self._first_batch = Ranks(), 0
        self._saved_rank_state: dict[str, Any] | None = None
        self._parents: Sequence[Network] | None = None

    def start_from(self, *networks: Network) -> None:
        """Like `pretrained`, from memory: one network, or one for each replica."""
        self._parents = networks

    @abstractmethod
    def fresh_weights(self, name: str) -> Init:
        """The distribution of a layer that isn't pretrained."""

    @abstractmethod
    def statistics_split(self) -> Split:
        """The split that the preprocessing is fitted on."""

    @abstractmethod
    def adapt(self, network: Network, feed: Feed, noise: Noise) -> None:
        """Make one replica's starting network ready for this stage."""

    @property
    def local_epoch(self) -> int:
        """The epoch of what is being trained now, counted from 0."""
        return self.current_epoch

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.network(inputs)
        return outputs

    def setup(self, stage: str) -> None:
        check_strategy(self.trainer)
        check_size(self.trainer, self.trainer.world_size)
        if stage == "fit" or not hasattr(self, "network"):
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            if stage != "fit" and data is not None:
                data.setup("fit")  # The network is built from the training data.
            self.prepare(data)

    def prepare(self, data: Any) -> None:
        """Read the data, and build the network if there is none yet."""
        self.feeds = feeds_of(data)
        self.ranks = Ranks.of(self._trainer)
        self.noise = Noise(
            self.ranks.on_first(lambda: [f.seed(self.training_split) for f in self.feeds])
        )
        if hasattr(self, "network"):
            self.feeds[0].conform_to(self.network)
            return
        parents: Sequence[Network | None]
        parents = self._parents or [checkpoint.load(self.pretrained) if self.pretrained else None]
        if parents[0] and next(iter(parents[0].layers), None) not in self.replaced_layers:
            self.feeds[0].conform_to(parents[0])
        self.members = [
            self._build(feed, parents[index % len(parents)], Noise(seed))
            for index, (feed, seed) in enumerate(zip(self.feeds, self.noise.seeds, strict=True))
        ]
        self.network = stack(self.members)

    def on_fit_start(self) -> None:
        classes = [member.classes for member in self.members]
        self.members = unstack(self.network, len(self.feeds))
        for member, names in zip(self.members, classes, strict=True):
            member.classes = names

    def on_train_start(self) -> None:
        saved, self._saved_rank_state = self._saved_rank_state, None
        if (next_batch := restarts.settle(self.trainer)) is not None:
            self._first_batch = next_batch
            self.on_train_epoch_start()
        if saved is not None:
            self.load_rank_state(move_data_to_device(saved, self.device))
        elif self.ranks.index:  # For a user's own classes, which may draw from torch's generator.
            torch.manual_seed(derive_seed(self.noise.seeds, self.ranks.index))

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

    def begin_epoch(self, stream: str) -> None:
        """Seed this epoch's order and noise. Every rank has the same order, and its own noise."""
        rank = [self.ranks.index] if self.ranks.index else []
        self.step_noise = self.noise.fork("step", stream, self.local_epoch, *rank)
        if isinstance(loader := self.trainer.train_dataloader, Loader):
            loader.seeds = loader.seeds and self.noise.seeds
            loader.pinned = self.device.type == "cuda"
            loader.begin(stream, self.local_epoch, self._first_batch)
        self._first_batch = 0

    def share(self, batch_idx: int) -> float:
        """This rank's part of a step's examples."""
        loader = self.trainer.train_dataloader
        return loader.share(batch_idx) if isinstance(loader, Loader) else 1 / self.ranks.count

    @torch.no_grad()
    def serve_transformed(
        self,
        members: Sequence[Network],
        transform: Callable[[Network, Tensor], Tensor],
        budget: int,
    ) -> bool:
        """Have the loader serve the transformed examples, if it is ours and they fit the budget."""
        loader = self.trainer.train_dataloader
        if not isinstance(loader, Loader) or self.trainer.reload_dataloaders_every_n_epochs:  # type: ignore[attr-defined]
            return False
        loader.replicas = raw = [feed.data.split(self.training_split) for feed in self.feeds]
        one = transform(members[0], raw[0][:1].inputs())
        if one.nbytes * len(raw[0]) * len(raw) > budget:
            return False
        loader.replicas = []
        for member, examples in zip(members, raw, strict=True):
            storage, start = one.new_empty(len(examples), *one.shape[1:]), 0
            for inputs, _ in examples.batches():
                storage[start : start + len(inputs)] = transform(member, inputs)
                start += len(inputs)
            loader.replicas.append(Examples(storage, examples.labels))
        return True

    def inspect(self, find_fault: Callable[[Network, Feed], str | None]) -> None:
        """Record each replica's first fault, and stop if no healthy replica is left."""
        for index, (member, feed) in enumerate(zip(self.members, self.feeds, strict=True)):
            if index not in self.failures and (fault := find_fault(member, feed)):
                self.failures[index] = fault
        for theirs in self.ranks.gather(self.failures):
            self.failures = self.failures | theirs
        if len(self.failures) == len(self.members):
            raise TrainingError(self.failures[0])

    @torch.no_grad()
    def _build(self, feed: Feed, parent: Network | None, noise: Noise) -> Network:
        given = feed.input_format(self.training_split)
        if parent is None:
            require(
                self.layer_patterns is not None,
                "The model needs layers or a pretrained run: set model.layers or model.pretrained.",
            )
            network = Network.for_format(
                given, self.layer_patterns or {}, self.preprocessing_patterns or ()
            )
            for name, layer in network.layers.items():
                if not self.generative:
                    layer.fold()  # First, or σ would scale the weights that are drawn next.
                network.reinitialise([name], self.fresh_weights(name), noise.fork("init"))
        else:
            untrained = sorted(parent.untrained - self.replaced_layers)
            require(not untrained, f"The pretrained network has untrained layers: {untrained}.")
            starting_point.check_matches(parent, self.layer_patterns, self.preprocessing_patterns)
            network = separate(parent).train().requires_grad_().cpu()
            require(
                not (self.generative and parent.classes), "A fine-tuned run can't be pretrained."
            )
            network = starting_point.fitted_to(network, given, self.replaced_layers)
        feed.check_shape(self.training_split)
        # Visible units say what the input should be, unless they will never meet it.
        name, bottom = next(iter(network.layers.items()), ("", None))
        meets_input = self.generative or (parent is not None and name not in self.replaced_layers)
        units = bottom.visible if bottom and meets_input and not bottom.folded else None
        self.adapt(network, feed, noise)
        if self._trainer is not None and self.trainer.precision == "64-true":
            network.double()  # Lightning would wait until the preprocessing has been fitted.
        if (
            parent is None
            or self.refit_preprocessing
            or starting_point.needs_new_bottom(parent, given)
        ):
            network.fit_preprocessing(lambda: feed.enough_inputs(self.statistics_split()))
        # Pixels are known to be finite and bounded, so a spread of them shows all that matters.
        inputs = (feed.enough_inputs if given.are_pixels else feed.inputs)(self.training_split)
        health.check_input(name, units, map(network.preprocess, inputs))
        return network


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
