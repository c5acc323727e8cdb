"""Arrays that are slow to make, kept on disk and mapped into memory."""

import hashlib
import json
import math
import shutil
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_pretrain.errors import DataError
from lit_pretrain.runs import pruning
from lit_pretrain.runs.files import read_json
from lit_pretrain.runs.identity import package_hash
from lit_pretrain.runs.private import own_folder, private_file

READERS = ("inputs", "datamodules")


def stamp(path: Path) -> tuple[str, int, int, int]:
    """Changes when the file does. Its change time catches a copy that keeps the other."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def mapped(path: Path, shape: tuple[int, ...], dtype: torch.dtype = torch.uint8) -> Tensor:
    """A file's bytes, which the system reads on demand. They must never be written to."""
    if not math.prod(shape):
        return torch.empty(shape, dtype=dtype)
    # A mapping that could be written to would count against memory, and torch has no other kind.
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(np.memmap(path, mode="r")).view(dtype).view(shape)


def cached(
    key: object, shape: tuple[int, ...], parts: Iterable[Tensor], dtype: torch.dtype = torch.uint8
) -> Tensor:
    """The parts, joined along their first axis. They are only asked for the first time."""
    path, size = path_for((key, shape, dtype), ".bin"), math.prod(shape) * dtype.itemsize
    with pruning.lock_on(path):
        if not path.exists() or path.stat().st_size != size:
            pruning.prune(path.parent, room=size)
            if size > shutil.disk_usage(path.parent).free:
                raise DataError(
                    f"The prepared data takes {size / 1e9:.1f} GB, more than is free in "
                    f"{path.parent}. Set LIT_PRETRAIN_CACHE to another folder."
                )
            with private_file(path) as file:
                for part in parts:
                    file.write(part.to(dtype).contiguous().numpy().data)
    return mapped(path, shape, dtype)


def remembered(key: object, make: Callable[[], Any]) -> Any:
    """Plain data, which is only made the first time."""
    if not (path := path_for(key, ".json")).exists():
        content = json.dumps(make()).encode()
        pruning.prune(path.parent, room=len(content))
        with private_file(path) as file:
            file.write(content)
    return read_json(path)


def keep(content: bytes, name: str) -> Path:
    """A file of that name, which follows from its content. As an only copy, it is never pruned."""
    path = own_folder("kept", hashlib.sha256(content).hexdigest()[:32]) / name
    if not path.exists():
        with private_file(path) as file:
            file.write(content)
    return path


def path_for(key: object, suffix: str, made_by: tuple[str, ...] = READERS) -> Path:
    """Where an entry lies, or is to lie. It isn't pruned while this process runs.

    Args:
        made_by: The modules whose code decides its content, within our package.
    """
    name = hashlib.sha256(repr((key, _code_of(made_by))).encode()).hexdigest()[:32]
    pruning.use(path := own_folder("prepared") / (name + suffix))
    return path


@cache
def _code_of(modules: tuple[str, ...]) -> str:
    return package_hash(*modules)
