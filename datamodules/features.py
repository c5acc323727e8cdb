"""What a frozen network makes of examples. A backbone's features are kept on disk, by image."""

import hashlib
import math
import sqlite3
from collections import deque
from contextlib import closing, nullcontext
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from filelock import Timeout
from torch import Tensor

from lit_pretrain.datamodules.cache import path_for
from lit_pretrain.datamodules.examples import Examples, digest
from lit_pretrain.errors import DataError
from lit_pretrain.layers import Backbone, Network
from lit_pretrain.layers.backbones.kernels import constant_weights
from lit_pretrain.layers.looking import looking
from lit_pretrain.layers.precision import fast_precision, has_bfloat16
from lit_pretrain.runs import pruning
from lit_pretrain.runs.private import FILE_MODE, cache_folder
from lit_pretrain.transforms.symmetries import View

# Workers that need the same images take one shard each, so all work and none repeats another.
SHARDS = 8
# Few enough for a batch's maps to stay in a CPU's cache, and enough to pay for reading the weights.
PIXELS_AT_ONCE = 8 * 224 * 224
GPU_FACTOR = 8


class Features:
    """Gives (examples, features) on the CPU. Make a new one whenever the weights change."""

    def __init__(self, network: Network) -> None:
        self.network, self.device = network, next(network.parameters()).device
        self._backbones = [own for own in network.layers.values() if isinstance(own, Backbone)]
        below = [*network.preprocessing.state_dict().values(), *network.stack.state_dict().values()]
        self._weights = digest(*below) if self._backbones else ""

    def __call__(self, examples: Examples, view: View = lambda inputs: inputs) -> Tensor:
        if not examples:
            return torch.empty(0, math.prod(self.network.feature_shape))
        # Not for each batch, as both work through every module.
        with looking(self.network), constant_weights():
            if self._backbones:
                return self._cached(examples, view)
            return torch.cat([self._computed(view(inputs)) for inputs, _ in examples.batches()])

    def _cached(self, examples: Examples, view: View) -> Tensor:
        features = torch.empty(len(examples), math.prod(self.network.feature_shape))
        keys = [
            hashlib.sha256(image.numpy()).digest()
            for inputs, _ in examples.batches()
            for image in view(inputs).cpu().contiguous()
        ]
        shards = np.array([key[0] % SHARDS for key in keys])
        waiting = deque((int(shard), False) for shard in np.unique(shards))
        origin, modules = self._origin(), self._modules()
        while waiting:
            shard, waits = waiting.popleft()
            places = np.flatnonzero(shards == shard)
            path = path_for((*origin, shard), ".bin", modules)
            try:
                with pruning.lock_on(path).acquire(blocking=waits):
                    own = examples[torch.from_numpy(places)]
                    features[places] = self._of_shard(path, [keys[n] for n in places], own, view)
            except Timeout:
                waiting.append((shard, True))
            except (OSError, sqlite3.Error) as error:
                raise DataError(
                    f"Can't keep features in {cache_folder()}: {error}. "
                    "Set LIT_PRETRAIN_CACHE to another folder."
                ) from None
        return features

    def _origin(self) -> tuple[object, ...]:
        """All that decides an image's features. A probe changes the crop between calls."""
        network = self.network
        parts = [
            part.describe() for part in (*network.preprocessing_steps, *network.layers.values())
        ]
        arithmetic = has_bfloat16(self.device), version("timm")
        return parts, network.input_shape, self._weights, arithmetic

    def _modules(self) -> tuple[str, ...]:
        """Those that define the parts. The readers don't matter, as images are the keys."""
        parts = (*self.network.preprocessing_steps, *self.network.layers.values())
        return tuple(sorted({type(p).__module__.removeprefix("lit_pretrain.") for p in parts}))

    def _of_shard(self, path: Path, keys: list[bytes], examples: Examples, view: View) -> Tensor:
        path.touch(FILE_MODE)
        with closing(sqlite3.connect(path)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, row BLOB)")

            def stored(key: bytes) -> bytes:
                found = store.execute("SELECT row FROM features WHERE image = ?", [key]).fetchone()
                return found[0] if found else b""

            missing = {key: place for place, key in enumerate(keys) if not stored(key)}
            at_once = max(PIXELS_AT_ONCE // self._backbones[0].size ** 2, 1)
            at_once *= 1 if self.device.type == "cpu" else GPU_FACTOR
            batches = examples[torch.tensor([*missing.values()], dtype=torch.long)].batches(at_once)
            rows = (row for inputs, _ in batches for row in self._computed(view(inputs)).numpy())
            with store:
                entries = zip(missing, (row.tobytes() for row in rows), strict=True)
                store.executemany("INSERT INTO features VALUES (?, ?)", entries)
            return torch.from_numpy(np.stack([np.frombuffer(stored(k), np.float32) for k in keys]))

    def _computed(self, inputs: Tensor) -> Tensor:
        prepared = self.network.preprocess(inputs)
        with fast_precision(self.device) if self._backbones else nullcontext():
            return self.network.ascend(None, prepared).flatten(1).float().cpu()
