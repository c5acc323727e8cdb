"""Whether a bad pool harms `best/`, beside the same labels with no pool. A stopped run goes on.

Half of a task's classes have labels. The suite's test examples play no part in it.
"""

import argparse
import contextlib
import io
import json
import shutil
from functools import cache
from pathlib import Path

import pandas as pd
from quick_studies import true_error
from scipy import stats
from suite_tasks import TASKS, Draw

import lit_pretrain
from lit_pretrain.runs.files import read_json

EFFORTS = {"pen-digits": "normal", "eurosat": "quick"}
POOLS = ("none", "other classes", "20 to 1")
# All are for one class. Every draw shares those rows, and so their cached features.
LABELS, HELD_OUT, ROWS = 10, 100, {"pen-digits": 800, "eurosat": 300}
COMMON_CLASSES, RARITY = 2, 20


@cache
def parts(task: str, data: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Rows of the classes that have labels, rows of the others, and what is held out."""
    rows = TASKS[task].parts(data)[0]
    is_known = rows.label.isin(sorted(rows.label.unique())[::2])
    held = rows[is_known].groupby("label").head(HELD_OUT)
    known = rows[is_known].drop(held.index).groupby("label").head(ROWS[task])
    return known, rows[~is_known][: ROWS[task]], held.sort_index()


def drawn(task: str, data: Path, number: int, pool: str) -> Draw:
    known, others, held = parts(task, data)
    known = known.sample(frac=1, random_state=200 + number)
    labelled = known.groupby("label").head(LABELS)
    rest = known.drop(labelled.index)
    is_common = rest.label.isin(labelled.label.unique()[:COMMON_CLASSES])
    rare = rest[~is_common].groupby("label").head(rest.label.value_counts().max() // RARITY)
    pools = {
        "none": [rest[:0]],
        "other classes": [rest[: len(others)], others],
        "20 to 1": [rest[is_common], rare],
    }
    return Draw(labelled, pd.concat(pools[pool]), held)


def outcome(draw: Draw, effort: str, folder: Path) -> dict[str, object]:
    shutil.rmtree(folder, ignore_errors=True)
    data, test = draw.lay_out(folder)
    with contextlib.redirect_stdout(quiet := io.StringIO()), contextlib.redirect_stderr(quiet):
        study = lit_pretrain.compare(
            data, effort=effort, workers=1, task="classes", out=folder / "study"
        )
    error = 100 * true_error(study.best, test, draw.test.label)
    used_pool = "propagated" in study.verdict.partition("which is ")[2].partition(",")[0]
    shutil.rmtree(folder)
    return {"error": error, "used the pool": used_pool}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The downloads: see suite_tasks.py.")
    parser.add_argument("--out", type=Path, default=Path("runs/bad-pools"))
    parser.add_argument("--tasks", nargs="+", choices=EFFORTS, default=list(EFFORTS))
    parser.add_argument("--draws", type=int, default=10)
    options, rows = parser.parse_args(), []
    for task, number, pool in pd.MultiIndex.from_product(
        [options.tasks, range(options.draws), POOLS]
    ):
        folder = options.out / f"{task}-{number}-{POOLS.index(pool)}"
        if not (saved := folder.with_suffix(".json")).exists():
            found = outcome(drawn(task, options.data, number, pool), EFFORTS[task], folder)
            saved.write_text(json.dumps({"task": task, "draw": number, "pool": pool, **found}))
        rows.append(read_json(saved))
    table = pd.DataFrame(rows)
    table["harm"] = table.error - table.groupby(["task", "draw"]).error.transform("first")
    by_pool = table.drop(columns="draw").groupby(["task", "pool"], sort=False)
    margin = stats.t.ppf(0.975, options.draws - 1) * by_pool.harm.sem()
    print(by_pool.mean().assign(margin=margin, worst=by_pool.harm.max()).round(2).to_string())


if __name__ == "__main__":
    main()
