"""Reads each form of input at a usual size and at ten times that. Needs Linux."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
import tifffile
from footprint import in_own_process
from PIL import Image

from lit_pretrain.datamodules import Files

LABELS = 200
RANDOM = np.random.default_rng(0)
Settings = dict[str, Any]


def labels(count: int) -> pd.Series:
    return pd.Series(RANDOM.choice(["a", "b"], LABELS)).reindex(range(count))


def listed_images(folder: Path, count: int) -> Settings:
    """The list names a tenth of them."""
    (folder / "images").mkdir()
    for index in range(count):
        pixels = RANDOM.integers(256, size=(24, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"images/{index:06}.jpg")
    rows = pd.DataFrame({"id": range(0, count, 10), "label": RANDOM.integers(2, size=count // 10)})
    rows.to_csv(folder / "labels.csv", index=False)
    return {"path": folder / "images", "label": str(folder / "labels.csv")}


def bands(folder: Path, count: int) -> Settings:
    for index, label in enumerate(labels(count).fillna("unlabeled")):
        (folder / "tiles" / label).mkdir(parents=True, exist_ok=True)
        tile = RANDOM.integers(10_000, size=(13, 16, 16), dtype=np.uint16)
        saved = {"photometric": "minisblack", "planarconfig": "separate"}
        tifffile.imwrite(folder / f"tiles/{label}/{index}.tif", tile, **saved)
    return {"path": folder / "tiles"}


def signal_table(folder: Path, count: int) -> Settings:
    rows = pd.DataFrame(RANDOM.normal(size=(count, 200)).cumsum(1).round(3))
    rows.insert(0, "label", labels(count))
    rows.to_csv(folder / "signals.tsv", sep="\t", header=False, index=False)
    return {"path": folder / "signals.tsv", "header": False, "label": "1"}


def signal_array(folder: Path, count: int) -> Settings:
    signals = RANDOM.normal(size=(count, 3, 500)).cumsum(2).astype(np.float32)
    np.save(folder / "x.npy", signals)
    np.save(folder / "y.npy", labels(count).fillna("").to_numpy(str))
    return {"path": folder / "x.npy", "label": str(folder / "y.npy")}


def dated_rows(count: int) -> pd.DataFrame:
    moments = pd.Timestamp("2015-01-01") + pd.to_timedelta(RANDOM.permutation(count) * 17, "min")
    rows = pd.DataFrame(RANDOM.normal(size=(count, 8)).round(3)).add_prefix("x")
    return rows.assign(when=moments, label=labels(count).fillna(""))


def dates(folder: Path, count: int) -> Settings:
    dated_rows(count).to_csv(folder / "dated.csv", index=False, date_format="%d/%m/%Y %H:%M")
    return {"path": folder / "dated.csv"}


def workbook(folder: Path, count: int) -> Settings:
    book, rows = openpyxl.Workbook(write_only=True), dated_rows(count)
    sheet = book.create_sheet()
    for row in (list(rows), *rows.itertuples(index=False)):
        sheet.append(list(row))
    book.save(folder / "book.xlsx")
    return {"path": folder / "book.xlsx"}


def read(folder: Path, settings: Settings) -> float:
    """With the search for copies and a fold's splits."""
    os.environ["LIT_PRETRAIN_CACHE"] = str(folder / "cache")
    started = time.process_time()
    Files(**settings).split("unlabelled")
    return time.process_time() - started


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    usual = {
        listed_images: 3000, bands: 3000, signal_table: 5000, signal_array: 5000, dates: 20_000,
        workbook: 5000,
    }  # fmt: skip
    for write, count in ((write, factor * n) for write, n in usual.items() for factor in (1, 10)):
        with tempfile.TemporaryDirectory() as folder:
            settings, _ = in_own_process(write, Path(folder), count)
            seconds, memory = in_own_process(read, Path(folder), settings)
        print(f"{write.__name__:14}{count:8,}: {seconds:5.1f} s, {memory / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
