"""`compare --data` beside a user's own script, on the suite's tasks. A stopped run goes on.

Draw 0 starts from an empty cache, so its time is a new user's. Later draws keep that cache.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
import psutil
import suite_script
from joblib import Memory
from suite_tasks import TASKS, Draw

from lit_pretrain.runs.files import read_json

COMMAND = sys.executable, "-m", "lit_pretrain"
STATED = {"stated": "", "low": "_low", "high": "_high"}
GAIN = re.compile(r"labels, unlabelled data .*? The gain is (\S+) points \((\S+) to (\S+)\)")
MEANS = ["ours", "script", "stated", "confidence less accuracy", "unfamiliar", "gain"]


def measured(arguments: list[str], folder: Path, cache: Path) -> tuple[float, float]:
    """Seconds, and the most gigabytes that any one process had resident."""
    environment = os.environ | {"LIT_PRETRAIN_CACHE": str(cache)}
    with (folder / "output.txt").open("w") as log:
        started, most = time.perf_counter(), 0
        running = psutil.Popen(arguments, stdout=log, stderr=log, env=environment)
        while running.poll() is None:
            with suppress(psutil.Error):
                family = running, *running.children(recursive=True)
                most = max(most, *(process.memory_info().rss for process in family))
            time.sleep(0.2)
    if running.returncode:
        sys.exit(f"compare failed: see {folder / 'output.txt'}")
    return time.perf_counter() - started, most / 1e9


def ours(draw: Draw, folder: Path, cache: Path, effort: str, scored: bool) -> dict[str, object]:
    shutil.rmtree(folder, ignore_errors=True)
    (data, test), study = draw.lay_out(folder), folder / "study"
    flags = f"--data={data}", f"--effort={effort}", f"--out={study}"
    seconds, gigabytes = measured([*COMMAND, "compare", *flags], folder, cache)
    stated, summary = read_json(study / "best/metrics.json"), (study / "summary.txt").read_text()
    gain = map(float, found.groups()) if (found := GAIN.search(" ".join(summary.split()))) else ()
    row = {
        "winner": re.findall(r"which is (\S+),", summary)[0],
        "seconds": round(seconds),
        "gigabytes": round(gigabytes, 2),
        **{name: 100 * stated[f"test_error{end}"] for name, end in STATED.items()},
        **dict(zip(("gain", "gain low", "gain high"), gain, strict=False)),
    }
    if scored:
        answers = folder / "answers.csv"
        predict = "predict", str(study / "best"), f"--data={test}", f"--to={answers}"
        subprocess.run([*COMMAND, *predict], check=True, capture_output=True)
        said = pd.read_csv(answers, dtype={"prediction": str})
        are_right = said.prediction.to_numpy() == draw.test.label.to_numpy()
        row["ours"], row["unfamiliar"] = 100 * (~are_right).mean(), 100 * said.unfamiliar.mean()
        row["confidence less accuracy"] = 100 * (said.probability - are_right).mean()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The downloads: see suite_tasks.py.")
    parser.add_argument("--out", type=Path, default=Path("runs/suite"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--draws", nargs="+", type=int, default=[0])
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--scale", type=float, default=1, help="Times the task's examples.")
    parser.add_argument("--time-only", action="store_true", help="Scores no model.")
    options, rows = parser.parse_args(), []
    for name, number in ((name, number) for number in options.draws for name in options.tasks):
        folder = options.out / f"{name}-{number}-{options.effort}-{options.scale:g}"
        if not (saved := folder / "row.json").exists():
            draw = TASKS[name].scaled(options.scale).draw(options.data, number)
            row = {"task": name, "draw": number, "labels": len(draw.labelled)}
            row |= {"unlabelled": len(draw.unlabelled)}
            cache = options.out / f"{name}-cache"
            if number == 0:
                shutil.rmtree(cache, ignore_errors=True)
            row |= ours(draw, folder, cache, options.effort, scored=not options.time_only)
            if not options.time_only:
                errors = suite_script.errors(draw, Memory(options.out / "script", verbose=0))
                variant, error = min(errors.items(), key=lambda pair: pair[1])
                row |= {"script": 100 * error, "its model": variant}
            saved.write_text(json.dumps(row))
        rows.append(read_json(saved))
    print((table := pd.DataFrame(rows)).round(2).to_string(index=False))
    if "script" in table:
        means = table.groupby("task", sort=False)[table.columns.intersection(MEANS)].mean()
        ratio = geometric_mean(((means.ours + 1) / (means.script + 1)).dropna())
        print(f"\n{means.round(1).to_string()}")
        print(f"The geometric mean of (ours + 1) / (the script's + 1) is {ratio:.2f}.")


if __name__ == "__main__":
    main()
