"""Six transitions of `white/llr` at several pretraining rates, each method's best by validation."""

import argparse
import json
from pathlib import Path

import pandas as pd
import yaml

from lit_pretrain import configs
from lit_pretrain.study import command, study_parser

RATES = 0.001, 0.003, 0.01, 0.03
ROLLBACK = "[{class_path: Rollback, init_args: {every: 10, unit: batch}}]"
CELL = ["network", "method", "labels"]


def study_at(rate: float, root: str, out: Path, workers: int) -> pd.DataFrame:
    config = yaml.safe_load(configs.find("white/llr").read_text())
    flags = {
        "config": "white/llr",
        "data.root": root,
        "workers": workers,
        "methods": "[llr, pretrained]",
        "labels": "[2000, 8000]",
        "transitions.pairs": json.dumps(config["transitions"]["pairs"][:3]),
        "recipes.one-pass.callbacks": ROLLBACK,
    }
    for network in config["topologies"]:
        for layer in config["networks"][network]["layers"]:
            flags[f"networks.{network}.layers.{layer}.lr"] = rate
    study = study_parser()
    settings = study.read([f"--{key}={value}" for key, value in flags.items()])
    command.run(command.plan(study, settings), out / str(rate))
    return pd.read_csv(out / str(rate) / "results.csv").assign(rate=rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="The folder that holds MNIST.")
    parser.add_argument("--out", type=Path, default=Path("runs/white-rates"))
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    runs = pd.concat(study_at(rate, options.root, options.out, options.workers) for rate in RATES)
    runs.to_csv(options.out / "results.csv", index=False)

    # A rate at which any transition failed has no mean, and so can't be chosen.
    errors = runs.groupby([*CELL, "rate"], sort=False)[["val_error", "test_error"]]
    means = 100 * errors.agg(lambda column: column.mean(skipna=False))
    print("Validation error", means["val_error"].unstack().round(1), sep="\n")
    best = means.loc[means.dropna().groupby(CELL, sort=False)["val_error"].idxmin(), "test_error"]
    print("Test error at the rate that validates best", best.round(1), sep="\n")


if __name__ == "__main__":
    main()
