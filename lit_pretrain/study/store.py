"""Finished stages on disk, by key. A stage's record is written last, and marks it as done."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lit_pretrain.runs import checkpoint
from lit_pretrain.runs.files import replacing
from lit_pretrain.runs.folder import STAGES
from lit_pretrain.study.graph import Node
from lit_pretrain.study.worker import Outcome, Version


class Store:
    def __init__(self, study: Path) -> None:
        self.folder = study / STAGES

    def path(self, key: str, weights: Version) -> Path:
        return self.folder / f"{key}.{weights}.ckpt"

    @property
    def unfinished(self) -> Path:
        """The folder in which workers keep what they need to go on inside a stage."""
        return self.folder / "unfinished"

    def is_done(self, key: str) -> bool:
        return self._record_path(key).exists()

    def record(self, key: str) -> dict[str, Any]:
        return checkpoint.read(self._record_path(key))

    def weights(self, key: str, weights: Version) -> checkpoint.Checkpoint:
        return checkpoint.read(self.path(key, weights))

    def put(self, outcome: Outcome) -> None:
        for name, weights in outcome.weights.items():
            checkpoint.write(weights, self.path(outcome.key, name))
        record = {"format": checkpoint.FORMAT, **outcome.record}
        checkpoint.write(record, self._record_path(outcome.key))

    def copy_from(self, other: "Store", nodes: Iterable[Node]) -> None:
        """Take the stages that the other has finished, unless it has discarded their weights."""
        for node in nodes:
            key, files = node.key, list(other.folder.glob(f"{node.key}.*.ckpt"))
            has_enough = (
                bool(files) or node.procedure.is_rival or (node.task.target and not node.children)
            )
            if has_enough and other.is_done(key) and not self.is_done(key):
                for path in (*files, other._record_path(key)):
                    with replacing(self.folder / path.name) as partial:
                        shutil.copyfile(path, partial)

    def discard_weights(self, keys: Iterable[str]) -> None:
        for key in keys:
            for weights in ("best", "last"):
                self.path(key, weights).unlink(missing_ok=True)

    def _record_path(self, key: str) -> Path:
        return self.folder / f"{key}.record"
