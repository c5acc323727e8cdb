"""A stand-in for Apple's GPU: tensors that lie on the CPU, say `mps`, and refuse what it does."""

from contextlib import contextmanager

import pytest
import torch
from lightning_fabric.accelerators import mps
from pytorch_lightning.accelerators import MPSAccelerator
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from lit_pretrain import noise

MPS, BORDER = torch.device("mps", 0), 1
MAY_MIX_DEVICES = ("copy_", "index", "index_put_")


def is_there(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def place(tensor):
    if tensor.dtype == torch.float64:
        raise TypeError("MPS has no float64.")
    tensor.untyped_storage().on_gpu = True
    return tensor


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def names_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("mps")


class Operators(TorchDispatchMode):
    """What comes of a tensor on the GPU is there too."""

    def __init__(self):
        super().__init__()
        self.seen, self.moving = set(), False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        given, name = tensors((args, kwargs)), operator.overloadpacket.__name__
        outputs = operator(*args, **kwargs or {})
        if self.moving or not any(map(is_there, given)) or name in ("copy_", "set_"):
            return outputs
        self.seen.add(name)
        if name not in MAY_MIX_DEVICES and not all(is_there(t) or not t.ndim for t in given):
            raise RuntimeError(f"{name} was given tensors on two devices.")
        if name == "grid_sampler_2d" and args[3] == BORDER:
            raise RuntimeError("MPS has no border padding.")
        if name == "_adaptive_avg_pool2d" and any(map(int.__mod__, args[0].shape[-2:], args[1])):
            raise RuntimeError("MPS pools only to a size that divides the input's.")
        for output in tensors(outputs):
            place(output)
        return outputs


class Places(TorchFunctionMode):
    """Says where a tensor is, and moves it."""

    def __init__(self, operators):
        super().__init__()
        self.operators = operators

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            answers = {"device": MPS, "is_mps": True, "is_cpu": False}
            if (asked := getattr(function.__self__, "__name__", "")) in answers and is_there(*args):
                return answers[asked]
        if name == "numpy" and is_there(args[0]):
            raise TypeError("NumPy can't read a tensor on MPS.")
        if name == "_parse_to":
            return function(*args, **kwargs)
        rest = tree_leaves((args[1:], kwargs))
        to_gpu = any(map(names_gpu, rest))
        if to_gpu:
            args, kwargs = tree_map(lambda v: "cpu" if names_gpu(v) else v, (args, kwargs))
        if name == "to" and (like := tensors(rest)):
            return self._move(function, args, kwargs, is_there(like[0]))
        if name == "cpu" or (name == "to" and any(isinstance(v, str | torch.device) for v in rest)):
            return self._move(function, args, kwargs, to_gpu)
        output = function(*args, **kwargs)
        return place(output) if to_gpu or (name == "__deepcopy__" and is_there(args[0])) else output

    def _move(self, function, args, kwargs, to_gpu):
        self.operators.moving = True
        moved = function(*args, **kwargs)
        moved = moved if is_there(moved) == to_gpu else moved.clone()
        self.operators.moving = False
        return place(moved) if to_gpu else moved


def generator(device, kind=torch.Generator):
    return type("Generator", (kind,), {"device": device})()


@contextmanager
def apple_gpu():
    """Yields the names of the operators that have run there."""
    operators = Operators()
    with pytest.MonkeyPatch.context() as patch, Places(operators), operators:
        for kind in (MPSAccelerator, mps.MPSAccelerator):
            patch.setattr(kind, "is_available", staticmethod(lambda: True))
        patch.setattr(mps, "_get_all_available_mps_gpus", lambda: [0])
        patch.setattr(torch.cuda, "is_available", lambda: False)
        patch.setattr(noise, "Generator", generator)
        yield operators.seen
