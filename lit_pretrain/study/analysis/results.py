"""What each cell of a study came to, and `results.csv`."""

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from lit_pretrain import metrics
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Cell, Graph, Stage


@dataclass(frozen=True)
class Result:
    """One trained model, or one that failed, whose errors are then NaN.

    Attributes:
        stage: The one whose model stands. For an incremental method, it may be an earlier one.
        seconds: What this model cost on one core or GPU, with every stage that led to it.
        units: Identifies each test example or its group, also across the tasks of a study.
        losses: A value for each test example, whose mean is the metric.
        guesses: The class, or the value, that the model gave each.
        scores: Its outputs for the `val` and `test` splits. A study of transitions keeps none.
        choices: What it, or a stage before it, decided for itself.
    """

    cell: Cell
    stage: Stage
    failure: str | None = None
    val_error: float = math.nan
    train_error: float = math.nan
    seconds: float = math.nan
    units: NDArray[np.int64] | None = None
    losses: NDArray[np.float64] | None = None
    guesses: NDArray[Any] | None = None
    scores: dict[str, Tensor] = field(default_factory=dict)
    class_offsets: list[float] = field(default_factory=list)
    can_be_stored: bool = True
    choices: list[str] = field(default_factory=list)

    @property
    def run(self) -> object:
        """Shared by the results that are paired with it."""
        return self.cell.task, self.cell.fold

    @property
    def test_error(self) -> float:
        return math.nan if self.losses is None else float(self.losses.mean())


def gather(
    graph: Graph, store: Store, failures: dict[str, str], cells: list[Cell] | None = None
) -> list[Result]:
    """Of those cells, or of all."""
    record = cache(store.record)
    if_stored = cache(lambda key: record(key) if store.is_done(key) else {})

    def result(cell: Cell) -> Result:
        own = cell.candidates[cell.labels]
        if own.key in failures:
            return Result(cell, own, failures[own.key])
        # An earlier increment's model stands only if it validates better.
        finished = [stage for stage in cell.candidates.values() if stage.key not in failures]
        stage = min(reversed(finished), key=lambda stage: record(stage.key)["val_error"])
        found, data = record(stage.key), graph.bank.get(stage.task, stage.draw)
        test, guesses = data.split("test"), found["test_predictions"]
        steps = [if_stored(earlier.key) for earlier in own.lineage()]
        return Result(
            cell,
            stage,
            val_error=found["val_error"],
            train_error=found["train_error"],
            seconds=sum(step.get("seconds", 0.0) for step in steps),
            units=data.units_of(test).numpy(),
            losses=metrics.losses(data.metric, guesses, test.labels, data.reference_labels).numpy(),
            guesses=guesses.numpy(),
            scores={n: found[f"{n}_scores"] for n in ("val", "test") if f"{n}_scores" in found},
            class_offsets=found.get("class_offsets", []),
            can_be_stored=found.get("can_be_stored", True),
            choices=[choice for step in steps for choice in step.get("choices", ())],
        )

    return [result(cell) for cell in (graph.cells if cells is None else cells)]


def table(results: list[Result]) -> pd.DataFrame:
    """One row for each model. Columns that say nothing in this study are left out."""
    frame = pd.DataFrame(
        {
            "method": result.cell.method,
            "network": result.cell.network,
            "source": " ".join(result.cell.task.source),
            "target": " ".join(result.cell.task.target),
            "labels": result.cell.labels,
            "fold": result.cell.fold,
            "val_error": result.val_error,
            "test_error": result.test_error,
            "train_error": result.train_error,
            "seconds": round(result.seconds, 2),
            "standing_labels": result.stage.draw.labels,
            "failure": result.failure or "",
        }
        for result in results
    )
    if not frame["target"].any():
        frame = frame.drop(columns=["source", "target"])
    if all(len(result.cell.candidates) == 1 for result in results):
        frame = frame.drop(columns="standing_labels")
    return frame
