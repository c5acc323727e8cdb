"""The time and memory of `fit` with a PropagatedProbe on a large table, and its search's recall."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.neighbors import NearestNeighbors
from suite import COMMAND, measured

from lit_pretrain.datamodules.neighbours import Neighbours
from lit_pretrain.modules.propagation import NEIGHBOURS
from lit_pretrain.runs.files import read_json

COLUMNS, CLASSES, INNER_AXES, LABELS, ASKED = 32, 10, 8, 100, 2000


def clusters(count: int) -> pd.DataFrame:
    """Classes that overlap, on a bent sheet of fewer axes than the table has columns."""
    random, labels = np.random.default_rng(0), np.arange(count) % CLASSES
    inner = 1.5 * random.normal(size=(CLASSES, INNER_AXES))[labels]
    inner += random.normal(size=inner.shape)
    values = np.tanh(inner @ random.normal(size=(INNER_AXES, COLUMNS)) / 5)
    values += 0.05 * random.normal(size=values.shape)
    table = pd.DataFrame(values.astype("float32")).add_prefix("x")
    return table.assign(label=[f"c{own}" if n < LABELS else None for n, own in enumerate(labels)])


def searches(points: np.ndarray) -> str:
    """scikit-learn's exact search is timed on a few points, since it would take too long on all."""
    started, tensor = time.perf_counter(), torch.from_numpy(points)
    ours = Neighbours(tensor).of(tensor, NEIGHBOURS + 1)[1][:ASKED].numpy()
    middle = time.perf_counter()
    exact = NearestNeighbors(n_neighbors=NEIGHBOURS + 1).fit(points).kneighbors(points[:ASKED])[1]
    theirs = (time.perf_counter() - middle) * len(points) / ASKED
    recall = (exact[:, 1:, None] == ours[:, None]).any(2).mean()
    return (
        f"Our search took {middle - started:.0f} s, and found {recall:.1%} of the neighbours. "
        f"scikit-learn's exact one would take {theirs:.0f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    table = clusters(parser.parse_args().rows)
    with tempfile.TemporaryDirectory() as name:
        table.to_parquet(data := (folder := Path(name)) / "table.parquet")
        model = "--model=PropagatedProbe", "--model.layers={}"
        fit = "fit", *model, f"--data={data}", f"--out={folder / 'run'}"
        seconds, gigabytes = measured([*COMMAND, *fit], folder, folder / "cache")
        error = read_json(folder / "run/metrics.json")["test_error"]
    print(f"{len(table):,} rows: {seconds:.0f} s, {gigabytes:.2f} GB, and {error:.0%} error.")
    print(searches(table.drop(columns="label").to_numpy(copy=True)))


if __name__ == "__main__":
    main()
