"""Whether intervals, cautions, suspects and forecasts are true. A stopped run goes on."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import estimates
import numpy as np
import pandas as pd
from PIL import Image
from quick_studies import Row, once, quick_study, stated, true_error
from sklearn.datasets import load_breast_cancer
from suite_tasks import TASKS, Draw

FLIPPED, REVIEWED, STRANGERS = 30, 300, 200


def intervals(task: str, data: Path, number: int, folder: Path) -> Row:
    draw = estimates.drawn(task, data, number)
    answers = quick_study(draw.labelled, out=folder / "study", task="regression").predict(draw.test)
    return {"covered": 100 * draw.test.label.between(answers.low, answers.high).mean()}


def unfamiliar(task: str, data: Path, number: int, folder: Path) -> Row:
    """The share that is marked: of held-out examples, and of others."""
    draw, random = TASKS[task].draw(data, number), np.random.default_rng(number)
    given, test = draw.lay_out(folder)
    study = quick_study(given, out=folder / "study", task="classes")
    if draw.are_images:
        cells = replace(draw, test=TASKS["blood"].draw(data, number).test[::5][:STRANGERS])
        others = {"blood cells": cells.lay_out(folder / "cells")[1], "noise": folder / "noise"}
        others["noise"].mkdir()
        for index, pixels in enumerate(
            random.integers(256, size=(STRANGERS, 200, 200), dtype="u1")
        ):
            Image.fromarray(pixels).save(others["noise"] / f"{index}.png")
    else:
        others = {"shuffled": pd.read_csv(test).apply(random.permutation)}
    inputs = {"held out": test, **others}
    return {name: 100 * study.predict(own).unfamiliar.mean() for name, own in inputs.items()}


def suspects(task: str, data: Path, number: int, folder: Path) -> Row:
    if task == "breast-cancer":
        rows = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})
        rows = rows.astype({"label": str}).sample(frac=1, random_state=number)
        draw = Draw(rows[:REVIEWED], rows[:0], rows[REVIEWED:])
    else:
        draw = replace(TASKS[task], labels=REVIEWED, unlabelled=0).draw(data, number)
    random, labels = np.random.default_rng(number), draw.labelled.label.copy()
    flipped = random.choice(labels.index, FLIPPED, replace=False)
    labels[flipped] = [random.choice(sorted(set(labels) - {own})) for own in labels[flipped]]
    given, test = replace(draw, labelled=draw.labelled.assign(label=labels)).lay_out(folder)
    study = quick_study(given, out=folder / "study", task="classes")
    names = study.predictions.input[study.predictions.suspect]
    found = {int(Path(n).stem) if draw.are_images else labels.index[int(n) - 1] for n in names}
    right = len(found & set(flipped))
    return {
        "accuracy": 100 * (1 - true_error(study.best, test, draw.test.label)),
        "found": 100 * right / FLIPPED,
        "right": 100 * right / max(len(found), 1),
    }


def forecast(task: str, data: Path, number: int, folder: Path) -> Row:
    """The truth is the held-out error of a new study on those labels and as many more."""
    studies = []
    for factor in (1, 2):
        draw = estimates.drawn(task, data, number, factor)
        given, test = draw.lay_out(folder / str(factor))
        kind = "regression" if task == "quantity" else "classes"
        studies.append(quick_study(given, out=folder / f"study-{factor}", task=kind))
    true, now = 100 * true_error(studies[1].best, test, draw.test.label), stated(studies[0])[0]
    error, low, high = stated(studies[0], "error_with_twice_the_labels")
    return {
        "stated now": now,
        "forecast": error,
        "true": true,
        "covered": 100 * (low <= true <= high),
        "miss": abs(error - true),
        "miss of no change": abs(now - true),
    }


CHECKS = {
    "intervals": (intervals, ["quantity"], 10),
    "unfamiliar": (unfamiliar, ["steel", "letter", "pen-digits", "magic"], 1),
    "suspects": (suspects, ["steel", "eurosat", "pen-digits", "breast-cancer"], 3),
    "forecast": (forecast, ["steel", "eurosat", "pen-digits"], 7),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The downloads: see suite_tasks.py.")
    parser.add_argument("--out", type=Path, default=Path("runs/trust"))
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--tasks", nargs="+", help="In place of each check's own.")
    parser.add_argument("--draws", nargs="+", type=int, help="Likewise.")
    options = parser.parse_args()
    for check in options.checks:
        measure, tasks, count = CHECKS[check]
        rows = {
            (task, number): once(
                options.out / f"{check}-{task}-{number}",
                partial(measure, task, options.data, number),
            )
            for number in options.draws or range(count)
            for task in options.tasks or tasks
        }
        table = pd.DataFrame(rows).T.sort_index()
        for shown in (table, table.groupby(level=0).mean(), table.mean().to_frame("mean").T):
            print(f"{check}\n{shown.round(1).to_string(na_rep='')}\n", flush=True)


if __name__ == "__main__":
    main()
