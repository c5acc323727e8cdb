"""What repeating a finished study's command does. It trains nothing, and changes no result."""

import html
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from lit_pretrain.errors import LitPretrainError, RunError
from lit_pretrain.runs import folder, identity
from lit_pretrain.runs.files import write_text
from lit_pretrain.runtime.tracking import Tracking, log_study
from lit_pretrain.settings.parser import Config
from lit_pretrain.study import conduct
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.dry_run import dry_run
from lit_pretrain.study.planning.graph import Graph

REPORT = "report.html"
ReportWriter = Callable[[Findings, Store, Path], None]


def show(out: Path, note: str = "") -> None:
    print(f"{_verdict(out)}\n\nThe study in {out} is already complete.\n{note}".rstrip())


def restore_report(out: Path, graph: Graph | None, write: ReportWriter) -> None:
    """If it is missing. Without the graph of its stages, it holds only the verdict and the rows."""
    if (out / REPORT).exists():
        return
    if graph is not None:
        store = Store(out)
        with suppress(RunError):  # Stages have been removed, or are under other keys.
            write(conduct.recall(graph, store), store, out / REPORT)
            print(f"Rebuilt {out / REPORT} from the stored stages.")
            return
    write_text(
        out / REPORT,
        '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>Study</title>\n'
        f"<h1>Verdict</h1>\n<p>As stored in {folder.SUMMARY} and {folder.RESULTS}.</p>\n"
        f"<pre>{html.escape(_verdict(out))}</pre>\n"
        f"<h1>Models</h1>\n{_table(out).to_html(index=False, na_rep='')}\n</html>\n",
    )
    print(
        f"Rebuilt {out / REPORT} from the stored verdict and results. It has no pictures, since "
        "the stored stages couldn't be matched to the data."
    )


def as_it_was(graph: Graph, out: Path) -> Graph | None:
    """The graph with the keys that another version gave its stages, if it has the same data."""
    stored, config = folder.stored_identity(out), folder.stored_config(out)
    # Its classes are about to be built, so the config must be the one that was confirmed.
    if (stored.get("config"), stored.get("data")) != (
        identity.config_hash(config),
        graph.data_hash(),
    ):
        return None
    code = stored["code"] + stored.get("user code", "")
    try:
        then = Graph(graph.design, config, graph.seed, code)
        dry_run(then)
    except (KeyError, LitPretrainError):  # Its config lacks a setting that keys now depend on.
        return None
    return then


def log(out: Path, tracking: Tracking, config: Config) -> None:
    """To those of the trackers that haven't had it."""
    with tracking.still_due(out).loggers(out, config) as loggers:
        if loggers:
            log_study(loggers, _table(out), _verdict(out), out / REPORT)


def _verdict(out: Path) -> str:
    return (out / folder.SUMMARY).read_text(encoding="utf-8")


def _table(out: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(out / folder.RESULTS, dtype={"method": str, "network": str})
    except (OSError, ValueError) as error:
        raise RunError(f"Can't read {out / folder.RESULTS}: {error}.") from None
