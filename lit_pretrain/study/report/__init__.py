"""`report.html`: a study's findings on one page, which needs no other file and runs no script."""

from pathlib import Path

from lit_pretrain.runs.files import write_text
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.execution.store import Store

__all__ = ["write_report"]


def write_report(findings: Findings, store: Store, path: Path) -> None:
    # Every worker imports this package, and none should wait for matplotlib.
    from lit_pretrain.study.report.page import render

    write_text(path, render(findings, store))
