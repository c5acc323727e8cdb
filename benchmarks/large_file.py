"""Pretrains two layers on generated STL-10 files of two sizes. Needs Linux, and 3.5 GB of disk."""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
from footprint import in_own_process

from lit_pretrain import cli
from lit_pretrain.datamodules import stl10

CONFIG = """
model:
  class_path: Pretrainer
  init_args:
    layers:
      conv1: {layer: {class_path: Convolutional, init_args: {filters: 8, kernel: 6, stride: 6}}}
      conv2: {layer: {class_path: Convolutional, init_args: {filters: 8, kernel: 3, stride: 2}}}
data: {class_path: STL10, init_args: {download: false}}
trainer: {accelerator: cpu, enable_progress_bar: false}
"""


def generate(folder: Path, images: dict[str, int]) -> None:
    folder.mkdir()
    thousand = np.random.default_rng(0).integers(256, size=(1000, 3, 96, 96), dtype=np.uint8)
    for part, count in images.items():
        with (folder / f"{part}_X.bin").open("wb") as file:
            for _ in range(count // 1000):
                thousand.tofile(file)
        (np.arange(count) % 10 + 1).astype(np.uint8).tofile(folder / f"{part}_y.bin")
    folds = "\n".join(" ".join(map(str, range(fold, 1000, 10))) for fold in range(10))
    (folder / "fold_indices.txt").write_text(folds.ljust(stl10.FOLD_FILE_BYTES))


def pretrain(root: Path, images: dict[str, int]) -> float:
    """The processor seconds of the whole command, with its checks and hashes of the data."""
    stl10.IMAGES.update(images)
    (root / "config.yaml").write_text(CONFIG)
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main(
            ["fit", f"--config={root}/config.yaml", f"--data.root={root}", f"--out={root}/run"]
        )
    return time.process_time() - started


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as root:
            images = {"train": 1000, "test": 1000, "unlabeled": count}
            generate(Path(root) / "stl10_binary", images)
            seconds, memory = in_own_process(pretrain, Path(root), images)
        print(f"{count:7,} images: {1000 * seconds / count:.3f} ms each, {memory / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
