"""Finished stages on disk, by key. A stage's record is written last, and marks it as done."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lit_pretrain.runs import checkpoint
from lit_pretrain.runs.files import write_bytes
from lit_pretrain.runs.folder import STAGES
from lit_pretrain.study.execution.messages import Outcome
from lit_pretrain.study.planning.graph import Stage, Version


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

    def copy_from(self, other: "Store", stages: Iterable[Stage]) -> int:
        """Take the stages that the other has finished, if it has kept all that is needed here.

        Returns their number.
        """
        copied = 0
        for stage in stages:
            paths = [other.path(stage.key, version) for version in stage.weights_wanted]
            paths.append(other._record_path(stage.key))
            if self.is_done(stage.key) or not all(path.exists() for path in paths):
                continue
            if not stage.scored or "val_error" in other.record(stage.key):
                for path in paths:
                    write_bytes(self.folder / path.name, path.read_bytes())
                copied += 1
        return copied

    def discard_weights(self, keys: Iterable[str]) -> None:
        for key in keys:
            for weights in ("best", "last"):
                self.path(key, weights).unlink(missing_ok=True)

    def _record_path(self, key: str) -> Path:
        return self.folder / f"{key}.record"
