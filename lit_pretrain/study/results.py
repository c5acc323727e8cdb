"""What each cell of a study came to, and `results.csv`."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lit_pretrain.runs.files import write_text
from lit_pretrain.study.graph import Cell, Graph, Node
from lit_pretrain.study.store import Store

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Result:
    """One trained model, or one that failed, whose errors are then NaN.

    Attributes:
        node: The stage whose model stands. For an incremental method, it may be an earlier one.
        seconds: What this model cost on one core or GPU, with every stage that led to it.
        test_rows: Identifies each test example, also across the tasks of a transfer study.
        mistakes: Whether the model got each of them wrong.
    """

    cell: Cell
    node: Node
    failure: str | None = None
    val_error: float = math.nan
    train_error: float = math.nan
    seconds: float = math.nan
    test_rows: NDArray[np.int64] | None = None
    mistakes: NDArray[np.bool_] | None = None

    @property
    def test_error(self) -> float:
        return math.nan if self.mistakes is None else float(self.mistakes.mean())


def gather(graph: Graph, store: Store, failures: dict[str, str]) -> list[Result]:
    record = cache(store.record)
    seconds = cache(lambda key: record(key)["seconds"] if store.is_done(key) else 0.0)

    def result(cell: Cell) -> Result:
        own = cell.candidates[cell.labels]
        if own.key in failures:
            return Result(cell, own, failures[own.key])
        # An earlier increment's model stands only if it validates better.
        finished = [node for node in cell.candidates.values() if node.key not in failures]
        node = min(reversed(finished), key=lambda node: record(node.key)["val_error"])
        found, test = record(node.key), graph.bank.get(node.task, node.draw).split("test")
        return Result(
            cell,
            node,
            val_error=found["val_error"],
            train_error=found["train_error"],
            seconds=sum(seconds(stage.key) for stage in own.lineage()),
            test_rows=test.rows.numpy(),
            mistakes=(found["test_predictions"] != test.labels).numpy(),
        )

    return [result(cell) for cell in graph.cells]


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
            "standing_labels": result.node.draw.labels,
            "failure": result.failure or "",
        }
        for result in results
    )
    if not frame["target"].any():
        frame = frame.drop(columns=["source", "target"])
    if all(len(result.cell.candidates) == 1 for result in results):
        frame = frame.drop(columns="standing_labels")
    return frame


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    write_text(
        path, frame.map(_as_text).to_csv(index=False, float_format="%.7g", lineterminator="\n")
    )


def _as_text(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
