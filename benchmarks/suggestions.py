"""Suggested labels against random ones, round by round. A stopped run goes on.

Each round adds two labels a class on average, from the unlabelled examples of the suite's draw 0.
Where so few can't be split, `compare` refuses, and that draw is left out on both sides.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from quick_studies import Row, once, quick_study, scores_on, stated
from suite_tasks import TASKS, Draw

import lit_pretrain
from lit_pretrain.errors import DataError

LABELS_A_CLASS, FOLDS = 2, 5
REFUSALS = ("too small to split", "It takes two classes")


def laid_out(task: str, data: Path, out: Path) -> tuple[Path, Path, pd.Series, pd.Series]:
    """The pool and the test examples, the pool's true labels by name, and the test's."""
    draw = TASKS[task].draw(data, 0)
    pool, test = (out / task / (name + ".csv" * (not draw.are_images)) for name in ("data", "test"))
    if not test.exists():
        Draw(draw.labelled[:0], draw.unlabelled, draw.test).lay_out(out / task)
    names = [str(row + 1) for row in range(len(draw.unlabelled))]
    if draw.are_images:
        names = [f"unlabeled/{i:05}{file.suffix}" for i, file in draw.unlabelled.file.items()]
    return pool, test, draw.unlabelled.label.set_axis(names), draw.test.label


def judged(study: lit_pretrain.Study, test: Path, labels: pd.Series) -> Row:
    """The stated error is set against the true one in the study's own metric."""
    model, (error, low, high) = study.best, stated(study)
    scores = scores_on(model, test)
    wrong = 100 * (np.array(model.classes)[scores.argmax(1)] != labels)
    sure = model.logits_from(scores).softmax(1).gather(1, scores.argmax(1, keepdim=True))
    is_balanced = "balanced error" in " ".join(study.verdict.split())
    known = wrong[labels.isin(model.classes)]
    true = known.groupby(labels).mean().mean() if is_balanced else known.mean()
    tested = study.predictions.dropna(subset="prediction")
    missed = 100 * (tested.prediction != tested.label)
    on_all = missed.groupby(tested.label).mean().mean() if is_balanced else missed.mean()
    return {
        "error": wrong.mean(),
        "stated less true": error - true,
        "the same on all labels": on_all - true,
        "covered": 100 * bool(low <= true <= high),
        "confidence less accuracy": 100 * float(sure.mean()) - (100 - wrong.mean()),
    }


def rounds(task: tuple, how: str, number: int, count: int, folder: Path) -> list[Row]:
    pool, test, truth, labels = task
    each, lists, study, rows = LABELS_A_CLASS * truth.nunique(), [], None, []
    shuffled = truth.sample(frac=1, random_state=number).index
    for turn in range(count):
        if how == "random":
            chosen = pd.DataFrame({"input": shuffled[turn * each : (turn + 1) * each]})
        else:
            earlier = {} if study else {"label_lists": lists}
            chosen = lit_pretrain.suggest(pool, each, study=study, seed=number, **earlier)
        lists.append(chosen.assign(label=truth[chosen.input].to_numpy()))
        counts = pd.concat(lists).label.value_counts()
        settings = {"task": "classes", "folds": max(min(FOLDS, counts[counts > 1].sum()), 2)}
        settings["missing_labels"] = []  # FordA has a class named -1.
        try:
            study = quick_study(pool, label_lists=lists, out=folder / str(turn), **settings)
        except DataError as error:
            if not any(words in str(error) for words in REFUSALS):
                raise
            study = None
        rows.append(judged(study, test, labels) if study else {})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The downloads: see suite_tasks.py.")
    parser.add_argument("--out", type=Path, default=Path("runs/suggestions"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--longer", nargs="*", default=["eurosat", "pen-digits"], help="4 rounds.")
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2])
    options, found = parser.parse_args(), []
    for name in options.tasks:
        task, count = laid_out(name, options.data, options.out), 4 if name in options.longer else 1
        for number, how in ((n, how) for n in options.draws for how in ("suggested", "random")):
            measure = partial(rounds, task, how, number, count)
            for turn, row in enumerate(once(options.out / f"{name}-{how}-{number}", measure), 1):
                found.append({"round": turn, "task": name, "draw": number, "labels": how, **row})
    table = pd.DataFrame(found)
    errors = table.pivot(index=["round", "task", "draw"], columns="labels", values="error").dropna()
    by_task = errors.groupby(["round", "task"])
    means = by_task.mean().assign(draws=by_task.size())
    print(means.assign(ratio=means.suggested / means.random).round(2).to_string())
    ratio = geometric_mean(means.suggested[1] / means.random[1])
    print(f"In round 1, the geometric mean of the ratios is {ratio:.2f}.\n")
    checks = table.drop(columns=["task", "draw", "error"]).dropna()
    by_stage = checks.groupby(["labels", (checks.pop("round") > 1).rename("later rounds")])
    print(by_stage.mean().assign(studies=by_stage.size()).round(1).to_string())


if __name__ == "__main__":
    main()
