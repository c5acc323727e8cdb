"""Keeps the pretraining on a user's own files in the cache, for a later round of labels.

An entry is known by the very examples that it saw. A fold that now holds out one of them has other
examples to pretrain on, and so never finds it.
"""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from lit_pretrain.datamodules.cache import path_for, remembered
from lit_pretrain.datamodules.examples import Examples, digest
from lit_pretrain.runs import checkpoint, pruning
from lit_pretrain.runs.identity import hash_of
from lit_pretrain.runs.private import private_file
from lit_pretrain.study.execution.messages import Outcome
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Graph, Stage


class Pretrained:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._path_of = graph, cache(self._path_for)

    def count(self) -> tuple[int, int]:
        """How many of the graph's pretraining stages are here, and how many it has."""
        stages = list(self._stages())
        return sum(self._path_of(stage).exists() for stage in stages), len(stages)

    def hand_to(self, store: Store) -> None:
        for stage in self._stages():
            if not store.is_done(stage.key) and (path := self._path_of(stage)).exists():
                kept = checkpoint.read(path)
                store.put(Outcome(stage.key, record=kept["record"], weights={"best": kept["best"]}))

    def take_from(self, store: Store) -> None:
        for stage in self._stages():
            if store.path(stage.key, "best").exists() and not self._path_of(stage).exists():
                kept = {"record": store.record(stage.key), "best": store.weights(stage.key, "best")}
                torch.save({"format": checkpoint.FORMAT, **kept}, content := io.BytesIO())
                pruning.prune(self._path_of(stage).parent, room=content.tell())
                with private_file(self._path_of(stage)) as file:
                    file.write(content.getbuffer())

    def _stages(self) -> Iterator[Stage]:
        """Those that no label has reached."""
        for stage in self._graph.stages.values() if self._graph.data_summary else ():
            if not any(own.config.supervised for own in stage.lineage()):
                yield stage

    def _path_for(self, stage: Stage) -> Path:
        data = self._graph.bank.get(stage.task, stage.draw)
        key = [
            stage.config.key,
            self._graph.code,
            data.seed_for(stage.config.split),
            replace(data.input_format, label_type="text").describe(),
            [_content(data.split(name)) for name in stage.config.splits_used],
            stage.parent and self._path_of(stage.parent).name,
        ]
        return path_for(key, ".bin")


def _content(examples: Examples) -> str:
    """Unlike a fingerprint, it stays as it is when other examples come, go or move."""

    def hashed() -> str:
        return hash_of([digest(inputs) for inputs, _ in examples.batches()])

    return str(remembered(("content", examples.fingerprint), hashed))
