"""A short study on generated files of a usual size, and of ten times that. Needs Linux."""

import argparse
import contextlib
import io
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from footprint import in_own_process
from PIL import Image
from pyarrow import csv

from lit_pretrain import cli

LABELS = 500
# Reading, the search for copies, the splits, and an epoch of pretraining for each model.
STUDY = ["--methods=[probe]", "--folds=2", "--workers=1", "--recipes.linear.steps=20"]


def write_images(folder: Path, count: int) -> list[str]:
    random = np.random.default_rng(0)
    for name in ("a", "b", "unlabeled"):
        (folder / "images" / name).mkdir(parents=True)
    for index in range(count):
        name = "ab"[index % 2] if index < LABELS else "unlabeled"
        pixels = random.integers(256, size=(24, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / "images" / name / f"{index}.jpg")
    one_epoch = [f"--networks.convolutional.layers.conv{n}.min_steps=0" for n in range(1, 5)]
    return [
        f"--data={folder / 'images'}",
        "--image-size=12",
        "--networks.convolutional.batch_size=256",
        *one_epoch,
    ]


def write_table(folder: Path, count: int) -> list[str]:
    random, rows = np.random.default_rng(0), np.arange(count)
    columns = {"id": rows, "label": pa.array(rows % 2, mask=rows >= LABELS)}
    columns |= {f"x{n}": random.integers(10_000, size=count) / 100 for n in range(56)}
    columns |= {
        f"kind{n}": pa.array(["a", "b", "c"]).take(random.integers(3, size=count)) for n in range(2)
    }
    csv.write_csv(pa.table(columns), folder / "table.csv")
    one_epoch = [f"--networks.dense.layers.h{n}.min_steps=0" for n in (1, 2)]
    return [f"--data={folder / 'table.csv'}", "--networks.dense.batch_size=1024", *one_epoch]


def study(folder: Path, flags: list[str]) -> float:
    os.environ["LIT_PRETRAIN_CACHE"] = str(folder / "cache")
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main(["compare", *flags, *STUDY, f"--out={folder / 'study'}"])
    return time.process_time() - started


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for write, usual, noun in ((write_images, 5_000, "images"), (write_table, 100_000, "rows")):
        for count in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                flags, _ = in_own_process(write, Path(folder), count)
                seconds, memory = in_own_process(study, Path(folder), flags)
            print(
                f"{count:9,} {noun}: {seconds:5.0f} processor seconds, {memory / 1e9:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
