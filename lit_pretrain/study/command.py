"""`compare`, from settings to a study folder and a verdict."""

import textwrap
from dataclasses import fields
from pathlib import Path

from jsonargparse import Namespace

from lit_pretrain import identity
from lit_pretrain.errors import TrainingError, require
from lit_pretrain.parsing import Parser, as_yaml
from lit_pretrain.runs import folder
from lit_pretrain.runs.files import write_text
from lit_pretrain.study import results, verdict
from lit_pretrain.study.best import BEST, write_best
from lit_pretrain.study.design import Design
from lit_pretrain.study.findings import Findings
from lit_pretrain.study.graph import Graph
from lit_pretrain.study.rehearsal import rehearse
from lit_pretrain.study.report import write_report
from lit_pretrain.study.scheduler import Scheduler
from lit_pretrain.study.store import Store

REPORT = "report.html"


def compare(parser: Parser, settings: Namespace, name: str) -> None:
    graph = plan(parser, settings)
    hashes = {
        "config": identity.config_hash(graph.config),
        "data": graph.data_hash(),
        "code": graph.code,
    }
    out = settings.out or folder.new_folder(name)
    with folder.claim(out, hashes, as_yaml(graph.config)):
        if folder.is_complete(out):
            print((out / folder.SUMMARY).read_text(encoding="utf-8"))
            print(f"\nThe study in {out} is already complete.")
            return
        print(f"Models to train: {len(graph.cells):,}. To go on after a stop, add --out {out}")
        findings = run(graph, out)
    print(f"\n{summary(findings)}\n\nReport: {out / REPORT}")
    if (out / BEST).exists():
        print(f"Best model: {out / BEST}")
    if failed := findings.failures:
        raise TrainingError(
            f"{len(failed)} of {len(graph.cells)} models failed: see {folder.RESULTS}. "
            f"The first was {failed[0].cell.method}: {failed[0].failure}"
        )


def plan(parser: Parser, settings: Namespace) -> Graph:
    """The study's graph, once every network has been built on its data."""
    built = parser.build(settings)
    design = Design(**{field.name: getattr(built, field.name) for field in fields(Design)})
    graph = Graph(design, parser.plain(settings), settings.seed_everything)
    rehearse(graph)
    return graph


def run(graph: Graph, out: Path) -> Findings:
    store = Store(out)
    for other in map(Store, graph.design.reuse or ()):
        require(other.folder.is_dir(), f"{other.folder.parent} holds no finished stage to reuse.")
        store.copy_from(other, graph.nodes)
    scheduler = Scheduler(graph, store)
    scheduler.run()
    findings = Findings(graph, results.gather(graph, store, scheduler.failures))
    single_task = graph.design.transitions is None
    if single_task and (best := findings.best_result()):
        write_best(best, graph, store, out)
    results.write_csv(findings.table, out / folder.RESULTS)
    write_report(findings, store, out / REPORT)
    if not findings.failures:
        write_text(out / folder.SUMMARY, summary(findings))
        if not single_task:  # No model is handed back, and thousands would take gigabytes.
            store.discard_weights(graph.nodes)
    return findings


def summary(findings: Findings) -> str:
    table = verdict.error_table(findings)
    table = table.T if len(table.columns) > len(table) else table
    paragraphs = [*verdict.headlines(findings), verdict.basis(findings)]
    text = "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in paragraphs)
    return f"Test error (%)\n{table.to_string(line_width=120)}\n\n{text}"
