"""Networks of one shape, stacked along a leading axis so that one step trains them all.

Weights become (replica, out, in). Every other tensor becomes (replica, 1, ...), and so broadcasts
over batches of (replica, example, ...).
"""

import copy
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor, nn

from lit_pretrain.layers.part import declares

M = TypeVar("M", bound=nn.Module)


def takes_replicas(part: object) -> bool:
    return declares(part, "takes_replicas")


def stack(modules: Sequence[M]) -> M:
    """One module that holds them all. A single module needs no replica axis, and is returned."""
    if len(modules) == 1:
        return modules[0]
    states = [module.state_dict() for module in modules]

    def stacked(name: str, _: Tensor) -> Tensor:
        together = torch.stack([state[name] for state in states])
        return together if name.endswith("weight") else together.unsqueeze(1)

    return _with_tensors(modules[0], stacked)


def unstack(module: M, count: int) -> list[M]:
    """Each replica as an ordinary module, which shares its memory with the stack."""
    if count == 1:
        return [module]

    def replica(index: int) -> M:
        return _with_tensors(module, lambda name, t: select(name, t, index))

    return [replica(index) for index in range(count)]


def select(name: str, stacked: Tensor, index: int, axis: int = 0) -> Tensor:
    """One replica's part of the named tensor, as a view."""
    part = stacked.select(axis, index)
    return part if name.endswith("weight") else part.squeeze(axis)


def _with_tensors(module: M, replace: Callable[[str, Tensor], Tensor]) -> M:
    copies: dict[int, Tensor] = {}
    for name, old in chain(module.named_parameters(), module.named_buffers()):
        new = replace(name, old.detach())
        is_parameter = isinstance(old, nn.Parameter)
        copies[id(old)] = nn.Parameter(new, old.requires_grad) if is_parameter else new
    return copy.deepcopy(module, copies)


def separate(module: M) -> M:
    """A copy of a module or a replica. `deepcopy` would copy a replica's whole stack."""
    return _with_tensors(module, lambda _, tensor: tensor.clone())
