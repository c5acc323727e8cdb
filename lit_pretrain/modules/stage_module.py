"""The base of the LightningModules, each of which runs one kind of stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from pytorch_lightning import Callback, LightningDataModule, LightningModule
from torch import Tensor, nn

from lit_pretrain.datamodules import DataModule, Examples
from lit_pretrain.datamodules.adapters import DataAdapter, adapters_of
from lit_pretrain.datamodules.base import Split, TrainingSplit
from lit_pretrain.errors import ConfigError, TrainingError, require
from lit_pretrain.layers import Init, Layer, Network, Preprocessing, replicas
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules.batches import TrainingBatches
from lit_pretrain.modules.resumable import ResumableModule
from lit_pretrain.modules.sources import Sources
from lit_pretrain.modules.starting_point import StartingPoint
from lit_pretrain.noise import Noise
from lit_pretrain.runs import checkpoint
from lit_pretrain.runtime import lightning_internals
from lit_pretrain.runtime.ranks import Ranks, check_size, check_strategy

STEPS_BETWEEN_CHECKS = 200


class StageModule(ResumableModule, ABC):
    """The base of `Pretrainer`, `FineTuner` and `LinearProbe`.

    It reads what it needs from the data module and the callbacks, builds its network, and makes
    its own batches. Given `Replicas` for data, it trains a network for each in the same steps.

    Attributes:
        supervised: Whether it learns from labels.
        drawn_splits: Those that a subclass takes further batches from, with `draw`.
        batches: Its own loader, unless the data module is of another kind than ours.
        step_noise: This epoch's. `step_noise.at(batch_idx)` is a step's.
    """

    adapters: list[DataAdapter]
    supervised: bool
    drawn_splits: tuple[TrainingSplit, ...] = ()
    # The parent's weights are hashed in place of their path.
    incidental_settings = frozenset({"pretrained", "cache_bytes"})

    def __init__(
        self,
        layers: Mapping[str, Layer] | None,
        preprocessing: Sequence[Preprocessing] | None,
        pretrained: str | Path | None,
        refit_preprocessing: bool,
        split: TrainingSplit,
        statistics: Split,
    ) -> None:
        super().__init__()
        self.layer_patterns = None if layers is None else dict(layers)
        self.preprocessing_patterns = None if preprocessing is None else list(preprocessing)
        self.pretrained, self.refit_preprocessing = pretrained, refit_preprocessing
        self.training_split: TrainingSplit = split
        self.statistics: Split = statistics
        self.batches: TrainingBatches | None = None
        self._parents: Sequence[Network] | None = None

    @classmethod
    def for_callback(cls, callback: Callback, module: LightningModule) -> Self:
        """The module, if it is of this kind, which the callback works on."""
        if not isinstance(module, cls):
            raise ConfigError(
                f"{type(callback).__name__} works on a {cls.__name__}, and not on "
                f"{type(module).__name__}. Take it out of trainer.callbacks."
            )
        return module

    def sources(self) -> Sources:
        """What it learns from. Nothing else says so."""
        splits = self.training_split, self.statistics, self.supervised, self.drawn_splits
        return Sources.of(self.layer_patterns or {}, *splits)

    def start_from(self, *networks: Network) -> None:
        """Like `pretrained`, from memory: one network, or one for each replica."""
        self._parents = networks

    @abstractmethod
    def fresh_weights(self, name: str) -> Init | None:
        """The distribution of a layer that isn't pretrained, unless the layer is to choose."""

    @abstractmethod
    def adapt(self, network: Network, adapter: DataAdapter, noise: Noise) -> None:
        """Make one replica's starting network ready for this stage."""

    @abstractmethod
    def frozen_parts(self) -> list[nn.Module]:
        """Those that aren't trained just now, and so stay in eval mode."""

    def is_trained(self, layer: str) -> bool:
        """Whether the named layer is among those that the current step may change."""
        return True

    @property
    def smallest_batch(self) -> int:
        layers = self.network.layers.values()
        frozen = self.frozen_parts()
        return max((layer.smallest_batch for layer in layers if layer not in frozen), default=1)

    @property
    def local_epoch(self) -> int:
        """The epoch of what is being trained now, counted from 0."""
        return self.current_epoch

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.network(inputs)
        return outputs

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self.frozen_parts() if hasattr(self, "network") else ():
            part.eval()
        return self

    def setup(self, stage: str) -> None:
        check_strategy(self.trainer)
        check_size(self.trainer, self.trainer.world_size)
        if stage == "fit" or not hasattr(self, "network"):
            data = lightning_internals.data_module(self.trainer)
            if stage != "fit" and data is not None:
                data.setup("fit")  # The network is built from the training data.
            self.prepare(
                data,
                lightning_internals.setting(self.trainer, "callbacks") if stage == "fit" else (),
            )
        if stage == "fit":
            self._make_batches()

    def prepare(self, data: LightningDataModule | None, callbacks: Iterable[Callback] = ()) -> None:
        """Read the data, and build the network if there is none yet."""
        self.adapters, trainer = adapters_of(data), lightning_internals.attached_trainer(self)
        self.ranks = Ranks.of(trainer)
        seeds = self.ranks.on_first(
            lambda: [own.seed(self.training_split) for own in self.adapters]
        )
        self.noise = Noise(seeds)
        if hasattr(self, "network"):
            self.adapters[0].conform_to(self.network)
            return
        self.members = self._first_networks(
            callbacks, trainer is not None and trainer.precision == "64-true"
        )
        if len(self.members) > 1 and (obstacle := self.replica_obstacle()):
            raise ConfigError(
                f"{obstacle} can't be trained in replicas. Train one network at a time."
            )
        self.network = replicas.stack(self.members)

    def replica_obstacle(self, callbacks: Iterable[Callback] = ()) -> str | None:
        """The first thing that doesn't say that it takes replicas, once the network is built."""
        own = ((type(part).__name__, part) for part in (self, *callbacks))
        parts = (*self.replicated_parts(), *own)
        return next((name for name, part in parts if not replicas.takes_replicas(part)), None)

    def replicated_parts(self) -> Iterator[tuple[str, object]]:
        """All that a leading replica axis passes through, by name."""
        network = self.members[0]
        yield from ((type(step).__name__, step) for step in network.preprocessing_steps)
        yield from ((f"Layer {name}", layer) for name, layer in network.layers.items())

    def train_dataloader(self) -> Any:
        return self.batches

    def on_fit_start(self) -> None:
        classes = [member.classes for member in self.members]
        self.members = replicas.unstack(self.network, len(self.adapters))
        for member, names in zip(self.members, classes, strict=True):
            member.classes = names
        for layer in self.network.layers.values():
            layer.share_batch_statistics(self.ranks.count > 1)
        self.train()

    def begin_epoch(self, stream: str) -> None:
        """Seed this epoch's order and noise. Every rank has the same order, and its own noise."""
        rank = [self.ranks.index] if self.ranks.index else []
        self.step_noise = self.noise.fork("step", stream, self.local_epoch, *rank)
        if self.batches is not None:
            self.batches.begin(
                stream, self.local_epoch, self.first_batch, self.device.type == "cuda"
            )
        self.first_batch = 0

    def share(self, batch_idx: int) -> float:
        """This rank's part of a step's examples."""
        return 1 / self.ranks.count if self.batches is None else self.batches.share(batch_idx)

    def draw(self, split: TrainingSplit, count: int, batch_idx: int) -> Tensor:
        """(count, *input_shape) of raw input without labels, chosen by seed, step and rank.

        A second call in one step gives the same examples, so draw all that the step needs at once.
        """
        places = self.draw_places(split, count, batch_idx)
        examples: Examples = self.adapters[0].data.split(split)
        return examples[places].inputs().to(self.device)

    def draw_places(self, split: TrainingSplit, count: int, batch_idx: int) -> Tensor:
        """Where those examples lie in the split. No position has to be saved to resume."""
        require(split in self.drawn_splits, f"Add {split} to {type(self).__name__}.drawn_splits.")
        require(self.batches is not None, "Only our data modules have splits to draw from.")
        noise = self.step_noise.fork("draw", split, batch_idx)
        draws = noise.uniform(torch.empty(count, dtype=torch.float64))
        return (draws * len(self.adapters[0].data.split(split))).long()

    def inspect(self, find_fault: Callable[[Network, DataAdapter], str | None]) -> None:
        """Record each replica's first fault, and stop if no healthy replica is left."""
        with looking(*self.members):
            for index, (member, data) in enumerate(zip(self.members, self.adapters, strict=True)):
                if index not in self.failures and (fault := find_fault(member, data)):
                    self.failures[index] = fault
        for theirs in self.ranks.gather(self.failures):
            self.failures = self.failures | theirs
        if len(self.failures) == len(self.members):
            raise TrainingError(self.failures[0])

    def _first_networks(self, callbacks: Iterable[Callback], in_double: bool) -> list[Network]:
        replaced = (name for own in callbacks for name in getattr(own, "resets_at_start", ()))
        start = StartingPoint(
            self.layer_patterns, self.preprocessing_patterns, self.refit_preprocessing,
            self.sources(), self.fresh_weights, frozenset(replaced),
        )  # fmt: skip
        parents: Sequence[Network | None]
        parents = self._parents or [checkpoint.load(self.pretrained) if self.pretrained else None]
        if parents[0] is not None and start.keeps_input_of(parents[0]):
            self.adapters[0].conform_to(parents[0])

        def built(index: int) -> Network:
            data, noise = self.adapters[index], Noise(self.noise.seeds[index])

            def adapt(network: Network) -> None:
                self.adapt(network, data, noise)
                if in_double:  # Lightning would wait until the preprocessing has been fitted.
                    network.double()

            return start.network(data, parents[index % len(parents)], noise, adapt)

        return list(map(built, range(len(self.adapters))))

    def _make_batches(self) -> None:
        data, self.batches = [adapter.data for adapter in self.adapters], None
        if isinstance(data[0], DataModule):
            split, smallest = self.training_split, self.smallest_batch
            self.batches = TrainingBatches(data, split, self.noise, self.ranks, smallest)
            lightning_internals.train_on_batches_of(self)
