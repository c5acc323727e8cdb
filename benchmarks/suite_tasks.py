"""The suite's real tasks, laid out as a user would have them. docs/results.md credits the data.

The data folder holds the downloads as they come: IMAGES/ and Validation_Images/ (NEU), 2750/
(EuroSAT), PBC_dataset_normal_DIB/, stl10_binary/, KEEL's letter.dat, penbased.dat and magic.dat,
and the UCR archive's .tsv pairs of FordA and ElectricDevices.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

Reader = Callable[[Path], pd.DataFrame]
"""From the data folder to a row for each example: its `label`, and its `file` or its values."""


def steel(data: Path) -> pd.DataFrame:
    files = sorted([*data.glob("IMAGES/*.jpg"), *data.glob("Validation_Images/*.jpg")])
    return pd.DataFrame({"file": files, "label": [file.stem.rpartition("_")[0] for file in files]})


def class_folders(name: str) -> Reader:
    def read(data: Path) -> pd.DataFrame:
        files = sorted((data / name).glob("*/[!.]*.jpg"))
        return pd.DataFrame({"file": files, "label": [file.parent.name for file in files]})

    return read


def stl10(data: Path) -> pd.DataFrame:
    """Its 5,000 training images, written out as files once."""
    folder, binary = data / "stl10_png", data / "stl10_binary"
    labels = np.fromfile(binary / "train_y.bin", np.uint8)
    files = [folder / f"{index:04}.png" for index in range(len(labels))]
    if not files[-1].exists():
        folder.mkdir(exist_ok=True)
        images = np.fromfile(binary / "train_X.bin", np.uint8).reshape(-1, 3, 96, 96)
        for file, image in zip(files, images, strict=True):
            Image.fromarray(image.transpose(2, 1, 0)).save(file, compress_level=1)
    return pd.DataFrame({"file": files, "label": [f"class{label}" for label in labels]})


def keel(name: str) -> Reader:
    def read(data: Path) -> pd.DataFrame:
        table = pd.read_csv(data / name, header=None, comment="@", skipinitialspace=True)
        table.columns = [*(f"x{column}" for column in table.columns[:-1]), "label"]
        return table.astype({"label": str})

    return read


def ucr(name: str) -> Reader:
    """The archive's training and test signals together."""

    def read(data: Path) -> pd.DataFrame:
        files = (data / f"{name}_{part}.tsv" for part in ("TRAIN", "TEST"))
        table = pd.concat([pd.read_csv(f, sep="\t", header=None) for f in files], ignore_index=True)
        table.columns = ["label", *(f"t{step}" for step in table.columns[:-1])]
        return table.astype({"label": str})

    return read


@dataclass(frozen=True)
class Draw:
    labelled: pd.DataFrame
    unlabelled: pd.DataFrame
    test: pd.DataFrame

    @property
    def are_images(self) -> bool:
        return "file" in self.test

    def lay_out(self, folder: Path) -> tuple[Path, Path]:
        """What `compare` is given, and what `predict` is given. Neither holds a test label."""
        folder.mkdir(parents=True, exist_ok=True)
        if not self.are_images:
            data, test = folder / "data.csv", folder / "test.csv"
            pd.concat([self.labelled, self.unlabelled.assign(label="")]).to_csv(data, index=False)
            self.test.drop(columns="label").to_csv(test, index=False)
            return data, test
        data, test = folder / "data", folder / "test"
        places = [data / label for label in self.labelled.label]
        places += [data / "unlabeled"] * len(self.unlabelled) + [test] * len(self.test)
        rows = pd.concat([self.labelled, self.unlabelled, self.test])
        for place, (index, file) in zip(places, rows.file.items(), strict=True):
            place.mkdir(parents=True, exist_ok=True)
            # Numbered, since NEU's own names give the class away.
            if not (copy := place / f"{index:05}{file.suffix}").exists():
                shutil.copyfile(file, copy)
        return data, test


@dataclass(frozen=True)
class Task:
    read: Reader
    labels: int
    unlabelled: int
    test: int

    def scaled(self, factor: float) -> "Task":
        labels, unlabelled = round(factor * self.labels), round(factor * self.unlabelled)
        return replace(self, labels=labels, unlabelled=unlabelled)

    def parts(self, data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
        """What draws are taken from, and the test examples, which are the same for every draw."""
        rows = self.read(data).sample(frac=1, random_state=0)
        return rows[self.test :], rows[: self.test].sort_index()

    def draw(self, data: Path, number: int) -> Draw:
        """As many labels of each class, and unlabelled examples at the data's own shares."""
        pool, test = self.parts(data)
        pool = pool.sample(frac=1, random_state=1 + number)
        labelled = pool.groupby("label").head(self.labels // pool.label.nunique())
        return Draw(labelled, pool.drop(labelled.index)[: self.unlabelled], test)


TASKS = {
    "steel": Task(steel, 60, 1200, 540),
    "eurosat": Task(class_folders("2750"), 100, 3000, 1000),
    "blood": Task(class_folders("PBC_dataset_normal_DIB"), 80, 3000, 1000),
    "stl10": Task(stl10, 100, 3000, 1000),
    "letter": Task(keel("letter.dat"), 260, 8000, 1500),
    "pen-digits": Task(keel("penbased.dat"), 50, 8000, 1500),
    "magic": Task(keel("magic.dat"), 100, 8000, 1500),
    "ford-a": Task(ucr("FordA"), 100, 3400, 1000),
    "electric-devices": Task(ucr("ElectricDevices"), 105, 3400, 1000),
}
