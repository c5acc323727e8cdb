"""Whether the stated error is true, over many draws of labels. A stopped run goes on.

Each draw is a quick study. The suite's test examples play no part in it.
"""

import argparse
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
from quick_studies import once, quick_study, true_error
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from suite_tasks import TASKS, Draw

from lit_pretrain.datamodules import DataModule
from lit_pretrain.rivals import LinearModel
from lit_pretrain.runs.files import read_json

LABELS = {"steel": 60, "eurosat": 100, "pen-digits": 60, "uneven": 100, "quantity": 100, "gap": 100}
HELD_OUT = {"steel": 360, "eurosat": 700}
# Of the 16 columns of the pen digits. With so many, a linear model is 20 points behind the trees.
COLUMNS = 8


class FewColumns(LinearModel):
    def candidates(self, data: DataModule) -> Iterator[Any]:
        yield LogisticRegression(max_iter=300)

    def features(self, data: DataModule) -> Any:
        every = super().features(data)
        return lambda examples: every(examples)[:, :COLUMNS]


@cache
def pools(task: str, data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What labels are drawn from, and what is held out. The latter has even classes."""
    if task == "quantity":
        return (
            table := load_diabetes(as_frame=True).frame.rename(columns={"target": "label"})
        ), table
    rows = TASKS[{"uneven": "magic", "gap": "pen-digits"}.get(task, task)].parts(data)[0]
    held = rows.groupby("label").head(HELD_OUT.get(task, 3000) // rows.label.nunique())
    return rows.drop(held.index), held.sort_index()


def drawn(task: str, data: Path, number: int, factor: int = 1) -> Draw:
    pool, held = pools(task, data)
    pool, count = pool.sample(frac=1, random_state=100 + number), factor * LABELS[task]
    if task == "quantity":
        return Draw(pool[:count], pool[:0], pool[count:])
    if task == "uneven":
        common, rare = pool[pool.label == "g"], pool[pool.label == "h"]
        return Draw(pd.concat([common[: count * 4 // 5], rare[: count // 5]]), pool[:0], held)
    return Draw(pool.groupby("label").head(count // pool.label.nunique()), pool[:0], held)


def estimated(draw: Draw, folder: Path) -> dict[str, float]:
    data, test = draw.lay_out(folder)
    task = "classes" if draw.labelled.label.dtype != float else "regression"
    study = quick_study(data, out=folder / "study", task=task)
    stated = read_json(study.folder / "best/metrics.json")
    error, low, high = (stated[f"test_error{end}"] for end in ("", "_low", "_high"))
    true, count = true_error(study.best, test, draw.test.label), len(draw.labelled)
    wilson = stats.binomtest(round(min(error, 1) * count), count).proportion_ci(method="wilson")
    return {
        "stated": 100 * error,
        "true": 100 * true,
        "stated less true": 100 * (error - true),
        "covered": 100 * (low <= true <= high),
        "width over Wilson's": (high - low) / (wilson.high - wilson.low),
        "suspect": 100 * study.predictions.suspect.mean(),
    }


def gap(draw: Draw, folder: Path) -> dict[str, float]:
    """Whether a study sees that extra trees beat a linear model with few columns."""
    few = {"stages": [{"rival": f"{FewColumns.__module__}.FewColumns"}]}
    both = {"methods.logistic-regression": few, "methods": ["extra-trees", "logistic-regression"]}
    study = quick_study(draw.labelled, out=folder / "study", task="classes", **both)
    known, held = (own.drop(columns="label") for own in (draw.labelled, draw.test))
    known, held = ((own - known.mean()) / known.std() for own in (known, held))
    errors = [
        1
        - model.fit(known.iloc[:, own], draw.labelled.label).score(
            held.iloc[:, own], draw.test.label
        )
        for model, own in (
            (ExtraTreesClassifier(300, random_state=0), slice(None)),
            (LogisticRegression(max_iter=300), slice(COLUMNS)),
        )
    ]
    is_called = study.contrast("extra-trees", "logistic-regression").verdict == "helped"
    return {"true gap": 100 * (errors[1] - errors[0]), "called": 100 * is_called}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The downloads: see suite_tasks.py.")
    parser.add_argument("--out", type=Path, default=Path("runs/estimates"))
    parser.add_argument("--tasks", nargs="+", choices=LABELS, default=list(LABELS))
    parser.add_argument("--draws", type=int, default=15, help="Of each task.")
    options, rows = parser.parse_args(), []
    for task, number in ((task, n) for task in options.tasks for n in range(options.draws)):
        measure = partial(gap if task == "gap" else estimated, drawn(task, options.data, number))
        rows.append({"task": task, **once(options.out / f"{task}-{number}", measure)})
    table = pd.DataFrame(rows)
    means = table.groupby("task", sort=False).mean().assign(draws=options.draws)
    print(means.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
