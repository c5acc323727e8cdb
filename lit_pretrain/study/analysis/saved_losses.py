"""`losses.npz`: each model's loss on each test example, so that any two can be compared later."""

import io
from pathlib import Path

import numpy as np

from lit_pretrain.runs.files import write_bytes
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.statistics import Interval, interval

LOSSES = "losses.npz"


def write_losses(findings: Findings, study: Path) -> None:
    """A model's arrays are named by its row in `results.csv`."""
    arrays = {"cross_validated": findings.cross_validated, "fewest": findings.fewest_units}
    for row, result in enumerate(findings.results):
        if result.failure is None:
            arrays |= {f"units{row}": result.units, f"losses{row}": result.losses}  # type: ignore[dict-item]
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    write_bytes(study / LOSSES, buffer.getvalue())


def gain(study: Path, rows: list[int], control_rows: list[int]) -> Interval:
    with np.load(study / LOSSES) as stored:
        runs = [
            (stored[f"units{ours}"], stored[f"losses{theirs}"] - stored[f"losses{ours}"])
            for ours, theirs in zip(rows, control_rows, strict=True)
        ]
        return interval(runs, bool(stored["cross_validated"]), float(stored["fewest"]))
