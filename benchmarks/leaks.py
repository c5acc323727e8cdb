"""Default studies of labels that carry no signal, and the search for copies at scale."""

import argparse
import contextlib
import io
import os
import re
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

import lit_pretrain
from lit_pretrain.datamodules import Files
from lit_pretrain.runs.files import read_json

SEARCHED = 100_000


def repeated(random: np.random.Generator, blur: float) -> pd.DataFrame:
    """Six rows of each of 60 things, which have a random label each."""
    who = random.permutation(360) // 6
    rows = random.normal(size=(60, 8))[who] + blur * random.normal(size=(360, 8))
    labels = random.permutation(np.resize(["a", "b"], 60))[who]
    return pd.DataFrame(rows).add_prefix("x").assign(label=labels, patient_id=who)


def series(random: np.random.Generator) -> pd.DataFrame:
    """The label follows a slow series of its own."""
    walks = signal.lfilter([1], [1, -0.97], random.normal(size=(400, 7)), axis=0)
    labels = np.where(walks[:, 0] > np.median(walks[:, 0]), "a", "b")
    dates = pd.date_range("2023-01-01", periods=400)
    return pd.DataFrame(walks[:, 1:]).add_prefix("x").assign(label=labels, date=dates)


KINDS = {
    "repeated subjects": (lambda random: repeated(random, 0.35), "group"),
    "a time series": (series, "time"),
    "the same without dates": (lambda random: series(random).drop(columns="date"), "time"),
    "exact copies": (lambda random: repeated(random, 0).drop(columns="patient_id"), "copies"),
    "near-copies": (lambda random: repeated(random, 0.03).drop(columns="patient_id"), "copies"),
}


def stated_error(table: pd.DataFrame, out: Path, **options: Any) -> str:
    """`best/`'s, and whether the verdict finds it clearly better than a constant guess."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        study = lit_pretrain.compare(table, out=out, **options)
    cells = np.array(re.findall(r"([\d.]+) ± ([\d.]+)", study.verdict), float)
    covering = int((np.abs(cells[:, 0] - 50) <= cells[:, 1]).sum())
    beats_guess = "isn't clearly better" not in " ".join(study.verdict.split())
    return (
        f"{read_json(out / 'best/metrics.json')['test_error']:.1%}, {covering} of {len(cells)} "
        f"methods' intervals hold 50%, {'' if beats_guess else 'not '}clearly better than a guess"
    )


def repeat_the_series(folder: Path, draws: int) -> None:
    """One series holds so few independent stretches that a bias only shows over many."""
    for seed in range(draws):
        table = series(np.random.default_rng(seed))
        print(f"Draw {seed}: {stated_error(table, folder / str(seed))}", flush=True)


def time_the_search(folder: Path, shape: tuple[int, ...]) -> None:
    """Among pairs of near-copies, the hardest sets to find."""
    random = np.random.default_rng(0)
    originals = random.standard_normal((SEARCHED // 2, *shape), np.float32)
    inputs = originals.repeat(2, 0) + 0.03 * random.standard_normal((SEARCHED, *shape), np.float32)
    np.savez(folder / "pairs.npz", x=inputs, y=random.integers(2, size=SEARCHED // 2).repeat(2))
    ties, started = Files(folder / "pairs.npz").survey.ties, time.perf_counter()
    found = (ties.units[::2] == ties.units[1::2]).mean()
    seconds = time.perf_counter() - started
    print(f"{SEARCHED:,} examples of {shape}: {seconds:.0f} s, {found:.2%} of the pairs found")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["studies", "series", "search"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=20, help="Of the series.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["LIT_PRETRAIN_CACHE"] = name
        if options.part == "series":
            repeat_the_series(Path(name), options.draws)
        for shape in [(12,), (100,), (3, 16, 16)] if options.part == "search" else []:
            time_the_search(Path(name), shape)
        for kind, (make, flag) in KINDS.items() if options.part == "studies" else ():
            table = make(np.random.default_rng(options.seed))
            guarded = stated_error(table, Path(name) / kind)
            off = {flag: "none", "methods": ["strong-scratch"]}
            leaking = stated_error(table, Path(name) / f"{kind}, off", **off)
            print(f"{kind}: {guarded}. With --{flag} none: {leaking.split(',')[0]}", flush=True)


if __name__ == "__main__":
    main()
