"""The processes that train one model together. Every method is called on all of them at once."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import torch
from lightning_fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, distributed

from lit_pretrain.errors import LitPretrainError, require
from lit_pretrain.runtime.lightning_internals import starts_a_script_for_each_rank

T = TypeVar("T")

# SLURM numbers its own steps, such as a batch script or an allocation's shell, from here up.
SLURMS_OWN_STEPS = 0xFFFFFFF0


@dataclass(frozen=True)
class Ranks:
    """This process's place among so many. Alone, it communicates with nothing."""

    index: int = 0
    count: int = 1

    @classmethod
    def of(cls, trainer: Trainer | None) -> "Ranks":
        return cls(trainer.global_rank, trainer.world_size) if trainer else cls()

    @classmethod
    def join(cls, trainer: Trainer) -> "Ranks":
        """Start the trainer's other processes and meet them, so that they can agree on a folder."""
        check_strategy(trainer)
        started = environment()
        if isinstance(started, LightningEnvironment):
            require(
                trainer.num_nodes == 1,
                "Several nodes need their processes started for them. Put srun before the command.",
            )
        elif started is not None:
            check_size(trainer, started.world_size())
        if trainer.strategy.launcher is not None:
            trainer.strategy.launcher.launch(lambda: None, trainer=trainer)
        if isinstance(trainer.strategy, DDPStrategy):
            trainer.strategy.setup_environment()
        return cls.of(trainer)

    def gather(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value, _messages(distributed.group.WORLD))
        return values

    def on_first(self, work: Callable[[], T]) -> T:
        """The first rank does the work, and all get its result or its refusal."""
        if self.count == 1:
            return work()
        outcome: list[Any] = [None]
        if self.index == 0:
            try:
                outcome = [work()]
            except LitPretrainError as error:
                outcome = [error]
        distributed.broadcast_object_list(outcome, 0, _messages(distributed.group.WORLD))
        if isinstance(outcome[0], LitPretrainError):
            outcome[0].on_all_ranks = True
            raise outcome[0]
        result: T = outcome[0]
        return result

    def greatest(self, *numbers: int) -> Sequence[int]:
        if self.count == 1:
            return numbers
        message = torch.tensor(numbers)
        distributed.all_reduce(
            message, distributed.ReduceOp.MAX, _messages(distributed.group.WORLD)
        )
        return message.tolist()

    def sums(self, tensors: dict[str, Tensor], weight: float = 1.0) -> dict[str, Tensor]:
        """Of all ranks' weighted tensors, in one message."""
        if self.count == 1:
            return tensors
        flat = torch.cat([tensor.flatten() for tensor in tensors.values()]).mul_(weight)
        distributed.all_reduce(flat)
        parts = flat.split([tensor.numel() for tensor in tensors.values()])
        return {n: p.view(t.shape) for (n, t), p in zip(tensors.items(), parts, strict=True)}


def environment() -> ClusterEnvironment | None:
    """What has started this process, under torchrun or SLURM."""
    if TorchElasticEnvironment.detect():  # First, since srun may have started torchrun.
        return TorchElasticEnvironment()
    if not SLURMEnvironment.detect():
        return None
    # A batch script sees the number of tasks too, though only srun starts them.
    if not 0 <= int(os.environ.get("SLURM_STEP_ID", -1)) < SLURMS_OWN_STEPS:
        return LightningEnvironment()
    # Lightning's own requeueing would write, and later prefer, a checkpoint of its own.
    return SLURMEnvironment(auto_requeue=False)


def check_strategy(trainer: Trainer) -> None:
    if trainer.num_devices * trainer.num_nodes > 1:
        # Any other would shard the network, or build it in a process that doesn't hand it back.
        require(
            starts_a_script_for_each_rank(trainer),
            "Several devices need trainer.strategy ddp, from a script or the command line.",
        )


def check_size(trainer: Trainer, started: int) -> None:
    wanted = trainer.num_devices * trainer.num_nodes
    require(
        started == wanted,
        f"{started} processes were started, but trainer.devices × trainer.num_nodes is {wanted}. "
        "Start one for each device: torchrun --nproc-per-node, or SLURM's --ntasks-per-node.",
    )


@lru_cache(maxsize=1)
def _messages(world: Any) -> Any:
    """A group on the CPU, so that no message makes a GPU wait."""
    return world if distributed.get_backend() == "gloo" else distributed.new_group(backend="gloo")
