"""Tries each stated limit under a cap on memory and time, and times the plans of wide tables."""

import argparse
import gzip
import os
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

MEMORY, SECONDS = 4 * 10**9, 10
ROWS = 200
ZEROS = bytes(10**7)


def past_the_limits(folder: Path) -> Iterator[tuple[str, list[str]]]:
    def data(name: str) -> list[str]:
        return [f"--data={folder / name}"]

    (folder / "wide.csv").write_text(
        ",".join(f"g{n}" for n in range(100_000)) + ",label\n" + ("1," * 100_000 + "a\n") * 20
    )
    yield "100,000 columns", data("wide.csv")
    (folder / "long.csv").write_text("x,label\n" + "1,a\n" * 21_000_000)
    yield "21 million rows", data("long.csv")
    (folder / "packed.csv.gz").write_bytes(gzip.compress(b"0.00000,aaaaaaa\n" * 10**6) * 500)
    yield "8 GB in a .csv.gz", data("packed.csv.gz")
    archive = zipfile.ZipFile(folder / "packed.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("x.npy", "w", force_zip64=True) as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (500, len(ZEROS))}
        np.lib.format.write_array_header_1_0(member, header)
        for _ in range(500):
            member.write(ZEROS)
    yield "5 GB in a .npz", data("packed.npz")
    pd.DataFrame(np.zeros((10**7, 30), bool)).add_prefix("x").to_parquet(folder / "packed.parquet")
    yield "300 million cells in a small .parquet", data("packed.parquet")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "label", 1
    book.save(folder / "far.xlsx")
    yield "A workbook with a cell in its far corner", data("far.xlsx")
    (folder / "huge.pgm").write_bytes(b"P5 10000 10000 255\n")
    yield "100 million pixels", data("huge.pgm")
    folder.joinpath("deep", *"a" * 500).mkdir(parents=True)
    yield "500 nested folders", data("deep")
    for level in range(26):
        (folder / f"level{level}").mkdir()
        for name in "ab" if level else "":
            (folder / f"level{level - 1}" / name).symlink_to(folder / f"level{level}")
    yield "25 folders that link twice to the next", data("level0")
    aliases = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 11))
    (folder / "aliases.yaml").write_text("\n".join(["a0: &a0 [x]", *aliases]))
    yield "YAML that expands 9¹⁰-fold", [f"--config={folder / 'aliases.yaml'}"]
    (folder / "nested.yaml").write_text("data: " + "[" * 10_000 + "]" * 10_000)
    yield "YAML nested 10,000 deep", [f"--config={folder / 'nested.yaml'}"]


def wide_tables(folder: Path) -> Iterator[tuple[str, list[str]]]:
    random = np.random.default_rng(0)
    tables = {f"{n:,} counts": random.poisson(3, (ROWS, n)) for n in (5_000, 20_000, 60_000)}
    tables["20,000 decimals"] = random.normal(size=(ROWS, 20_000)).round(4)
    tables["20,000 categories"] = random.choice(["AA", "AG", "GG"], (ROWS, 20_000))
    for number, (name, values) in enumerate(tables.items()):
        frame = pd.DataFrame(values).add_prefix("g").assign(label=np.resize(["a", "b"], ROWS))
        frame.to_csv(folder / f"{number}.csv", index=False)
        yield name, [f"--data={folder / f'{number}.csv'}"]


def plan(folder: Path, flags: list[str], seconds: float) -> tuple[float, int, str]:
    """The time, with Python's start, the exit status, and the last line of any complaint."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "lit_pretrain", "compare", "--plan-only", *flags],
        cwd=folder,
        env=os.environ | {"LIT_PRETRAIN_CACHE": str(folder / "cache")},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
        capture_output=True,
        text=True,
        timeout=seconds,
    )
    if "Traceback" in done.stderr:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.returncode, done.stderr.strip().split("\n")[-1]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        for case, flags in past_the_limits(Path(name)):
            seconds, status, message = plan(Path(name), flags, SECONDS)
            print(f"{case}: status {status} in {seconds:.1f} s. {message}", flush=True)
        for case, flags in wide_tables(Path(name)):
            seconds, status, _ = plan(Path(name), flags, 30 * SECONDS)
            print(f"{ROWS} rows of {case}: status {status} in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
