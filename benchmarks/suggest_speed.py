"""Times `suggest` with a study, on pools of 100,000 generated rows and image files."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

POOL, LABELS, CLASSES = 100_000, 100, 5
RANDOM = np.random.default_rng(0)


def write_rows(folder: Path) -> Path:
    kinds = RANDOM.integers(CLASSES, size=POOL + LABELS)
    rows = pd.DataFrame(RANDOM.normal(size=(len(kinds), 30)) + 2 * np.eye(30)[kinds]).round(3)
    rows = rows.add_prefix("x").assign(label=pd.Series(kinds[:LABELS]).map("kind{}".format))
    rows.to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


def write_images(folder: Path) -> Path:
    patterns = RANDOM.integers(128, size=(CLASSES, 32, 32, 3), dtype=np.uint8)
    for index in range(POOL + LABELS):
        home = folder / "images" / (f"kind{index % CLASSES}" if index < LABELS else "unlabeled")
        home.mkdir(parents=True, exist_ok=True)
        noise = RANDOM.integers(128, size=patterns[0].shape, dtype=np.uint8)
        Image.fromarray(patterns[index % CLASSES] + noise).save(home / f"{index}.jpg")
    return folder / "images"


def seconds(folder: Path, *arguments: str) -> float:
    started, cache = time.perf_counter(), {"LIT_PRETRAIN_CACHE": str(folder / "cache")}
    command = sys.executable, "-m", "lit_pretrain", *arguments
    subprocess.run(command, cwd=folder, env=os.environ | cache, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for write, method in ((write_rows, "extra-trees"), (write_images, "backbone-probe")):
        with tempfile.TemporaryDirectory() as name:
            folder, data = Path(name), f"--data={write(Path(name))}"
            seconds(
                folder, "compare", data, "--effort=quick", f"--methods=[{method}]", "--out=study"
            )
            suggest = "suggest", "study", data, "--count=100", "--to=next.csv"
            first, again = (seconds(folder, *suggest) for _ in range(2))
        print(
            f"{write.__name__}: {first:.0f} s at first, and {again:.0f} s once cached", flush=True
        )


if __name__ == "__main__":
    main()
